# Builds the recipe `sdk`, with the project's container registry as the cache.
# The runner needs forge on its PATH and, for pinned bases, user namespaces.
# Set FORGE_CACHE_KEYS, and FORGE_SIGNING_KEY as a protected variable: other branches then only read.
build:
  variables:
    FORGE_CACHE: oci://$CI_REGISTRY_IMAGE/forge-cache
    FORGE_CACHE_USERNAME: $CI_REGISTRY_USER
    FORGE_CACHE_TOKEN: $CI_REGISTRY_PASSWORD
    # Runners share host builds only if they have the same id. With a shell executor, name the kind of machine.
    FORGE_HOST_ID: $CI_JOB_IMAGE
    # Or debug, or a profile from forge.toml. `parallel:matrix` can list several.
    FORGE_PROFILE: release
  script:
    - sdk=$(forge build sdk --locked ${FORGE_SIGNING_KEY:+--push})
    - cmake -B build --toolchain "$sdk/forge/toolchain.cmake"
    - cmake --build build
