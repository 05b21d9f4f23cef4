#!/usr/bin/env bash
# Takes the real parts from Debian 13: ROCm's headers and CMake modules in `usr`, LIKWID's source as
# its makers released it in `likwid`, and in `navi21` those of rocBLAS's logic files that read quickly.
set -euo pipefail

mkdir -p apt/lists/partial likwid navi21
cd apt
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
for kind in deb deb-src; do
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main"
done >list
apt=(apt-get -qq -o Dir::Etc::sourcelist="$PWD/list" -o Dir::Etc::sourceparts=- -o Dir::State::lists="$PWD/lists"
  -o Dir::Cache="$PWD")
"${apt[@]}" update
"${apt[@]}" download libamd-smi-dev libamdhip64-dev libhsa-runtime-dev librocm-smi-dev rocm-cmake
# Some mirrors lack Tensile's archive, which is not needed. tar fails below if one that is needed is missing.
"${apt[@]}" source --download-only likwid rocblas || true
for deb in *.deb; do dpkg-deb -x "$deb" ..; done
tar -xf likwid_*.orig.tar.xz -C ../likwid --strip-components=1
tar -xf rocblas_*.orig.tar.xz -C ../navi21 --transform 's,.*/,,' --wildcards \
  '*/asm_full/navi21/navi21_Cijk_Alik_Bjlk_'{HHS_BH,I8II_BH}.yaml

# Debian drops the Lua and hwloc that LIKWID bundles. This machine's take their place, ready built.
apt-get -qq download libhwloc-dev libhwloc15 liblua5.4-0 liblua5.4-dev lua5.4 patchelf
for deb in libhwloc*.deb *lua*.deb patchelf*.deb; do dpkg-deb -x "$deb" own; done
own=$PWD/own/usr
cd ../likwid/ext
mkdir -p hwloc/include lua
cp -r "$own"/include/hwloc* "$own"/include/*/hwloc hwloc/include
cp -r "$own"/include/lua5.4 lua/includes
cp "$own"/include/*/lua5.4-deb-multiarch.h lua/includes
cp "$own"/bin/lua5.4 lua/lua
cp "$own"/lib/*/libhwloc.so.15 hwloc/liblikwid-hwloc.so
cp "$own"/lib/*/liblua5.4.so.0 lua/liblikwid-lua.so
for name in hwloc lua; do
  "$own"/bin/patchelf --set-soname liblikwid-$name.so.5 $name/liblikwid-$name.so
  echo 'all:' >$name/Makefile
done
cd ../..
rm -rf apt usr/lib usr/share/doc
