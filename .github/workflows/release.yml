# A tag such as v0.1.0 drafts a release. Started by hand, this only builds and tests the archives and wheels.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - name: Hold the tag against Cargo.toml
        if: github.ref_type == 'tag'
        run: |
          if ! grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml has $(grep '^version' Cargo.toml)"
            exit 1
          fi

  linux:
    needs: version
    strategy:
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - run: rustup default 1.95 && cargo fetch --locked

      # docs/guides/installing.md says why this is not musl.
      - name: Build against glibc 2.28
        run: |
          docker run --rm --workdir /forge --volume "$PWD:/forge" \
            --volume "$(rustc --print sysroot):/rust:ro" --volume "${CARGO_HOME:-$HOME/.cargo}:/cargo" \
            --env CARGO_HOME=/cargo --env LIBZ_SYS_STATIC=1 --env "OWNER=$(id -u):$(id -g)" almalinux:8 \
            bash -ec 'dnf install -y gcc python3.12-pip
              PATH=/rust/bin:$PATH PYTHON=python3.12 scripts/wheel dist --profile dist --offline --compatibility manylinux_2_28
              target/dist/forge --version
              chown -R "$OWNER" dist target /cargo'

      - name: Check that it needs only the C runtime
        run: |
          needs=$(objdump -p target/dist/forge | awk '$1 == "NEEDED" { print $2 }')
          if grep -vE '^(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|util))\.so' <<<"$needs"; then exit 1; fi

      - name: Pack and test, in the sandbox
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          scripts/release target/dist/forge ${{ matrix.platform }} dist
      - name: Build against the real OpenVINO
        if: matrix.platform == 'linux-x86_64'
        run: pipx install dist/*.whl && forge run hello-openvino --locked

      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.platform }}
          path: dist

  windows:
    needs: version
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - run: rustup default 1.95

      # In bash, Git's `link` is on the path.
      - name: Build with a static C runtime
        shell: pwsh
        env:
          RUSTFLAGS: -C target-feature=+crt-static
        run: cargo build --profile dist --locked --target x86_64-pc-windows-msvc

      - name: Pack and test
        env:
          RUSTFLAGS: -C target-feature=+crt-static
        run: |
          scripts/release target/x86_64-pc-windows-msvc/dist/forge.exe windows-x86_64 dist
          PYTHON=python scripts/wheel dist --profile dist --target x86_64-pc-windows-msvc
          pipx install dist/*.whl && forge --version

      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: windows-x86_64
          path: dist

  draft:
    needs: [linux, windows]
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum --check ./*.sha256)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/* schemas/*.json
