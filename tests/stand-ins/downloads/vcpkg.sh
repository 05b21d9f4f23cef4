#!/usr/bin/env bash
# An older real vcpkg program, and a root with no ports.
# shellcheck source=tests/stand-ins/downloads/common.sh
source "${0%/*}/common.sh"

conda vcpkg-tool=2023.03.14
program=../github.com/microsoft/vcpkg-tool/releases/download/2025-07-21/vcpkg-glibc
install -Dm644 conda/bin/vcpkg $program
mkdir -p vcpkg-2025.08.27/{ports,scripts,triplets}
touch vcpkg-2025.08.27/.vcpkg-root
printf 'VCPKG_TOOL_RELEASE_TAG=2025-07-21\nVCPKG_GLIBC_SHA=%s\n' "$(sha512sum <$program | cut -c-128)" \
  >vcpkg-2025.08.27/scripts/vcpkg-tool-metadata.txt
publish github.com/microsoft/vcpkg/archive/refs/tags/2025.08.27.zip vcpkg-2025.08.27
