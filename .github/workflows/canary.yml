# Tries the catalog against the vendors' real hosts. CONTRIBUTING.md says how to read the table.
name: Canary
on:
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:
    inputs:
      recipes:
        description: The recipes to try, with spaces between them. By default, all

permissions:
  contents: read

env:
  RECIPES: ${{ inputs.recipes }}

jobs:
  forge:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - run: rustup default 1.95
      - run: cargo install --locked --path . --root installed
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: forge-${{ matrix.runner }}
          path: installed/bin

  cases:
    needs: forge
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      list: ${{ steps.list.outputs.list }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: forge-ubuntu-24.04
          path: bin
      - id: list
        run: |
          chmod +x bin/forge
          read -ra recipes <<<"$RECIPES"
          list=$(FORGE=bin/forge scripts/canary --list -- "${recipes[@]}")
          echo "list=$list" >>"$GITHUB_OUTPUT"

  # One case has a runner's whole disk and time to itself.
  case:
    name: ${{ matrix.case }}
    needs: cases
    if: ${{ !cancelled() && needs.cases.result == 'success' }}
    strategy:
      fail-fast: false
      max-parallel: 8
      matrix:
        include: ${{ fromJSON(needs.cases.outputs.list) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 150
    env:
      CASE: ${{ matrix.case }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: forge-${{ matrix.runner }}
          path: bin
      # MinGW's base takes its debs from the machine's mirror, which must be Debian's. Overlays take a volume.
      - if: runner.os == 'Linux'
        run: |
          sudo rm -rf /opt/ghc /opt/hostedtoolcache /usr/local/.ghcup /usr/local/lib/android /usr/share/dotnet /usr/share/swift
          chmod +x bin/forge
          mkdir -m 1777 "$RUNNER_TEMP/canary"
          docker run --rm --privileged --volume "$PWD:/forge" --volume "$RUNNER_TEMP/canary:/tmp" --workdir /forge \
            --env FORGE=bin/forge python:3.13-trixie scripts/canary --output records "$CASE"
      - if: runner.os == 'Windows'
        shell: pwsh
        env:
          FORGE: bin\forge.exe
        run: python scripts/canary --output records --store D:\f "$env:CASE"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: records-${{ strategy.job-index }}
          path: records
          overwrite: true

  table:
    needs: case
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: forge-ubuntu-24.04
          path: bin
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: records-*
          path: records
          merge-multiple: true
      - shell: bash
        run: |
          chmod +x bin/forge
          read -ra recipes <<<"$RECIPES"
          FORGE=bin/forge scripts/canary --report --output records -- "${recipes[@]}" | tee -a "$GITHUB_STEP_SUMMARY"
