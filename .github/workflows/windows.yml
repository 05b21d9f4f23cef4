name: Windows
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  msvc:
    runs-on: windows-2025
    timeout-minutes: 60
    defaults:
      run:
        shell: pwsh
        working-directory: tests/msvc
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - run: rustup default 1.95

      # No step opens a developer prompt: forge finds MSVC.
      - name: Install forge.exe and build with it
        id: forge
        uses: ./
        with:
          build: app
          working-directory: tests/msvc

      - name: Use the prefix
        env:
          PREFIX: ${{ steps.forge.outputs.prefix }}
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          forge doctor
          app
          cmake -S recipes/app -B "$env:RUNNER_TEMP/app" --toolchain "$env:PREFIX/forge/toolchain.cmake"
          cmake --build "$env:RUNNER_TEMP/app" --config Release
          forge run app -- "$env:RUNNER_TEMP/app/Release/app.exe"
          forge env app | Invoke-Expression
          forge bundle app --output "$env:RUNNER_TEMP/bundle"
          $env:PATH = $env:SystemRoot
          & "$env:RUNNER_TEMP/bundle/bin/app.exe"

      - name: Restore from a cache into another store
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $env:FORGE_SIGNING_KEY = (forge key new --json | ConvertFrom-Json).secret
          $env:FORGE_CACHE = "$env:RUNNER_TEMP/cache"
          $env:FORGE_HOST_ID = 'ci'
          forge push app
          $env:FORGE_STORE = "$env:RUNNER_TEMP/store"
          $built = forge build app --json --prefix "$env:RUNNER_TEMP/prefix" | ConvertFrom-Json
          if ($built.recipes.status -ne 'restored') { throw 'it was built again' }
          forge verify
          Remove-Item -Recurse -Force "$env:RUNNER_TEMP/prefix"
          forge gc

      - name: Build against the real OpenVINO, with the lockfile from Linux
        working-directory: .
        run: forge run hello-openvino --locked

  katago:
    if: github.event_name == 'workflow_dispatch'
    runs-on: windows-2025
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        ort: [prebuilt, directml, openvino]
    env:
      FORGE_STORE: D:\f
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - run: rustup default 1.95
      - run: cargo install --locked --path .
      - run: forge bundle katago --with ort=${{ matrix.ort }} --output release
      - run: release\bin\katago.exe runtests
