#!/usr/bin/env bash
# Microsoft's real 1.28.0 library, from its wheel, with real 1.24 headers and the archive's broken packages.
# shellcheck source=tests/stand-ins/downloads/common.sh
source "${0%/*}/common.sh"

top=onnxruntime-linux-x64-1.28.0
wheel onnxruntime 1.28.0
conda 'onnxruntime-cpp=1.24.2=*cpu'
mkdir -p $top/{include,lib/{cmake/onnxruntime,pkgconfig}}
cp conda/include/onnxruntime/core/session/*.h $top/include
cp onnxruntime/capi/libonnxruntime* $top/lib
cp onnxruntime/{LICENSE,ThirdPartyNotices.txt} $top
ln -s libonnxruntime.so.1.28.0 $top/lib/libonnxruntime.so.1
ln -s libonnxruntime.so.1 $top/lib/libonnxruntime.so
cp "$here"/*.cmake $top/lib/cmake/onnxruntime
cp "$here"/*.pc $top/lib/pkgconfig
echo 1.28.0 >$top/VERSION_NUMBER
publish github.com/microsoft/onnxruntime/releases/download/v1.28.0/$top.tgz $top
cp onnxruntime/datasets/mul_1.onnx ..
