"""What a results file says about the run that made it."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tilewise
from bench.machine import Machine
from bench.threads import set_thread_count, usable_cores
from bench.worker import Worker

LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "cv2": "OpenCV",
    "PIL": "Pillow",
    "torch": "PyTorch",
    "cupy": "CuPy",
}


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], help="default: the GPU if there is one, else the CPU"
    )
    parser.add_argument(
        "--threads", type=int, default=usable_cores(), help="for tilewise and the peers alike"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")


def apply_common_options(options: argparse.Namespace) -> None:
    set_thread_count(options.threads)
    options.device = options.device or ("cuda" if tilewise.info().gpus else "cpu")


def start_results(worker: Worker) -> dict[str, Any]:
    """Names the machine and measures its ceilings. Nothing else can be measured if that fails."""
    description = worker.call(describe, timeout=180)
    if "error" in description:
        needs = (
            "" if worker.device == "cpu" else " (on a GPU, the benchmark needs PyTorch and CuPy)"
        )
        sys.exit(f"cannot measure the ceilings{needs}: {description['error']}")
    return {"device": worker.device, **description}


def save(results: list[dict[str, Any]], path: Path | None) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(results, indent=1) + "\n")


def loaded_versions(_: Machine) -> dict[str, Any]:
    loaded = {name: sys.modules.get(module) for module, name in LIBRARIES.items()}
    return {name: str(module.__version__) for name, module in loaded.items() if module}


def describe(machine: Machine) -> dict[str, Any]:
    name = machine.name()
    if machine.device == "cpu":
        name += f", {tilewise.info().simd_target}"
    return {"machine": name, "ceilings": asdict(machine.ceilings())}
