"""Times each operation through each of Python's arrays and the command, beside the fastest peer.

Unlike the other suites, it times whole calls, with the host's part and the wait for the result.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tilewise
from bench.case import Case
from bench.cpu import Cpu
from bench.data import make_arrays
from bench.formulas import WrongResult
from bench.machine import Array, Machine, Run
from bench.measure import make_job
from bench.peers import peers_of
from bench.results import add_common_options, apply_common_options, save, start_results
from bench.summary import duration
from bench.worker import Worker

# An image is {h} x {w}, and {n} small ones have as many pixels.
SIZES = {"small": {"h": 90, "w": 120, "n": 27}, "large": {"h": 1500, "w": 2000, "n": 7500}}
CALLS = [
    "convolve(float32[{n},1,20,20], float32[4,2,2])",
    "correlate(float32[{h},{w}], float32[21,21], mode='same')",
    "gaussian(float32[{h},{w}], sigma=3)",
    "box_sum(int32[{h},{w}], size=7)",
    "box_mean(uint8[{h},{w},3], size=5, mode='same', channel_axis=-1, dtype='uint8')",
    "weighted_sum(float32[{n},20,20], float32[{n}])",
    "dot(float32[{n},20,20], float32[20,20])",
    "match(float32[{h},{w}], float32[24,24])",
    "affine_grid(turns(float32[2,3], {h}, {w}), shape=({h}, {w}))",
    "remap(float32[{h},{w}], flow(float32[{h},{w},2]))",
    "warp_affine(float32[{h},{w}], turns(float32[2,3], {h}, {w}))",
    "warp_perspective(float32[{h},{w}], tilts(float32[3,3], {h}, {w}))",
    "resize(float32[{h},{w}], shape=({w}, {h}))",
    "locate(waves(float32[{n},20,20], 1.3, -0.8), waves(float32[14,14], 0, 0))",
    "track(scene(float32[{h},{w}], 4.2, -3.1), scene(float32[{h},{w}], 0, 0))",
    "align(scene(float32[2,{h},{w}], 7.3, -5.6), scene(float32[{h},{w}], 0, 0))",
    "stack(float32[4,{h},{w}], turns(float32[4,2,3], {h}, {w}))",
]


def _call(case: Case, *arrays: Array, **more: Any) -> Array:
    found = getattr(tilewise, case.operation)(*arrays, **case.options, **more)
    return getattr(found, "shift", found)


# Each way in gives a call that ends when its result is there, and a copier of that to the host.
Prepared = tuple[Run, Callable[[Array], Array]]


def _numpy(machine: Machine, case: Case, arrays: list[Array], _folder: Path) -> Prepared:
    more = {} if machine.device == "cpu" else {"device": machine.device}
    return partial(_call, case, *arrays, **more), np.asarray


def _torch(machine: Machine, case: Case, arrays: list[Array], _folder: Path) -> Prepared:
    import torch

    tensors = [torch.as_tensor(each, device=machine.device) for each in arrays]
    return _awaited(machine, partial(_call, case, *tensors)), lambda found: found.cpu().numpy()


def _cupy(machine: Machine, case: Case, arrays: list[Array], _folder: Path) -> Prepared:
    import cupy

    return _awaited(machine, partial(_call, case, *map(cupy.asarray, arrays))), cupy.asnumpy


def _jax(
    machine: Machine, case: Case, arrays: list[Array], _folder: Path, is_compiled: bool = False
) -> Prepared:
    import jax

    given = jax.device_put(arrays, jax.devices(machine.device)[0])
    call = jax.jit(partial(_call, case)) if is_compiled else partial(_call, case)
    return lambda: call(*given).block_until_ready(), np.asarray


def _command(_machine: Machine, case: Case, arrays: list[Array], folder: Path) -> Prepared:
    result = folder / "result.npy"
    words = [sys.executable, "-m", "tilewise", case.operation.replace("_", "-"), f"-o={result}"]
    for index, array in enumerate(arrays):
        words.append(str(folder / f"{index}.npy"))
        np.save(words[-1], array)
    for name, value in case.options.items():
        words.append(f"--{name.replace('_', '-')}={re.sub(r'[() ]', '', str(value))}")
    run = partial(subprocess.run, words, check=True, capture_output=True)
    return run, lambda _: np.load(result)


def _awaited(machine: Machine, run: Run) -> Run:
    def whole() -> Array:
        found = run()
        machine.synchronize()
        return found

    return whole


_FRAMEWORKS = {"PyTorch": _torch, "JAX": _jax, "`jax.jit`": partial(_jax, is_compiled=True)}
FRONTS: dict[str, dict[str, Callable[..., Prepared]]] = {
    "cpu": {"NumPy": _numpy, **_FRAMEWORKS, "The command": _command},
    "cuda": {"CuPy": _cupy, **_FRAMEWORKS, "NumPy, by `device`": _numpy},
}


def time_fronts(machine: Machine, case: Case) -> dict[str, Any]:
    host = Cpu()
    arrays = make_arrays(host, case)
    if case.planar != case:
        arrays[0] = np.moveaxis(arrays[0], -3, -1)
    expected = _call(case, *arrays)
    tolerance = 1 if case.is_narrow else 1e-3 * np.nanmax(np.abs(expected))
    cells = []
    with tempfile.TemporaryDirectory() as folder:
        for name, prepare in FRONTS[machine.device].items():
            run, fetch = prepare(machine, case, arrays, Path(folder))
            found = fetch(run()).astype(float)
            if not np.allclose(found, expected, 0, tolerance, equal_nan=True):
                raise WrongResult(f"{name} differs from NumPy on the CPU")
            cells.append(duration(host.time(run)))
    return {"cells": cells}


def time_peers(machine: Machine, case: Case) -> dict[str, Any]:
    times = {}
    for peer in peers_of(case, machine.device):
        if not peer.is_compiled and (checked := make_job(machine, case, True).checked_peer(peer)):
            times[peer.name] = Cpu().time(_awaited(machine, checked[0]), is_quick=True)
    fastest = min(times, key=times.__getitem__, default=None)
    return {"cells": [f"{duration(times[fastest])}, {fastest}" if fastest else "-"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fronts", description=__doc__)
    parser.add_argument("names", nargs="*", help="operations; default: all of them")
    add_common_options(parser)
    options = parser.parse_args()
    apply_common_options(options)
    # `box_sum` gives int64, and the frameworks share the card.
    for_jax = {"JAX_ENABLE_X64": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with Worker(options.device, for_jax) as worker:
        table = [["Operation", "Size", *FRONTS[options.device], "Fastest peer"]]
        results = start_results(worker) | {"kind": "fronts", "table": table}
        print(results["machine"], " | ".join(table[0]), sep="\n")
        for text in CALLS:
            for size, sides in SIZES.items():
                case = Case.parse(text.format(**sides))
                if options.names and case.operation not in options.names:
                    continue
                table.append([f"`{case.operation}`", size])
                for task in time_fronts, time_peers:
                    answer = worker.call(task, case)
                    table[-1] += answer.get("cells", [answer.get("error")])
                print(" | ".join(table[-1]), flush=True)
                save([results], options.json)


if __name__ == "__main__":
    main()
