name: forge
description: Installs forge, builds a recipe through a shared cache, and exports its prefix

inputs:
  build:
    description: The recipe to build, with any --with, --profile, --platform or --base, quoted as for a shell
  build-flags:
    description: Flags for `forge build` alone, such as --matrix or --keep-going
  plan:
    description: Arguments for `forge plan`, such as `ci --stage 0`
  shards:
    description: With `plan`, how many runners share each long build
  stop-after:
    description: With `build`, when to save the work and fail, such as 5h30m. Keep it below the job's time limit
  export:
    description: Whether later steps get the prefix's environment
    default: "true"
  cache:
    description: A directory or a URL, or `github` for a directory that actions/cache keeps
  cache-size:
    description: With `cache` set to `github`, the size to prune the directory to. What the project uses stays
    default: 3GiB
  keys:
    description: The public keys to trust, besides those in forge.toml
  signing-key:
    description: The secret to sign with. Without it nothing is pushed
  private:
    description: Whether the cache may hold what is not redistributable
    default: "false"
  token:
    description: The token for a registry or a web server, or the SAS for an Azure container
  username:
    description: The user that a registry's token belongs to
    default: ${{ github.actor }}
  host-id:
    description: Runners with the same id share the results of host builds
  compile:
    description: Whether to compile forge from the action's own commit, and not download its release
    default: "false"
  working-directory:
    description: The project
    default: .

outputs:
  prefix:
    description: The prefix's path; with --matrix, one on each line
    value: ${{ steps.export.outputs.prefix }}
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
        COMPILE: ${{ inputs.compile }}
      run: |
        # Other programs have this name too.
        if forge cache key --help >/dev/null 2>&1; then exit 0; fi
        version=$(tr -d '\r' <"$GITHUB_ACTION_PATH/Cargo.toml" | sed -n 's/^version = "\(.*\)"$/\1/p')
        case $RUNNER_OS-$RUNNER_ARCH in
          Linux-X64) name=forge-$version-linux-x86_64 format=tar.gz ;;
          Linux-ARM64) name=forge-$version-linux-aarch64 format=tar.gz ;;
          Windows-X64) name=forge-$version-windows-x86_64 format=zip ;;
          *) name= ;;
        esac
        # As `uses: ./`, the action has no repository, and is there to try its own commit.
        if [[ $COMPILE == true || -z $REPOSITORY ]]; then name=; fi
        cd "$RUNNER_TEMP" || exit
        url=$GITHUB_SERVER_URL/$REPOSITORY/releases/download/v$version/$name.$format
        if [[ -n $name ]] && curl -fsSL --fail-early --retry 3 --remote-name-all "$url" "$url.sha256"; then
          sha256sum --check "$name.$format.sha256"
          if [[ $format == zip ]]; then unzip -qo "$name.zip"; else tar -xzf "$name.tar.gz"; fi
        else
          [[ -z $name ]] || echo "::warning::curl could not download $url, so forge has to be compiled"
          if ! command -v cargo >/dev/null; then
            echo "::error::compiling forge takes cargo; install Rust, or use the action at the tag of a release"
            exit 1
          fi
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
        # A container often has no sysctl, and its host's setting holds in it all the same.
        if [[ $({ sysctl -n "$setting" || cat "/proc/sys/${setting/./\/}"; } 2>/dev/null) == 1 ]]; then
          sudo -n sysctl -w "$setting=0" ||
            echo "::warning::pinned bases need namespaces; run 'sudo sysctl $setting=0', on the host if this is a container"
        fi

    - name: Set the cache
      id: cache
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BUILD: ${{ inputs.build }}
        FLAGS: ${{ inputs.build-flags }}
        CACHE: ${{ inputs.cache }}
        KEYS: ${{ inputs.keys }}
        PRIVATE: ${{ inputs.private }}
        HOST_ID: ${{ inputs.host-id }}
        FORGE_SIGNING_KEY: ${{ inputs.signing-key }}
      run: |
        # Each value takes one line of the file. An empty input leaves the job's own variable alone.
        share() {
          [[ -n $2 ]] || return 0
          export "$1=${2//[$'\r\n']/,}"
          echo "$1=${!1}" >>"$GITHUB_ENV"
        }
        directory=$RUNNER_TEMP/forge-cache
        # A URL's query is a SAS, which later steps do not get.
        public=$(sed -E 's/spr=https,http(&|,|$)/\1/g; s/\?[^,]*//g' <<<"$CACHE")
        if [[ $CACHE == github ]]; then share FORGE_CACHE "$directory"; else share FORGE_CACHE "$public"; fi
        share FORGE_CACHE_KEYS "$KEYS"
        share FORGE_CACHE_PRIVATE "${PRIVATE#false}"
        share FORGE_HOST_ID "$HOST_ID"
        if [[ $CACHE == github && -n $BUILD ]]; then
          key=$(xargs forge cache key --locked <<<"$BUILD")
          # An entry never changes, so whatever decides what is pushed is in its key. A public job restores no private one.
          digest=$(sha256sum <<<"$FLAGS")
          if [[ ${FORGE_CACHE_PRIVATE,,} =~ ^\ *(1|true|yes|on)\ *$ ]]; then scope=private-; else scope=; fi
          printf '%s\n' "directory=$directory" "key=$scope$key-${digest:0:12}" "others<<end-of-keys" \
            "$scope$key-" ${scope:+"$scope${key%-*}-"} "${key%-*}-" end-of-keys >>"$GITHUB_OUTPUT"
        fi

    - name: Restore the cache's directory
      id: restore
      if: steps.cache.outputs.key != ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.cache.outputs.directory }}
        key: ${{ steps.cache.outputs.key }}-whole
        restore-keys: |
          ${{ steps.cache.outputs.key }}-
          ${{ steps.cache.outputs.others }}

    - name: Plan
      id: plan
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PLAN: ${{ inputs.plan }}
        SHARDS: ${{ inputs.shards }}
        CACHE: ${{ inputs.cache }}
        FORGE_SIGNING_KEY: ${{ inputs.signing-key }}
        FORGE_CACHE_TOKEN: ${{ inputs.token }}
        FORGE_CACHE_USERNAME: ${{ inputs.username }}
      run: |
        if [[ -n $SHARDS && (-z $PLAN || $CACHE == github) ]]; then
          echo "::error::shards takes a plan, and a cache that runners can fill at once: a registry, a bucket or a web server"
          exit 1
        fi
        [[ -n $PLAN ]] || exit 0
        if [[ $CACHE == *\?* ]]; then export FORGE_CACHE=$CACHE; fi
        matrix=$(xargs forge plan --locked ${SHARDS:+"--shards=$SHARDS"} <<<"$PLAN")
        if [[ $matrix == '{"include":[]}' ]]; then missing=false; else missing=true; fi
        printf '%s\n' "matrix=$matrix" "missing=$missing" >>"$GITHUB_OUTPUT"

    - name: Build
      id: build
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BUILD: ${{ inputs.build }}
        FLAGS: ${{ inputs.build-flags }}
        STOP_AFTER: ${{ inputs.stop-after }}
        CACHE: ${{ inputs.cache }}
        FORGE_SIGNING_KEY: ${{ inputs.signing-key }}
        FORGE_CACHE_TOKEN: ${{ inputs.token }}
        FORGE_CACHE_USERNAME: ${{ inputs.username }}
      run: |
        [[ -n $BUILD ]] || exit 0
        if [[ $CACHE == *\?* ]]; then export FORGE_CACHE=$CACHE; fi
        xargs printf '%s\0' <<<"$BUILD $FLAGS" >"$RUNNER_TEMP/forge-words"
        mapfile -d '' words <"$RUNNER_TEMP/forge-words"
        # A cancelled job signals only the step's first process, and forge saves its work on that signal.
        exec forge build --locked ${FORGE_SIGNING_KEY:+--push} ${STOP_AFTER:+"--stop-after=$STOP_AFTER"} "${words[@]}" \
          >"$RUNNER_TEMP/forge-prefixes"

    - name: Export the prefix
      id: export
      if: inputs.build != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BUILD: ${{ inputs.build }}
        EXPORT: ${{ inputs.export }}
        CACHE: ${{ inputs.cache }}
        FORGE_SIGNING_KEY: ${{ inputs.signing-key }}
        FORGE_CACHE_TOKEN: ${{ inputs.token }}
        FORGE_CACHE_USERNAME: ${{ inputs.username }}
      run: |
        if [[ $CACHE == *\?* ]]; then export FORGE_CACHE=$CACHE; fi
        prefix=$(<"$RUNNER_TEMP/forge-prefixes")
        printf '%s\n' "prefix<<end-of-paths" "$prefix" end-of-paths >>"$GITHUB_OUTPUT"
        # A slice has no prefix, and a matrix has several.
        [[ $EXPORT == true && -n $prefix && $prefix != *$'\n'* ]] || exit 0

        # PATH goes to GITHUB_PATH, last entry first. A container job ignores a PATH in GITHUB_ENV, and on
        # Windows this shell's begins with Git's own programs, whose `link` would hide MSVC's.
        added() {
          if [[ $RUNNER_OS == Windows ]]; then
            tr ';' '\n' <<<"$1" | { grep -F "$prefix" || true; }
          else
            tr : '\n' <<<"${1%":$PATH"}"
          fi
        }
        variables=$(xargs forge env --locked --shell github <<<"$BUILD")
        end=
        while IFS= read -r line; do
          if [[ -n $end ]]; then
            [[ $line != "$end" ]] || end=
          elif [[ $line == PATH=* ]]; then
            added "${line#PATH=}" | tac >>"$GITHUB_PATH"
            continue
          elif [[ $line != *=* ]]; then
            # A value of several lines begins, and any of them may look like PATH.
            end=${line#*<<}
          fi
          printf '%s\n' "$line" >>"$GITHUB_ENV"
        done <<<"$variables"

    - name: Prune the cache's directory
      id: prune
      if: always() && steps.cache.outputs.key != '' && steps.restore.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        DIRECTORY: ${{ steps.cache.outputs.directory }}
        OUTCOME: ${{ steps.build.outcome }}
        SIZE: ${{ inputs.cache-size }}
        IS_SIGNED: ${{ inputs.signing-key != '' }}
      run: |
        if [[ $IS_SIGNED != true ]]; then
          echo "::warning::nothing is saved to GitHub's cache without a signing-key; 'forge key new' makes one, and a fork's pull request gets no secrets"
          exit 0
        fi
        mkdir -p "$DIRECTORY"
        forge cache prune --locked --older-than 14d ${SIZE:+--max-size "$SIZE"} "$DIRECTORY" ||
          echo "::warning::the cache was not pruned"
        if (($(du -sm "$DIRECTORY" | cut -f1) > 10 * 1024)); then
          echo "::warning::the project's results pass GitHub's default quota of 10 GB, so they will be evicted; use a registry or a bucket"
        fi
        # What a failed build left must not take the key of the whole.
        if [[ $OUTCOME == success ]]; then part=whole; else part=$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT; fi
        echo "part=$part" >>"$GITHUB_OUTPUT"

    - name: Save the cache's directory
      if: always() && steps.prune.outputs.part != ''
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.cache.outputs.directory }}
        key: ${{ steps.cache.outputs.key }}-${{ steps.prune.outputs.part }}
