name: forge
description: Installs forge, builds a recipe through a shared cache, and exports its prefix

inputs:
  build:
    description: The recipe to build, with any --with, --platform or --base, quoted as for a shell
  build-flags:
    description: Flags for `forge build` alone, such as --matrix or --keep-going
  plan:
    description: Arguments for `forge plan`, such as `ci --stage 0`
  export:
    description: Whether later steps get the prefix's environment
    default: "true"
  cache:
    description: A directory or a URL, or `github` for a directory that actions/cache keeps
  keys:
    description: The public keys to trust, besides those in forge.toml
  signing-key:
    description: The secret to sign with. Without it nothing is pushed
  private:
    description: Whether the cache may hold what is not redistributable
    default: "false"
  token:
    description: The token for a registry or a web server
  username:
    description: The user that a registry's token belongs to
    default: ${{ github.actor }}
  host-id:
    description: Runners with the same id share the results of host builds
  working-directory:
    description: The project
    default: .

outputs:
  prefix:
    description: The prefix's path; with --matrix, one on each line
    value: ${{ steps.build.outputs.prefix }}
  matrix:
    description: What no cache holds, for `strategy.matrix`
    value: ${{ steps.plan.outputs.matrix }}
  missing:
    description: Whether the matrix has any entry; GitHub refuses an empty one
    value: ${{ steps.plan.outputs.missing }}

# Inputs reach the scripts as variables, and xargs splits them into words, so none is run as code.
runs:
  using: composite
  steps:
    - name: Install forge
      shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: |
        # Other programs have this name too.
        if forge cache key --help >/dev/null 2>&1; then exit 0; fi
        case $RUNNER_OS-$RUNNER_ARCH in
          Linux-X64) name=forge-${REF#v}-linux-x86_64 format=tar.gz ;;
          Linux-ARM64) name=forge-${REF#v}-linux-aarch64 format=tar.gz ;;
          Windows-X64) name=forge-${REF#v}-windows-x86_64 format=zip ;;
          *) name= ;;
        esac
        cd "$RUNNER_TEMP" || exit
        url=$GITHUB_SERVER_URL/$REPOSITORY/releases/download/$REF/$name.$format
        if [[ $REF == v[0-9]* && -n $name ]] && curl -fsSL --fail-early --retry 3 --remote-name-all "$url" "$url.sha256"; then
          sha256sum --check "$name.$format.sha256"
          if [[ $format == zip ]]; then unzip -qo "$name.zip"; else tar -xzf "$name.tar.gz"; fi
        else
          # The workspace may say which Rust to use.
          cd "$OLDPWD" || exit
          name=forge
          cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/forge"
        fi
        echo "$RUNNER_TEMP/$name/bin" >>"$GITHUB_PATH"

    - name: Allow namespaces
      shell: bash
      run: |
        setting=kernel.apparmor_restrict_unprivileged_userns
        if [[ $(sysctl -n "$setting" 2>/dev/null) == 1 ]]; then
          sudo -n sysctl -w "$setting=0" || echo "::warning::could not allow namespaces, which pinned bases need"
        fi

    - name: Set the cache
      id: cache
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BUILD: ${{ inputs.build }}
        CACHE: ${{ inputs.cache }}
        KEYS: ${{ inputs.keys }}
        PRIVATE: ${{ inputs.private }}
        HOST_ID: ${{ inputs.host-id }}
      run: |
        # Each value takes one line of the file. An empty input leaves the job's own variable alone.
        share() {
          [[ -n $2 ]] || return 0
          export "$1=${2//[$'\r\n']/,}"
          echo "$1=${!1}" >>"$GITHUB_ENV"
        }
        directory=$RUNNER_TEMP/forge-cache
        if [[ $CACHE == github ]]; then share FORGE_CACHE "$directory"; else share FORGE_CACHE "$CACHE"; fi
        share FORGE_CACHE_KEYS "$KEYS"
        share FORGE_CACHE_PRIVATE "${PRIVATE#false}"
        share FORGE_HOST_ID "$HOST_ID"
        if [[ $CACHE == github && -n $BUILD ]]; then
          key=$(xargs forge cache key --locked <<<"$BUILD")
          printf '%s\n' "directory=$directory" "key=$key" "any-key=${key%-*}-" >>"$GITHUB_OUTPUT"
        fi

    - name: Restore the cache's directory
      id: restore
      if: steps.cache.outputs.key != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.cache.outputs.directory }}
        key: ${{ steps.cache.outputs.key }}-whole
        restore-keys: |
          ${{ steps.cache.outputs.key }}-
          ${{ steps.cache.outputs.any-key }}

    - name: Plan
      id: plan
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PLAN: ${{ inputs.plan }}
        FORGE_SIGNING_KEY: ${{ inputs.signing-key }}
        FORGE_CACHE_TOKEN: ${{ inputs.token }}
        FORGE_CACHE_USERNAME: ${{ inputs.username }}
      run: |
        [[ -n $PLAN ]] || exit 0
        matrix=$(xargs forge plan --locked <<<"$PLAN")
        if [[ $matrix == '{"include":[]}' ]]; then missing=false; else missing=true; fi
        printf '%s\n' "matrix=$matrix" "missing=$missing" >>"$GITHUB_OUTPUT"

    - name: Build
      id: build
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BUILD: ${{ inputs.build }}
        FLAGS: ${{ inputs.build-flags }}
        EXPORT: ${{ inputs.export }}
        FORGE_SIGNING_KEY: ${{ inputs.signing-key }}
        FORGE_CACHE_TOKEN: ${{ inputs.token }}
        FORGE_CACHE_USERNAME: ${{ inputs.username }}
      run: |
        [[ -n $BUILD ]] || exit 0
        prefix=$(xargs forge build --locked ${FORGE_SIGNING_KEY:+--push} <<<"$BUILD $FLAGS")
        printf '%s\n' "prefix<<end-of-paths" "$prefix" end-of-paths >>"$GITHUB_OUTPUT"
        if [[ $EXPORT == true && $prefix != *$'\n'* ]]; then
          variables=$(xargs forge env --locked --shell github <<<"$BUILD")
          # There this shell's PATH begins with Git's own programs, whose `link` would hide MSVC's.
          if [[ $RUNNER_OS == Windows ]]; then
            sed -n 's/^PATH=//p' <<<"$variables" | tr ';' '\n' | { grep -F "$prefix" || true; } | tac >>"$GITHUB_PATH"
            variables=$(sed '/^PATH=/d' <<<"$variables")
          fi
          echo "$variables" >>"$GITHUB_ENV"
        fi

    - name: Prune the cache's directory
      id: prune
      if: always() && steps.cache.outputs.key != '' && steps.restore.outputs.cache-hit != 'true' && inputs.signing-key != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        DIRECTORY: ${{ steps.cache.outputs.directory }}
        OUTCOME: ${{ steps.build.outcome }}
      run: |
        forge cache prune --locked --older-than 14d "$DIRECTORY" || echo "::warning::the cache was not pruned"
        # An entry never changes, so what a failed build left must not take the key of the whole.
        if [[ $OUTCOME == success ]]; then part=whole; else part=$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT; fi
        echo "part=$part" >>"$GITHUB_OUTPUT"

    - name: Save the cache's directory
      if: always() && steps.prune.outputs.part != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.cache.outputs.directory }}
        key: ${{ steps.cache.outputs.key }}-${{ steps.prune.outputs.part }}
