# Builds the recipe `sdk` across runners. Both files go in .github/workflows/, with OWNER replaced.
# Set the variable FORGE_CACHE_KEYS and the secret FORGE_SIGNING_KEY from `forge key new`.
# Runners share host builds only if they have the same `host-id`, so change it when `runs-on` changes.
# For another profile, add `--profile NAME` to `build` here and to `plan` in round.yml.
name: Build
on: [push, pull_request]

permissions:
  contents: read
  packages: write

jobs:
  # Add a round for each level of the graph that is worth spreading. The last job builds the rest.
  first:
    uses: ./.github/workflows/round.yml
    secrets: inherit
  second:
    needs: first
    if: ${{ !failure() && !cancelled() }}
    uses: ./.github/workflows/round.yml
    secrets: inherit

  app:
    needs: second
    if: ${{ !failure() && !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - id: forge
        uses: OWNER/forge@main
        with:
          build: sdk
          stop-after: 5h30m
          cache: oci://ghcr.io/${{ github.repository }}/forge-cache
          host-id: ubuntu-24.04
          token: ${{ github.token }}
          keys: ${{ vars.FORGE_CACHE_KEYS }}
          signing-key: ${{ secrets.FORGE_SIGNING_KEY }}
      - run: cmake -B build --toolchain "$SDK/forge/toolchain.cmake" && cmake --build build
        env:
          SDK: ${{ steps.forge.outputs.prefix }}
