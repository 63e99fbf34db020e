"""Checks and times one case, with tilewise or with a peer."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property, lru_cache, partial
from typing import Any

import tilewise
from bench.case import Case
from bench.cpu import Cpu
from bench.data import make_arrays
from bench.formulas import Sample, WrongResult
from bench.machine import Array, Ceilings, Machine, Run
from bench.peers import Peer
from bench.threads import usable_cores

UNWRITTEN = -(2**30)  # No case has this among its results, and every result type holds it.
PEER_ERROR = 1e-3
# Peers round positions, to 1/32 pixel at worst, and their cubic kernel has a = -0.75. On white
# noise that changes the result by several percent, and half a pixel's offset by over 50.
PEER_INTERPOLATION_ERROR = 0.15


class Job:
    """A case with its arrays. `run` calls tilewise: on a GPU with `out`, on the CPU without."""

    def __init__(self, machine: Machine, case: Case, is_quick: bool = False) -> None:
        self.machine, self.case, self.is_quick = machine, case, is_quick
        self.arrays = make_arrays(machine, case)
        dtype = getattr(machine.xp, case.result.dtype)
        self.out = machine.xp.empty(case.result.shape, dtype=dtype, device=machine.device)
        self.call = partial(getattr(tilewise, case.operation), *self.arrays, **case.options)
        if case.finds_shifts:
            self.call = partial(_shifts_of, self.call)
        takes_out = machine.device != "cpu" and not case.finds_shifts
        self.run: Run = partial(self.call, out=self.out) if takes_out else self.call

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.machine, self.case, self.arrays, self.is_quick)

    def check(self) -> None:
        """Raises WrongResult unless tilewise writes every output, and the sampled ones rightly."""
        self.out[...] = UNWRITTEN
        self.call(out=self.out)
        self.sample.check(self.out)
        if (self.out == UNWRITTEN).any():
            raise WrongResult("some outputs were not written")


def _shifts_of(call: Run, out: Array = None) -> Array:
    shifts = call().shift
    if out is not None:
        out[...] = shifts
    return shifts


# A row's peers follow one another, and share its arrays.
latest_job = lru_cache(maxsize=1)(Job)


def measure_tilewise(machine: Machine, case: Case, is_quick: bool = False) -> dict[str, Any]:
    job = latest_job(machine, case, is_quick)
    job.check()
    return {"seconds": machine.time(job.run, is_quick)}


def measure_cpu_floor(cpu: Cpu, case: Case, ceilings: Ceilings) -> dict[str, Any]:
    return {"floor_seconds": cpu.floor(case, ceilings)}


def check_peer(job: Job, result: Array) -> float:
    """Gives the relative error of a peer's result, or raises WrongResult if that is large."""
    error = job.sample.relative_error(result)
    interpolates = job.case.family in ("remap", "warp_affine", "locate", "track")
    if not error <= (PEER_INTERPOLATION_ERROR if interpolates else PEER_ERROR):
        raise WrongResult(f"the peer's result is off by {error:.1%}")
    return error


def measure_peer(machine: Machine, case: Case, peer: Peer, is_quick: bool) -> dict[str, Any]:
    """Gives nothing if the peer has no way to do this case."""
    job = latest_job(machine, case, is_quick)
    run = peer.prepare(case, job.arrays)
    if run is None:
        return {}
    error = check_peer(job, run())
    return {"seconds": machine.time(run, is_quick), "relative_error": error}


def compile_peer(machine: Machine, case: Case, peer: Peer) -> dict[str, Any]:
    """Also checks the result, which loads the check's kernels while nothing is being timed."""
    job = Job(machine, case, is_quick=True)
    if run := peer.prepare(case, job.arrays):
        check_peer(job, run())
    return {}


def compile_kernels(machine: Machine, cases: list[Case], deadline: float) -> dict[str, Any]:
    """Makes the first calls side by side. A case that fails here fails again when measured."""

    def first_call(case: Case) -> None:
        if time.monotonic() < deadline:
            Job(machine, case).run()

    with ThreadPoolExecutor(min(12, usable_cores())) as pool:
        wait([pool.submit(first_call, case) for case in cases])
    machine.synchronize()
    return {}


def release_gpu_memory(machine: Machine) -> dict[str, Any]:
    """Several worker processes share the card, and each one's pools would keep gigabytes."""
    latest_job.cache_clear()
    machine.xp.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        cupy.fft.config.get_plan_cache().clear()
        cupy.get_default_memory_pool().free_all_blocks()
    return {}
