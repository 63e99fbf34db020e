#!/usr/bin/env bash
# Builds a manylinux_2_28 wheel into the folder $1, for Python $2. Start it with `./dev wheel`.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The kernels are tuned with GCC 12. This one comes with an old glibc's headers, and a C++ library
# that can be linked into the module.
need_conda gcc gxx_impl_linux-64=12 sysroot_linux-64=2.28
need_python "$2" build wheel
bare=$tools/bare-linux
rm -rf "$bare"

export CC=$tools/gcc/bin/x86_64-conda-linux-gnu-gcc CXX=$tools/gcc/bin/x86_64-conda-linux-gnu-g++
# The specs that conda-forge adds would have the module look for libraries in the compiler's folder.
build_wheel "$bare" -DCMAKE_MODULE_LINKER_FLAGS='-static-libstdc++ -specs=builtin.specs'
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair --plat manylinux_2_28_x86_64 \
  --only-plat --wheel-dir "$1" "$bare"/*.whl
