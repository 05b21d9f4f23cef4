#!/usr/bin/env bash
# Makes a directory for each of AMD's packages, with what it has below /opt/rocm-X.Y.Z. Headers and
# CMake modules are the real ones in $DEBIAN; the libraries do nothing but tell of one GPU.
set -euo pipefail
here=${0%/*}

cp -r "$here"/packages/* .
take() { mkdir -p "$1/${2%/*}" && cp -r "$DEBIAN/usr/$2" "$1/$2"; }
take amd-smi-lib include/amd_smi
take hip-dev include/hip
take hsa-rocr-dev include/hsa
take rocm-cmake share/rocmcmakebuildtools
take rocm-smi-lib include/rocm_smi

library() {
  mkdir -p "$1/lib"
  cc -shared -fPIC -Ihip-dev/include -Imigraphx-dev/include -D__HIP_PLATFORM_AMD__ -D"${2//-/_}" "$here/library.c" \
    -Wl,-soname,"lib$2.so.1" -o "$1/lib/lib$2.so.1"
  ln -s "lib$2.so.1" "$1/lib/lib$2.so"
}
library comgr amd_comgr
library hip-runtime-amd amdhip64
library hsa-amd-aqlprofile hsa-amd-aqlprofile64
library hsa-rocr hsa-runtime64
library migraphx migraphx_c
library rocm-dbgapi rocm-dbgapi
library rocm-smi-lib rocm_smi64
library rocprofiler rocprofiler64
library rocprofiler-register rocprofiler-register
library roctracer roctx64

mkdir -p rocm-llvm/bin rocm-device-libs/amdgcn/bitcode
ln -s lib/llvm rocm-llvm/llvm
ln -s ../lib/llvm/bin/amdclang++ rocm-llvm/bin/amdclang++
touch rocm-device-libs/amdgcn/bitcode/ocml.bc
for name in hipblaslt miopen rocblas; do
  package=${name/miopen/miopen-hip}-dev
  mkdir -p "$package/lib/cmake/$name"
  touch "$package/lib/cmake/$name/$name-config.cmake"
done
