#!/usr/bin/env bash
# Runs clang-tidy on what build/ compiles and on the GPU kernels. `./dev lint` calls it, with the
# number of processes.
set -euo pipefail
jobs=$1

# CMake's precompiled header is GCC's. Clang looks for one of its own beside that.
header=build/CMakeFiles/tilewise.dir/cmake_pch.hxx
if [[ -e $header ]]; then
  clang++-22 -std=c++20 -w -O3 -DNDEBUG -DFMT_SHARED -fPIC -fpch-instantiate-templates \
    -x c++-header "$header" -o "$header.pch"
fi

# Highway would have each kernel parsed once for every SIMD target.
git ls-files --cached --others --exclude-standard '*.cpp' |
  grep -Fxf <(sed -n "s|^ *\"file\": \"$(pwd -P)/\([^\"]*\)\".*|\1|p" build/compile_commands.json) |
  xargs -P "$jobs" -n 1 clang-tidy-22 -p build --quiet --extra-arg=-w \
    --extra-arg=-DHWY_COMPILE_ONLY_STATIC

# Kernels are read as the emulator reads them, with its shim in the place of CUDA's built-ins.
# With every size at 1, a loop may seem to cover a whole array when it does not, and the type to
# compute in is an integer.
unfit=-modernize-loop-convert,-bugprone-integer-division,-misc-redundant-expression
mkdir -p build/tidy
grep -l '= TILEWISE_CONSTANTS' src/cuda/*/*.cuh |
  xargs -P "$jobs" -I {} clang-tidy-22 --quiet --checks="$unfit" {} -- \
    -x c++ -std=c++20 -w -ferror-limit=0 -D__CUDA_ARCH__=900 -I"$PWD/tests/emulator/shim" \
    -I"$PWD/tests/emulator" -I"$PWD/src" -I"$PWD/include" -include tests/lint/any_constants.hpp \
    >build/tidy/log 2>&1 || true

# A few statements do not compile with made-up constants. The tests compile them with real ones.
if grep -A 2 -E 'warnings-as-errors\]|file not found|Stack dump' build/tidy/log; then exit 1; fi
