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
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          rustup target add x86_64-pc-windows-gnu
      # The host's limit holds in a container too, for the tests that run as an ordinary user.
      - run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run
