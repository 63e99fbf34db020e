"""Fails unless every include points down the floors of docs/design.md. `./dev lint` runs it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_FILES = 20
SYSTEM = "src/core/system"
# C's and the systems' headers. The others that end in .h are those of libraries.
SYSTEM_HEADER = re.compile(r"(?!Python|mex)(sys/)?\w+\.h")
API = ["include/tilewise"]
PORTABLE = ["src/core/portable"]
CORE = ["src/core", SYSTEM, *PORTABLE, *API]
CPU = ["src/cpu/simd", "src/cpu/runtime", *CORE]
RUNTIME = ["src/cuda/runtime", *CORE]

# What each floor may include besides itself. The families are what is left of src/ops, src/cpu and
# src/cuda.
BELOW = {
    "python/binding": API,
    "matlab/mex": API,
    "src/ops": ["src/ops/call", "src/cpu/backend.hpp", "src/cuda/backend.hpp", *CORE],
    "src/ops/call": ["src/cpu/backend.hpp", "src/cuda/backend.hpp", *CORE],
    "src/cpu": ["src/cpu/backend.hpp", *CPU],
    "src/cpu/simd": CPU,
    "src/cpu/runtime": ["src/cpu/backend.hpp", *CORE],
    "src/cpu/backend.hpp": CORE,
    "src/cuda": ["src/cuda/backend.hpp", "src/cuda/planning", "src/cuda/device", *RUNTIME],
    "src/cuda/planning": ["src/cuda/backend.hpp", "src/cuda/device", *RUNTIME],
    "src/cuda/backend.hpp": RUNTIME,
    "src/cuda/device": PORTABLE,
    "src/cuda/runtime": CORE,
    "src/core": CORE,
    "src/core/portable": API,
    SYSTEM: [],
    "include/tilewise": [],
}


def floor_of(path):
    return max((f for f in BELOW if path.is_relative_to(ROOT / f)), key=len, default=None)


def is_embedded(path):
    """Whether NVRTC sees the file, as CMakeLists.txt decides."""
    patterns = ["*.cuh", "*parameters.hpp", "portable/*", "portable/*/*", "tilewise/enums.hpp"]
    return any(map(path.match, patterns))


def faults_of(path):
    floor = floor_of(path)
    folders = [path.parent, *(ROOT / f for f in (floor, "src", "include"))]
    for name in re.findall(r'^\s*#\s*include [<"](.*?)[">]', path.read_text(), re.M):
        header = next((f / name for f in folders if (f / name).is_file()), None)
        if header and floor_of(header.resolve()) not in [floor, *BELOW[floor]]:
            yield f"{path.relative_to(ROOT)} includes {name}, which is not below {floor}"
        elif header and is_embedded(path) and not is_embedded(header):
            yield f"{path.relative_to(ROOT)} is for NVRTC, which does not see {name}"
        elif not header and SYSTEM_HEADER.fullmatch(name) and floor != SYSTEM:
            yield f"{path.relative_to(ROOT)} includes {name}, which only {SYSTEM} may"


sources = {p for f in BELOW for p in (ROOT / f).rglob("*") if p.suffix in (".cpp", ".hpp", ".cuh")}
faults = [fault for path in sorted(sources) for fault in faults_of(path)]
faults += [
    f"{folder.relative_to(ROOT)} has over {MOST_FILES} files; split it"
    for folder in sorted({p.parent for p in sources if p.is_relative_to(ROOT / "src")})
    if sum(p.is_file() for p in folder.iterdir()) > MOST_FILES
]
sys.exit("\n".join(faults) or None)
