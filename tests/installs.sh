#!/usr/bin/env bash
# Installs the last commit in every supported way, outside the checkout, and runs an example from
# each. Start it with `./dev installs`, which passes the interpreter. It needs the package index.
# Further arguments name some of the routes at the end of this file.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../wheels/common.sh"

own_python=$1
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

# Every route compiles the library. They share objects by building one level below their sources.
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1
export CMAKE_GENERATOR=Ninja SKBUILD_BUILD_DIR=build-pip TMPDIR=$work

# Shows a command's output only if it fails.
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && false; }; }

has_gpu() { nvidia-smi -L >/dev/null 2>&1; }

need_sources
cd "$work"
git clone -q "$checkout" source
# The first Python example of the README.
awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' source/README.md >example.py
test -s example.py

# Installs a requirement into a new environment of `python`, with the given name.
pip_install() {
  say "pip install $2"
  "$python" -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check "$2"
  "$1/bin/python" example.py
  "$1/bin/python" -c 'import tilewise; assert tilewise.box_sum([[1, 2], [3, 4]], 2) == 10'
}

route_wheel() {
  ln -s "$tools" source/build-tools
  quietly source/dev wheel "$work/dist"
  rm source/build-tools
  local python=$tools/python-3.12/bin/python wheel package library major
  wheel=$(ls dist/*-cp312-abi3-manylinux_2_28_x86_64.whl)
  pip_install from-wheel "$wheel"

  say "The wheel is small, needs only the C library, and carries licences and types"
  (($(stat -c %s "$wheel") < 10000000))
  package=from-wheel/lib/python3.12/site-packages/tilewise
  if readelf -d "$package"/_core.abi3.so | grep -E 'lib(tbb|hwy|fmt|stdc)|PATH'; then exit 1; fi
  [[ $(nm -Dj --defined-only "$package"/_core.abi3.so) == PyInit__core ]]
  ls "$package/py.typed" "$package/_core.pyi"
  for library in fmt hwy tbb nanobind robin_map; do
    grep -qi copyright "$package"-*.dist-info/licenses/bundled/$library
  done

  pip_install with-files "${wheel}[files]"
  say "The command's examples"
  with-files/bin/pip install -q --disable-pip-version-check pytest
  TILEWISE_COMMAND=$work/with-files/bin/tilewise with-files/bin/pytest -q source/tests/cli -k example
  say "The manual's examples in Python"
  with-files/bin/pip install -q --disable-pip-version-check 'dask[array]' scikit-image xarray
  with-files/bin/pytest -q source/tests/python/test_docs.py

  for major in 12 13; do
    pip_install "with-cuda$major" "${wheel}[cuda$major]"
    env -u LD_LIBRARY_PATH -u CUDA_HOME -u CUDA_PATH "with-cuda$major/bin/python" - <<END
import tilewise
about = tilewise.info()
assert "site-packages/nvidia" in next(m for m in open("/proc/self/maps") if "nvrtc.so.$major" in m)
print(tilewise.box_sum([[1, 2], [3, 4]], 2, device="cuda") if about.gpus else about.why_no_gpu)
END
  done
}

route_pip() {
  local python=$own_python
  quietly "$python" -m build --sdist --no-isolation --outdir dist source
  pip_install from-sdist dist/*.tar.gz
  pip_install from-git "git+file://$checkout"
}

# Builds examples/cpp in the given folder, with the given CMake options, and runs it.
cpp_examples() {
  local example
  quietly cmake -S source/examples/cpp -B "$1" -DCMAKE_BUILD_TYPE=Release "${@:2}"
  quietly cmake --build "$1"
  for example in on_host $(has_gpu && echo on_gpu); do
    "$1/$example" | grep -x '1 12 23 4 45 56 '
  done
  quietly "$1/wavefront_sensor"
}

route_cmake() {
  local shared
  for shared in OFF ON; do
    say "cmake --install and find_package, with BUILD_SHARED_LIBS=$shared"
    quietly cmake -S source -B source/build-library -DBUILD_SHARED_LIBS=$shared \
      -DCMAKE_DISABLE_FIND_PACKAGE_Matlab=ON
    quietly cmake --build source/build-library
    quietly cmake --install source/build-library --prefix "prefix-$shared"
    cpp_examples "found-$shared" -DCMAKE_PREFIX_PATH="$work/prefix-$shared"
    octave-cli --norc --path "prefix-$shared/share/tilewise/matlab" \
      --eval 'assert(tilewise.dot([1 2], [3 4]) == 11)'
  done

  say "The public headers include only each other and the standard library"
  if grep -rE '#include' prefix-OFF/include | grep -vE '#include (<[a-z_]+>|"tilewise/)'; then exit 1; fi

  say "add_subdirectory"
  cpp_examples source/build-embedded -DTILEWISE_CHECKOUT="$work/source"
}

# Builds the C++ tests of the API in the given folder, with the given CMake options, and runs them.
api_tests() {
  quietly cmake -S source -B "$1" -DTILEWISE_BUILD_TESTS=ON -DTILEWISE_BUILD_MATLAB=OFF "${@:2}"
  quietly cmake --build "$1" --target api_tests
  "$1/tests/cpp/api_tests" --gtest_brief=1
}

route_fetched() {
  say "With fmt, Highway and oneTBB from source, and at -O2 as distributions build"
  api_tests source/build-fetched "${from_sources[@]}" -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG'
  # Where GCC 12 once gave wrong pixels in the cubic warp.
  if grep -qw avx2 /proc/cpuinfo; then
    TILEWISE_SIMD=AVX2 source/build-fetched/tests/cpp/api_tests --gtest_brief=1 \
      --gtest_filter='*Remap*:*Warp*'
  fi
  quietly cmake --install source/build-fetched --prefix prefix-fetched
  if find prefix-fetched -type f | grep -v tilewise; then exit 1; fi
  cpp_examples found-fetched -DCMAKE_PREFIX_PATH="$work/prefix-fetched" --no-warn-unused-cli \
    "${from_sources[@]}"
}

route_clang() {
  say "With Clang, and the current releases of fmt, Highway and oneTBB"
  rm -rf "$tools/current"
  need_conda current fmt libhwy tbb-devel
  ls "$tools/current/conda-meta" | grep -E '^(fmt|libhwy|tbb)-[0-9]'
  # They need the C++ library that lies beside them.
  api_tests source/build-clang -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_PREFIX_PATH="$tools/current" \
    -DCMAKE_EXE_LINKER_FLAGS="-L$tools/current/lib -Wl,-rpath,$tools/current/lib"
}

routes=("${@:2}")
((${#routes[@]})) || routes=(wheel pip cmake fetched clang)
for route in "${routes[@]}"; do "route_$route"; done
say "These routes work: ${routes[*]}"
