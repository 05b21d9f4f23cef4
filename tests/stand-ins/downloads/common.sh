# Each script here lays out what a vendor serves as HOST/PATH in the working directory. It works in `work`.
# shellcheck shell=bash
set -euo pipefail
served=$PWD
# shellcheck disable=SC2034
here=${0%.sh}
mkdir work
cd work
trap 'rm -rf "$served/work"' EXIT

# publish HOST/PATH NAME... packs as the path's extension says.
publish() {
  local archive=$served/$1
  mkdir -p "${archive%/*}"
  case $archive in
    *.zip) zip -qry1 "$archive" "${@:2}" ;;
    *.xz) tar -cJf "$archive" "${@:2}" ;;
    *) tar -c "${@:2}" | gzip -1 >"$archive" ;;
  esac
}

wheel() {
  python3 -m pip download -q --no-deps --only-binary :all: --python-version 3.12 "$1==$2"
  unzip -q "$1-$2"-*.whl
}

conda() { micromamba create -q -y -p "$PWD/conda" --override-channels -c conda-forge --no-deps "$@"; }

# libraries DIRECTORY PROGRAM... copies what the programs load, but for the C and C++ runtimes.
libraries() {
  ldd "${@:2}" | awk '$2 == "=>" && $1 !~ /^lib(c|m|stdc\+\+|gcc_s)\.so/ { print $3 }' | sort -u | xargs cp -Lft "$1"
}
