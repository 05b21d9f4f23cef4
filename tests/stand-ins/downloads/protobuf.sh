#!/usr/bin/env bash
# Debian's real protobuf 3.21.12, already compiled, as its source takes minutes.
# shellcheck source=tests/stand-ins/downloads/common.sh
source "${0%/*}/common.sh"

top=protobuf-3.21.12
apt-get download -qq libprotobuf-dev libprotoc-dev
for deb in *.deb; do dpkg-deb -x "$deb" .; done
mkdir -p $top/built/{bin,lib}
c++ -s -Iusr/include -o $top/built/bin/protoc "$here/protoc.cc" usr/lib/*/libprotoc.a usr/lib/*/libprotobuf.a
cp usr/lib/*/libprotobuf{,-lite}.a $top/built/lib
cp -r usr/include $top/built
cp "$here/CMakeLists.txt" $top
publish github.com/protocolbuffers/protobuf/releases/download/v21.12/protobuf-cpp-3.21.12.tar.gz $top
