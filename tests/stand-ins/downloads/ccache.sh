#!/usr/bin/env bash
# This machine's real ccache. It is not static, so a script unpacks it with its libraries.
# shellcheck source=tests/stand-ins/downloads/common.sh
source "${0%/*}/common.sh"

top=ccache-4.13.1-linux-x86_64-musl-static
mkdir $top payload
cp /usr/bin/ccache payload
libraries payload /usr/bin/ccache
cat >$top/ccache <<'SCRIPT'
#!/bin/sh
home=${TMPDIR:-/tmp}/ccache-stand-in
if [ ! -d "$home" ]; then
  draft=$(mktemp -d)
  sed '1,/^exec /d' "$0" | tar -xz --no-same-owner -C "$draft"
  mv -T "$draft" "$home" 2>/dev/null
fi
exec /lib64/ld-linux-x86-64.so.2 --library-path "$home" "$home/ccache" "$@"
SCRIPT
tar -cz -C payload . >>$top/ccache
chmod +x $top/ccache
touch $top/README.md
publish github.com/ccache/ccache/releases/download/v4.13.1/$top.tar.xz $top
