"""Checks and times one case, with tilewise or with a peer."""

import sys
from functools import cached_property, lru_cache, partial
from typing import Any

import tilewise
from bench.case import Case
from bench.cpu import Cpu
from bench.data import make_arrays
from bench.formulas import Sample, WrongResult
from bench.machine import Array, Ceilings, Machine, Run
from bench.peers import Peer

PEER_ERROR = 1e-3
PEER_NARROW_ERROR = 1e-2
# Peers round positions, to 1/32 pixel at worst, and their cubic kernel has a = -0.75. On white
# noise that changes the result by several percent, and half a pixel's offset by over 50.
PEER_INTERPOLATION_ERROR = 0.15
INTERPOLATING = ("remap", "warp_affine", "warp_perspective", "resize", "locate", "track", "align")
GRADIENT_ERROR = 1e-4
BYTES_TO_KEEP = 2 << 30  # On a GPU, by each process between its tasks.


class Job:
    """A case with its arrays. `run` calls tilewise: on a GPU with `out`, on the CPU without."""

    def __init__(self, machine: Machine, case: Case, is_quick: bool = False) -> None:
        self.machine, self.case, self.is_quick = machine, case, is_quick
        xp, shape = machine.xp, case.result.shape
        self.arrays = arrays = make_arrays(machine, case)
        if case.is_interleaved:
            shape = (*shape[:-3], *shape[-2:], shape[-3])
        self.out = xp.empty(shape, dtype=getattr(xp, case.result.dtype), device=machine.device)
        # The same memory, with the axes of `case.planar`.
        self.result = xp.moveaxis(self.out, -1, -3) if case.is_interleaved else self.out
        if case.planar != case:
            others = zip(arrays[1:], case.operands[1:], strict=True)
            arrays = [xp.moveaxis(arrays[0], -3, -1), *(a.reshape(o.shape) for a, o in others)]
        elif case.is_interleaved:  # Only a tensor's result has its format.
            *arrays, self.out = _tensors(*arrays, self.result)
        self.call = partial(getattr(tilewise, case.operation), *arrays, **case.options)
        if case.finds_shifts:
            self.call = partial(_shifts_of, self.call)
        takes_out = machine.device != "cpu" and not case.finds_shifts
        self.run: Run = partial(self.call, out=self.out) if takes_out else self.call

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.machine, self.case, self.arrays, self.is_quick)

    def check(self) -> None:
        """Raises WrongResult unless tilewise writes every output, and the sampled ones rightly."""
        # No case has the last among its results. A narrow type has no such value to spare.
        marks = (0, 1) if self.case.is_narrow else (-(2**30),)
        is_unwritten: Any = True
        for mark in marks:
            self.result[...] = mark
            self.call(out=self.out)
            is_unwritten = (self.result == mark) & is_unwritten
        self.sample.check(self.result)
        if is_unwritten.any():
            raise WrongResult("some outputs were not written")

    def checked_peer(self, peer: Peer) -> tuple[Run, float] | None:
        """Its call and relative error, if it has a way to do this case."""
        run = peer.prepare(self.case.planar, self.arrays)
        return run and (run, check_peer(self, run()))


class TrainingJob(Job):
    """`run` makes the call on tensors, and takes a dense gradient of its result back through it."""

    def __init__(self, machine: Machine, case: Case, is_quick: bool = False) -> None:
        super().__init__(machine, case, is_quick)
        upstream = machine.random(self.out.nbytes // self.out.itemsize, case.result.dtype, 2)
        *arrays, self._upstream = _tensors(*self.arrays, upstream.reshape(self.out.shape))
        self.leaves = [each.detach().requires_grad_() for each in arrays]
        self._forward = partial(getattr(tilewise, case.operation), *self.leaves, **case.options)
        self.run = partial(_gradients, self._forward, self.leaves, self._upstream)

    def check(self) -> None:
        super().check()
        if not (error := self._gradient_error(self._forward)) <= GRADIENT_ERROR:
            raise WrongResult(f"a gradient is off by {error:.2%}")

    def checked_peer(self, peer: Peer) -> tuple[Run, float] | None:
        if not (forward := peer.prepare(self.case, self.leaves)):
            return None
        error = max(check_peer(self, forward().detach()), self._gradient_error(forward))
        return partial(_gradients, forward, self.leaves, self._upstream), _passed(self.case, error)

    def _gradient_error(self, forward: Run) -> float:
        """Of every element of each gradient, where only the sampled outputs count."""
        from bench.gpu import Gpu

        wide = [each.detach().double().requires_grad_() for each in self.leaves]
        sample = Sample(Gpu(self.machine.device), self.case, wide, self.is_quick)
        upstream, total = sample.weighed(self._upstream)
        found = _gradients(forward, self.leaves, upstream)
        pairs = zip(found, _gradients(lambda: total, wide, None), strict=True)
        return max(float(((a - b).norm() / b.norm()).nan_to_num(1)) for a, b in pairs)


def _tensors(*arrays: Array) -> list[Array]:
    import torch

    return list(map(torch.as_tensor, arrays))


def _gradients(forward: Run, leaves: list[Array], upstream: Array) -> Array:
    return sys.modules["torch"].autograd.grad(forward(), leaves, upstream)


def _shifts_of(call: Run, out: Array = None) -> Array:
    found = call()
    shifts = found.shift if hasattr(found, "shift") else found[..., 2]
    if out is not None:
        out[...] = shifts
    return shifts


def make_job(machine: Machine, case: Case, is_quick: bool = False) -> Job:
    return (TrainingJob if case.with_gradients else Job)(machine, case, is_quick)


# A row's peers follow one another, and share its arrays.
latest_job = lru_cache(maxsize=1)(make_job)


def measure_tilewise(machine: Machine, case: Case, is_quick: bool = False) -> dict[str, Any]:
    job = latest_job(machine, case, is_quick)
    job.check()
    return {"seconds": machine.time(job.run, is_quick)}


def measure_cpu_floor(cpu: Cpu, case: Case, ceilings: Ceilings) -> dict[str, Any]:
    return {"floor_seconds": cpu.floor(case, ceilings)}


def check_peer(job: Job, result: Array) -> float:
    """Gives the relative error of a peer's result, or raises WrongResult if that is large."""
    return _passed(job.case, job.sample.relative_error(result))


def _passed(case: Case, error: float) -> float:
    most = PEER_NARROW_ERROR if case.is_narrow else PEER_ERROR
    if not error <= (PEER_INTERPOLATION_ERROR if case.family in INTERPOLATING else most):
        raise WrongResult(f"the peer's result is off by {error:.1%}")
    return error


def measure_peer(machine: Machine, case: Case, peer: Peer, is_quick: bool) -> dict[str, Any]:
    """Gives nothing if the peer has no way to do this case."""
    if not (found := latest_job(machine, case, is_quick).checked_peer(peer)):
        return {}
    return {"seconds": machine.time(found[0], is_quick), "relative_error": found[1]}


def rehearse(machine: Machine, case: Case, peer: Peer | None) -> dict[str, Any]:
    """A first call on a GPU and its check, which compile and load all that a measurement needs."""
    job = make_job(machine, case, is_quick=True)
    # cuDNN's search is disturbed by the other processes. With this flag set, it is not remembered
    # for the measurement, which searches again on a quiet card.
    machine.xp.backends.cudnn.deterministic = True
    try:
        if peer:
            return {"declines": not job.checked_peer(peer)}
        job.check()
        return {}
    finally:
        machine.xp.backends.cudnn.deterministic = False


def release_gpu_memory(machine: Machine) -> dict[str, Any]:
    """Many worker processes share the card, and each one's pools would keep gigabytes."""
    latest_job.cache_clear()
    if machine.xp.cuda.memory_reserved() > BYTES_TO_KEEP:
        machine.xp.cuda.empty_cache()
    cupy = sys.modules.get("cupy")
    if cupy and cupy.get_default_memory_pool().total_bytes() > BYTES_TO_KEEP / 2:
        cupy.fft.config.get_plan_cache().clear()  # This takes 0.1 s or more.
        cupy.get_default_memory_pool().free_all_blocks()
    return {}
