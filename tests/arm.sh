#!/usr/bin/env bash
# Cross-compiles the library for 64-bit Arm, and runs the C++ tests of its API under qemu-user.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD/build-arm/root

# Debian's arm64 libraries are unpacked into a folder, with an apt state of their own, so that the
# system's packages and architectures stay as they are.
unpack_libraries() {
  local state=$PWD/build-arm/apt package
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends \
    libfmt-dev libgmock-dev libgtest-dev libhwy-dev libtbb-dev
  for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
  touch "$root/.unpacked"
}

[[ -e $root/.unpacked ]] || unpack_libraries
cmake -S . -B build-arm -G Ninja --log-level=WARNING -DTILEWISE_BUILD_TESTS=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_FIND_ROOT_PATH="$root" \
  -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;$root"
cmake --build build-arm

# Naming the target makes it an error to fall back to the portable one.
TILEWISE_SIMD=NEON ctest --test-dir build-arm --output-on-failure --no-tests=error
