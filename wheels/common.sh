# What the wheels of both systems need. All that it downloads stays in build-tools/.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$(realpath build-tools)
sources=$tools/sources

say() { printf '\n== %s\n' "$*" >&2; }

# Makes a folder of build-tools/ from conda-forge's packages, unless it is there.
need_conda() {
  [[ ! -e $tools/$1/.made ]] || return 0
  if ! command -v micromamba >/dev/null; then
    say "This needs micromamba on the PATH, to install from conda-forge: ${*:2}"
    exit 1
  fi
  say "Installing from conda-forge into build-tools/$1: ${*:2}"
  micromamba create -qy --prefix "$tools/$1" --override-channels --channel conda-forge "${@:2}"
  touch "$tools/$1/.made"
}

# Sets `python` to an interpreter of that version, with the dependency groups that follow.
need_python() {
  local group home=python-$1
  need_conda "$home" "python=$1" 'pip>=25.1'
  python=$tools/$home/bin/python
  for group in "${@:2}"; do
    [[ ! $tools/$home/.$group -nt pyproject.toml ]] || continue
    "$python" -m pip install -q --no-compile --root-user-action ignore --group "$group"
    touch "$tools/$home/.$group"
  done
}

# Unpacks the libraries' releases as Debian 13 has them, with an apt state of their own. Sets
# `from_sources` to the CMake options that build those, and ignore what is installed.
need_sources() {
  local state=$tools/apt pair
  local apt=(apt-get -qq -o Dir::State="$state" -o Dir::State::status=/dev/null
    -o Dir::Cache="$state" -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
    -o APT::Sandbox::User="$(id -un)")
  if [[ ! -e $sources/.made ]]; then
    say "Unpacking the sources of fmt, Highway and oneTBB into build-tools/sources"
    mkdir -p "$state/lists/partial" "$sources"/{fmt,hwy,TBB}
    echo "deb-src http://deb.debian.org/debian trixie main" >"$state/sources.list"
    "${apt[@]}" update
    for pair in fmtlib:fmt highway:hwy onetbb:TBB; do
      (cd "$state" && "${apt[@]}" source --download-only --tar-only "${pair%:*}")
      tar -xf "$state/${pair%:*}"_*.orig.tar.* --strip-components 1 -C "$sources/${pair#*:}"
    done
    touch "$sources/.made"
  fi
  from_sources=()
  for pair in fmt:FMT hwy:HWY TBB:TBB; do
    from_sources+=("-DCMAKE_DISABLE_FIND_PACKAGE_${pair%:*}=ON"
      "-DFETCHCONTENT_SOURCE_DIR_${pair#*:}=$sources/${pair%:*}")
  done
}

# Copies into a folder the licences of the libraries whose code every wheel carries.
gather_licences() {
  local nanobind
  mkdir -p "$1"
  cp "$sources"/fmt/LICENSE* "$1/fmt"
  cat "$sources"/hwy/LICENSE* >"$1/hwy"
  cp "$sources"/TBB/LICENSE* "$1/tbb"
  nanobind=$(dirname "$("$python" -m nanobind --include_dir)")
  cp "$(find "$nanobind"-*.dist-info -name LICENSE)" "$1/nanobind"
  sed '\|\*/|q' "$nanobind/ext/robin_map/include/tsl/robin_map.h" >"$1/robin_map"
}

# Builds a wheel into the folder $1, with the licences of $1/bundled. CMake's options follow.
build_wheel() {
  local option settings=('build-dir=build-{wheel_tag}' wheel.py-api=cp312)
  need_sources
  gather_licences "$1/bundled"
  for option in "${from_sources[@]}" "-DTILEWISE_BUNDLED_LICENCES=$1/bundled" "${@:2}"; do
    settings+=("cmake.define.${option#-D}")
  done
  say "Building"
  "$python" -m pip wheel . --no-deps --no-build-isolation --wheel-dir "$1" \
    "${settings[@]/#/--config-settings=}"
}

# Sets `windows` to the folder of a Python for Windows, and `mingw` to one with the compilers. They
# are Zig's, which brings Clang, MinGW-w64 and libc++ in one package of PyPI.
need_windows_tools() {
  need_conda python-windows --platform win-64 python=3.12
  need_python 3.12 build wheel windows
  windows=$tools/python-windows
  zig=$("$python" -c 'import ziglang; print(*ziglang.__path__)')
  mingw=$tools/mingw
  [[ ! -e $mingw ]] || return 0
  mkdir "$mingw"
  # Zig takes minutes to build its libraries, anew for each choice of -O and -s.
  local tool options='--target=x86_64-windows-gnu -O3 -s'
  for tool in ar ranlib rc "cc $options" "c++ $options"; do
    printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$zig/zig" "$tool" >"$mingw/${tool%% *}"
  done
  chmod +x "$mingw"/*
}
