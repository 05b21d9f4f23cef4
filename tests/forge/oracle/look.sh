# shellcheck shell=bash
# With builtins alone, which are quick and are in the bases. Paths differ from run to run when there is
# no sandbox, so they are replaced.
shopt -s globstar nullglob dotglob
unset JOBS CMAKE_BUILD_PARALLEL_LEVEL GIT_CEILING_DIRECTORIES
export -p >"$TMPDIR/variables"
LC_ALL=C

load() { IFS= read -rd '' text <"$1" || true; }

show() {
  [[ -f $2 ]] || return 0
  load "$2"
  if [[ $2 != *.seen ]]; then
    text=${text//"$PREFIX"/<prefix>}
    text=${text//"${SRC%/*}"/<work>}
  fi
  printf '<<< %s\n%s>>>\n' "$1" "$text"
}

list() {
  for path in "$2"/**/*; do
    name=$1${path#"$2"}
    if [[ -d $path ]]; then echo "directory $name"; elif [[ -x $path ]]; then echo "program $name"; fi
    show "$name" "$path"
  done
}

# All but $PREFIX.
look() {
  show variables "$TMPDIR/variables"
  show toolchain "$CMAKE_TOOLCHAIN_FILE"
  type -aP who >"$TMPDIR/who" || true
  show who "$TMPDIR/who"
  show base /base-marker
  # The machine's own installation is on PATH, unless this is a base.
  if type -P gcc >"$TMPDIR/gcc"; then
    read -r gcc <"$TMPDIR/gcc"
    show compiler "${gcc%/bin/gcc}/real/gcc"
    show header "${gcc%/bin/gcc}/include/system.h"
  fi
  for value in "${ONE-}" "${TWO-}"; do
    if [[ $value == /* ]]; then show sdk "$value/include/sdk.h"; fi
  done
  list tools "$TOOLS"
  list src "$SRC"
}
