"""Fails unless every include points down the floors of docs/design.md. `./dev lint` runs it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
API = ["include/tilewise"]
CORE = ["src/core", "src/core/portable", *API]
RUNTIME = ["src/cuda/runtime", *CORE]

# What each floor may include besides itself.
BELOW = {
    "python/binding": API,
    "matlab/mex": API,
    "cli": API,
    "src/ops": ["src/cpu", "src/cuda", *CORE],
    "src/cpu": CORE,
    "src/cuda": ["src/cuda/kernels", *RUNTIME],
    "src/cuda/kernels": ["src/core/portable"],
    "src/cuda/runtime": CORE,
    "src/core": CORE,
    "src/core/portable": [],
    "include/tilewise": [],
}


def floor_of(path):
    return max((f for f in BELOW if path.is_relative_to(ROOT / f)), key=len, default=None)


def faults_of(path):
    floor = floor_of(path)
    # Kernels name the portable headers without their folder.
    folders = [path.parent, *(ROOT / f for f in (floor, "src", "include", "src/core/portable"))]
    for name in re.findall(r'^\s*#\s*include [<"](.*?)[">]', path.read_text(), re.M):
        header = next((f / name for f in folders if (f / name).is_file()), None)
        if header and floor_of(header.resolve()) not in [floor, *BELOW[floor]]:
            yield f"{path.relative_to(ROOT)} includes {name}, which is not below {floor}"


sources = {p for f in BELOW for p in (ROOT / f).rglob("*") if p.suffix in (".cpp", ".hpp", ".cuh")}
sys.exit("\n".join(fault for path in sorted(sources) for fault in faults_of(path)) or None)
