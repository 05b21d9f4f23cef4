# Builds the recipe `sdk`, with a directory that the pipeline's own cache keeps.
# The agent needs forge on its PATH and, for pinned bases, user namespaces.
# Set the variable FORGE_CACHE_KEYS and the secret variable signingKey from `forge key new`.
variables:
  FORGE_CACHE: $(Pipeline.Workspace)/forge-cache
  # Agents share host builds only if they have the same id, so name their image.
  FORGE_HOST_ID: ubuntu-24.04
  # Or debug, or a profile from forge.toml.
  FORGE_PROFILE: release

steps:
  - bash: |
      set -e
      # Cache@2 fails the job if there is no directory to save, as when nothing is pushed.
      mkdir -p "$FORGE_CACHE"
      key=$(forge cache key sdk --locked)
      echo "##vso[task.setvariable variable=forgeKey]$key"
  - task: Cache@2
    inputs:
      key: forge | "$(Agent.OS)" | "$(forgeKey)"
      restoreKeys: forge | "$(Agent.OS)"
      path: $(FORGE_CACHE)
  - bash: |
      set -e
      # Where the secret is withheld, as from a fork, its macro stays as it is written.
      [[ $FORGE_SIGNING_KEY == ed25519-secret:* ]] || unset FORGE_SIGNING_KEY
      sdk=$(forge build sdk --locked ${FORGE_SIGNING_KEY:+--push})
      forge cache prune --locked --older-than 14d
      cmake -B build --toolchain "$sdk/forge/toolchain.cmake"
      cmake --build build
    env:
      FORGE_SIGNING_KEY: $(signingKey)
