#!/usr/bin/env bash
# Intel's real OpenVINO, from its wheel, laid out as its archive is and with no run paths.
# shellcheck source=tests/stand-ins/downloads/common.sh
source "${0%/*}/common.sh"

top=openvino_toolkit_ubuntu22_2026.2.1.21919.ede283a88e3_x86_64
lib=$top/runtime/lib/intel64
tbb=$top/runtime/3rdparty/tbb/lib
wheel openvino 2026.2.1
wheel patchelf 0.19.3.0
mkdir -p $lib/pkgconfig $tbb/cmake/TBB $top/docs/licensing
rm openvino/libs/{*_[gn]pu_plugin.so,cache.json}
for library in openvino/libs/*.so*; do patchelf-0.19.3.0.data/scripts/patchelf --remove-rpath "$library"; done
mv openvino/libs/lib{tbb,hwloc}* $tbb
mv openvino/libs/lib* $lib
mv openvino/cmake/TBB* $tbb/cmake/TBB
mv openvino/{cmake,include} $top/runtime
# shellcheck disable=SC2016
sed -i 's,${_IMPORT_PREFIX}/openvino/libs,${CMAKE_CURRENT_LIST_DIR}/../..,
  s,${_IMPORT_PREFIX}/openvino/include,${CMAKE_CURRENT_LIST_DIR}/../../../include,' $tbb/cmake/TBB/*
install -Dm644 /dev/null ${tbb%/lib}/include/tbb/tbb.h
sed -i 's,/openvino/libs,/runtime/lib/intel64,; s,/openvino/include,/runtime/include,
  s,/openvino/cmake",/runtime/3rdparty/tbb/lib/cmake/TBB",' $top/runtime/cmake/*
touch $top/{setupvars.sh,docs/licensing/EULA.txt} $lib/pkgconfig/openvino.pc
publish storage.openvinotoolkit.org/repositories/openvino/packages/2026.2.1/linux/$top.tgz $top
