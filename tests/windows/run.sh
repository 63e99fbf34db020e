#!/usr/bin/env bash
# Tests the wheel for Windows under Wine. Arguments go to pytest, in the place of the whole suite.
# Start it with `./dev windows`.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../../wheels/common.sh"

need_windows_tools
need_sources
nvidia=$tools/nvidia-windows
installed=$tools/tilewise-windows

# Into the folder $1. Unlike pip, uv can take the requirements of another system.
pip_install() {
  "$python" -m uv pip install -q --python "$python" --python-platform windows --only-binary :all: \
    --target "$@"
}

if [[ ! $windows/.test -nt pyproject.toml ]]; then
  say "Installing the tests' packages for Windows"
  pip_install "$windows/Lib/site-packages" --group test
  pip_install "$nvidia" nvidia-cuda-nvrtc-cu12 --group nvrtc
  # These crash under Wine 8. Python does without the first, and the tests of the others skip.
  rm -f "$windows/DLLs/_wmi.pyd"
  "$python" -m uv pip uninstall -q --python "$python" --target "$windows/Lib/site-packages" jax torch
  touch "$windows/.test"
fi
pip_install "$installed" --no-deps --reinstall "$tools"/bare-windows/*.whl

say "Compiling the MEX file's sources, and the stand-in driver"
compile=("$mingw/c++" -std=c++20 -Iinclude)
for source in matlab/mex/{arrays,call,functions,gateway,layout}.cpp; do
  "${compile[@]}" -isystem "$(mkoctfile -p OCTINCLUDEDIR)" -isystem "$sources/fmt/include" \
    -c "$source" -o "$tools/mex.obj"
done
"${compile[@]}" -Isrc -Itests -shared tests/windows/stand_in_driver.cpp -o "$nvidia/nvcuda.dll"

# NumPy needs functions that Wine's own C library lacks, and conda-forge's Python has Microsoft's.
# After a crash, Wine's debugger would wait for ever.
export WINEPREFIX=$tools/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winedbg.exe='
export PYTHONPATH="Z:$installed;Z:$PWD/tests/python" TILEWISE_TEST_NVIDIA=Z:$nvidia
export WINEPATH=Z:$windows/Library/bin PYTHONUTF8=1
[[ -e $WINEPREFIX ]] || wine winecfg -v win10
(($#)) || set -- -q -n "$(nproc)" tests/windows tests/python
# These need POSIX or /proc, and test_windows.py has what takes their place. The formula of `resize`
# needs a long double, which NumPy lacks on Windows.
linux_only=(
  test_bench.py
  test_cpu_cuts.py::test_a_box_reads_nothing_beyond_its_image
  test_cpu_memory.py
  test_dask.py::test_a_cluster_that_loses_a_worker
  test_interrupts.py
  test_known_faults.py::test_a_forked_child_does_not_hang
  test_limits.py::test_the_limits_hold_silently_under_a_cap_on_memory_and_time
  test_motion.py::test_align_on_a_strip_needs_a_few_times_its_memory
  test_process.py::test_a_thread_that_cannot_start_is_an_error
  test_process.py::test_importing_loads_no_framework_and_no_cuda
  'test_properties.py::test_random_calls[cpu-resize]'
  test_resize.py::test_long_sums_do_not_drift
)
say "The Python suite under Wine"
# Python cannot use the standard streams that Wine makes of files or terminals, but it can pipes.
: | wine "$windows/python.exe" -m pytest "${linux_only[@]/#/--deselect=tests/python/}" "$@" 2>&1 | cat
