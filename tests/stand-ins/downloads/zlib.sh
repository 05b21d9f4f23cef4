#!/usr/bin/env bash
# The real source of zlib 1.3.1, as Debian 13 has it.
# shellcheck source=tests/stand-ins/downloads/common.sh
source "${0%/*}/common.sh"

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
mkdir -p lists/partial
echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- -o Dir::Cache="$PWD"
  -o Dir::State::Lists="$PWD/lists")
"${apt[@]}" update
# Debian's packaging comes with it, is not needed, and is not on every mirror.
"${apt[@]}" source --download-only --tar-only zlib || true
tar -xf zlib_*.orig.tar.gz
# Debian leaves out the files for Windows, one of which CMake looks for everywhere.
echo '1 RCDATA { 0 }' | install -D /dev/stdin zlib-1.3.1/win32/zlib1.rc
publish github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz zlib-1.3.1
