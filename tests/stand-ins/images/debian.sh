#!/usr/bin/env bash
# Makes the OCI layout `layout`, with the tag `debian`, from this machine's distribution.
# No maintainer script runs, so that any user can make it: the few links that matter are made here.
set -euo pipefail

mkdir -p debs/partial root/{etc/apt,etc/alternatives,tmp,var/lib/dpkg/{info,updates}}
touch status
apt-get -qq -y -d --no-install-recommends -o Dir::State::status="$PWD/status" -o Dir::Cache::archives="$PWD/debs" \
  -o Debug::NoLocking=true -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
  install '?essential' usr-is-merged g++ make patch python3
for name in bin sbin lib lib64; do mkdir -p root/usr/$name && ln -s usr/$name root/$name; done
for deb in debs/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" | tar -xv --no-same-owner --keep-directory-symlink -C root >list
  name=$(dpkg-deb -f "$deb" Package)
  if [[ $(dpkg-deb -f "$deb" Multi-Arch) == same ]]; then name+=:$(dpkg-deb -f "$deb" Architecture); fi
  sed 's,^\./$,./.,; s,^\.,,; s,/$,,' list >"root/var/lib/dpkg/info/$name.list"
  dpkg-deb -f "$deb" | sed '1a Status: install ok installed' >>status
  echo >>status
done

cd root
echo 1 >var/lib/dpkg/info/format
cp ../status var/lib/dpkg/status
for name in passwd group; do cp usr/share/base-passwd/$name.master etc/$name; done
for pair in cc:gcc c++:g++ awk:mawk which:which.debianutils; do
  ln -s "/usr/bin/${pair#*:}" "etc/alternatives/${pair%:*}"
  ln -s "/etc/alternatives/${pair%:*}" "usr/bin/${pair%:*}"
done
echo "deb [trusted=yes] $DISTRIBUTION ./" >etc/apt/sources.list
rm -rf usr/share/{doc,info,locale,man}/* usr/bin/*lto-dump* usr/lib/gcc/*/*/lib*san.a
cd ..

umoci init --layout layout
umoci new --image layout:debian
tar -cf layer.tar --owner=0 --group=0 -C root .
umoci raw add-layer --image layout:debian layer.tar
umoci config --image layout:debian --config.env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umoci gc --layout layout
rm -rf debs root layer.tar list
