name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The tests take Debian 12. The sandbox takes namespaces, and volumes for its overlays.
    container:
      image: rust:1.95-bookworm
      options: --privileged
      volumes: [/tmp, /var/tmp]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          rustup target add x86_64-pc-windows-gnu
      - run: .ci/run
