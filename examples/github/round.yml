# One round: plan what can start now, then build each entry on a runner of its own.
name: Round
on: workflow_call

jobs:
  plan:
    # A fork's pull request has no secret, so its runners could not hand results to each other.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.forge.outputs.matrix }}
      missing: ${{ steps.forge.outputs.missing }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - id: forge
        uses: OWNER/forge@main
        with:
          plan: sdk --stage 0
          # Each build that has `ccache = true` is compiled on so many runners, and linked in the next round.
          shards: 8
          cache: oci://ghcr.io/${{ github.repository }}/forge-cache
          host-id: ubuntu-24.04
          token: ${{ github.token }}
          keys: ${{ vars.FORGE_CACHE_KEYS }}

  build:
    needs: plan
    # GitHub refuses an empty matrix.
    if: needs.plan.outputs.missing == 'true'
    name: ${{ matrix.args }}
    runs-on: ubuntu-24.04
    # What a slice leaves undone, the next round or the last job compiles.
    continue-on-error: ${{ matrix.shard != null }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - uses: OWNER/forge@main
        with:
          build: ${{ matrix.args }}
          export: false
          stop-after: 5h30m
          cache: oci://ghcr.io/${{ github.repository }}/forge-cache
          host-id: ubuntu-24.04
          token: ${{ github.token }}
          keys: ${{ vars.FORGE_CACHE_KEYS }}
          signing-key: ${{ secrets.FORGE_SIGNING_KEY }}
