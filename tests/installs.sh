#!/usr/bin/env bash
# Installs the last commit in every supported way, outside the checkout, and runs an example from
# each. Start it with `./dev installs`, which passes the interpreter. It needs the package index.
# With a second argument, `wheel`, it stops once the wheel has run the manual's examples.
set -euo pipefail

python=$1
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

# Every route compiles the library. They share objects by building one level below their sources.
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1
export CMAKE_GENERATOR=Ninja SKBUILD_BUILD_DIR=build-pip TMPDIR=$work

say() { printf '\n== %s\n' "$*"; }
has_gpu() { nvidia-smi -L >/dev/null 2>&1; }

cd "$work"
git clone -q "$checkout" source
# The first Python example of the README.
awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' source/README.md >example.py
test -s example.py

# Installs a requirement into a new environment of the given name.
pip_install() {
  say "pip install $2"
  "$python" -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check "$2"
  "$1/bin/python" example.py
  "$1/bin/python" -c 'import tilewise; assert tilewise.box_sum([[1, 2], [3, 4]], 2) == 10'
}

TILEWISE_PYTHON=$python source/dev wheel "$work/dist" >/dev/null
wheel=$(echo dist/*.whl)
pip_install from-wheel "$wheel"

say "The wheel carries its native dependencies, their licences and its types"
package=$(echo from-wheel/lib/python*/site-packages/tilewise)
if ldd "$package"/_core*.so | grep -E 'lib(tbb|hwy|fmt)' | grep -v 'tilewise\.libs/'; then exit 1; fi
ls "$package/py.typed" "$package/_core.pyi"
licences=$(echo "$package"-*.dist-info/licenses/bundled)
for library in $(ls "$package.libs" | sed 's/^lib\([a-z]*\).*/\1/') nanobind robin_map; do
  grep -qi copyright "$licences/$library"
done
grep -q 'TERMS AND CONDITIONS' "$licences/Apache-2.0"

pip_install with-files "${wheel}[files]"
say "The command's examples"
with-files/bin/pip install -q --disable-pip-version-check pytest
TILEWISE_COMMAND=$work/with-files/bin/tilewise with-files/bin/pytest -q source/tests/cli -k example
say "The manual's examples in Python"
with-files/bin/pip install -q --disable-pip-version-check 'dask[array]' scikit-image xarray
with-files/bin/pytest -q source/tests/python/test_docs.py
[[ ${2:-} != wheel ]] || exit 0

for major in 12 13; do
  pip_install "with-cuda$major" "${wheel}[cuda$major]"
  env -u LD_LIBRARY_PATH -u CUDA_HOME -u CUDA_PATH "with-cuda$major/bin/python" - <<END
import tilewise
about = tilewise.info()
assert "site-packages/nvidia" in next(m for m in open("/proc/self/maps") if "nvrtc.so.$major" in m)
print(tilewise.box_sum([[1, 2], [3, 4]], 2, device="cuda") if about.gpus else about.why_no_gpu)
END
done

"$python" -m build --sdist --no-isolation --outdir dist source >/dev/null
pip_install from-sdist dist/*.tar.gz
pip_install from-git "git+file://$checkout"

# Builds examples/cpp in the given folder, with the given CMake options, and runs it.
cpp_examples() {
  cmake -S source/examples/cpp -B "$1" -DCMAKE_BUILD_TYPE=Release "${@:2}" >/dev/null
  cmake --build "$1" >/dev/null
  for example in on_host $(has_gpu && echo on_gpu); do
    "$1/$example" | grep -x '1 12 23 4 45 56 '
  done
  "$1/wavefront_sensor" >/dev/null
}

for shared in OFF ON; do
  say "cmake --install and find_package, with BUILD_SHARED_LIBS=$shared"
  cmake -S source -B source/build-library -DBUILD_SHARED_LIBS=$shared \
    -DCMAKE_DISABLE_FIND_PACKAGE_Matlab=ON >/dev/null
  cmake --build source/build-library >/dev/null
  cmake --install source/build-library --prefix "prefix-$shared" >/dev/null
  cpp_examples "found-$shared" -DCMAKE_PREFIX_PATH="$work/prefix-$shared"
  octave-cli --norc --path "prefix-$shared/share/tilewise/matlab" \
    --eval 'assert(tilewise.dot([1 2], [3 4]) == 11)'
done

say "The public headers include only each other and the standard library"
if grep -rE '#include' prefix-OFF/include | grep -vE '#include (<[a-z_]+>|"tilewise/)'; then exit 1; fi

say "add_subdirectory"
cpp_examples source/build-embedded -DTILEWISE_CHECKOUT="$work/source"

say "A missing dependency names its package"
{ cmake -S source -B without-hwy -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON 2>&1 || true; } | grep libhwy-dev

say "Every install works"
