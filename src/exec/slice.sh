# shellcheck shell=bash
# forge_slice DIRECTORY marks the point between configuring a Ninja build and running it. A slice
# compiles its share of the objects there, and ends. Any other build goes on.
forge_slice() {
  local own=$FORGE_SLICE_FILES number count owner object turn=0 total=0 share=()
  local -A owners=()
  (cd -- "$1" && pwd -P) >"$own/directory"
  [[ -f $own/division ]] || return 0
  [[ -f $1/build.ninja ]] || exit 0
  {
    read -r number count
    while read -r owner object; do owners[/$object]=$owner; done
  } <"$own/division"

  # The graph has only what the default targets need.
  ninja -C "$1" -t graph | sed -n 's/^"[^"]*" \[label="\(.*\)"\]$/\1/p' >"$own/needed" || exit
  # CMake's and Meson's rules for the languages that go through ccache. Assembly does not.
  ninja -C "$1" -t targets all |
    sed -En 's/^(.*\.(o|obj)): (C|CXX|CUDA|HIP|c|cpp|cuda)_COMPILER.*/\1/p' >"$own/objects" || exit
  while IFS= read -r object; do
    owner=${owners[/$object]-}
    # Neighbours tend to cost alike, so objects with no timing are dealt out in turn.
    if [[ -z $owner ]]; then owner=$((turn++ % count + 1)); fi
    if [[ $owner == "$number" ]]; then share+=("$object"); fi
    total=$((total + 1))
  done < <(grep -Fxf "$own/needed" "$own/objects" | LC_ALL=C sort)

  if ((${#share[@]})); then ninja -C "$1" -j "$JOBS" -- "${share[@]}" || exit; fi
  echo "${#share[@]} $total" >"$own/compiled"
  exit 0
}
