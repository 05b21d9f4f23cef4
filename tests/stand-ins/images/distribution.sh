#!/usr/bin/env bash
# Makes a flat apt repository of $PACKAGES and all they need beyond the dpkg database $STATUS.
set -euo pipefail

mkdir partial
# shellcheck disable=SC2086
apt-get -qq -y -d --no-install-recommends -o Dir::State::status="$STATUS" -o Dir::Cache::archives="$PWD" \
  -o Debug::NoLocking=true -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= install $PACKAGES
rm -rf partial lock
# apt writes the colon of an epoch as %3a, which a server would decode.
for deb in *%*.deb; do [[ ! -e $deb ]] || mv "$deb" "${deb//%/}"; done
apt-ftparchive packages . >Packages
