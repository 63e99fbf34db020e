#!/usr/bin/env bash
# Cross-compiles a wheel for 64-bit Windows into dist/. Start it with `./dev windows`.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

need_windows_tools
bare=$tools/bare-windows
rm -rf "$bare"
mkdir -p "$bare/bundled" dist
cp "$zig/lib/libc/mingw/COPYING" "$bare/bundled/mingw-w64"
cp "$zig/lib/libcxx/LICENSE.TXT" "$bare/bundled/libc++"
cp "$zig/LICENSE" "$bare/bundled/zig"

_PYTHON_HOST_PLATFORM=win-amd64 build_wheel "$bare" \
  -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
  -DCMAKE_C_COMPILER="$mingw/cc" -DCMAKE_CXX_COMPILER="$mingw/c++" -DCMAKE_AR="$mingw/ar" \
  -DCMAKE_RANLIB="$mingw/ranlib" -DCMAKE_RC_COMPILER="$mingw/rc" \
  -DPython_INCLUDE_DIR="$windows/include" -DPython_LIBRARY="$windows/libs/python312.lib" \
  -DPython_SABI_LIBRARY="$windows/libs/python3.lib" -DSKBUILD_SOABI= -DSKBUILD_SOSABI=
cp "$bare"/*.whl dist
