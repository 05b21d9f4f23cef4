#!/usr/bin/env bash
# Makes `layout`, with the tag `ngc`: the layout $BELOW from ngc.sh, grown to over 60 layers as NVIDIA's image has.
# The catalog's cuts take files from the first two new layers, and from none after them.
#
# CUDNN is NVIDIA's wheel of cuDNN, and PARTS names the libraries to take from it. Each deb in the
# directory DEBS, if that is set, becomes one more layer of bulk.
set -euo pipefail

cp -r "$BELOW" layout
layer() {
  tar -cf layer.tar --owner=0 --group=0 -C root .
  umoci raw add-layer --image layout:ngc layer.tar
  rm -rf root layer.tar
}
lib=root/usr/lib/x86_64-linux-gnu
toolkit=root/usr/local/cuda-12.8

mkdir -p $lib
for part in $PARTS; do
  python3 -c 'import sys, zipfile; sys.stdout.buffer.write(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]))' \
    "$CUDNN" "nvidia/cudnn/lib/libcudnn_$part.so.9" >"$lib/libcudnn_$part.so.9"
done
layer

# A file that forge relocates, beside one that no cut takes.
mkdir -p $lib $toolkit/targets/x86_64-linux/lib/pkgconfig
printf 'cudaroot=/usr/local/cuda-12.8\nName: cudart\nDescription: CUDA\nVersion: 12.8\n' \
  >$toolkit/targets/x86_64-linux/lib/pkgconfig/cudart.pc
head -c 8M /dev/urandom >$lib/libnvinfer_static.a
layer

# A file in the toolkit that the next layer deletes.
mkdir -p $toolkit/bin
head -c 4M /dev/urandom >$toolkit/bin/installer
layer
mkdir -p $toolkit/bin
touch $toolkit/bin/.wh.installer
layer

for number in {1..56}; do
  mkdir -p "root/opt/bulk/$number"
  head -c 1M /dev/urandom >"root/opt/bulk/$number/data"
  layer
done
for deb in ${DEBS:+"$DEBS"/*.deb}; do
  mkdir -p root/opt
  dpkg-deb -x "$deb" root/opt/tools
  layer
done
umoci gc --layout layout
