"""The only calls that concern the whole process."""

import sys
from dataclasses import dataclass

from tilewise import _core


@dataclass(frozen=True)
class Gpu:
    """A GPU that can run kernels."""

    name: str
    compute_capability: int
    """90 stands for 9.0."""
    memory_bytes: int
    index: int
    """The N of the device "cuda:N". Cards that cannot be used count too."""


@dataclass(frozen=True)
class Info:
    """This build and this machine."""

    version: str
    simd_target: str
    """The instruction set in use, such as "AVX2"."""
    simd_targets: tuple[str, ...]
    """Those that the environment variable TILEWISE_SIMD may name here, best first."""
    threads: int
    gpus: tuple[Gpu, ...]
    """The usable ones, in the order of their indices."""
    why_no_gpu: str
    """What is missing, when `gpus` is empty."""


def info() -> Info:
    """Describe this build and this machine. This starts the CUDA driver if there is one.

    >>> info().simd_target in info().simd_targets
    True
    """
    version, target, targets, threads, gpus, why_no_gpu = _core.info()
    return Info(version, target, targets, threads, tuple(Gpu(*g) for g in gpus), why_no_gpu)


def set_num_threads(n: int) -> None:
    """Limit the threads of later calls on the CPU. Results do not depend on it.

    The default is every core that the process may use.

    >>> before = info().threads
    >>> set_num_threads(1)
    >>> info().threads
    1
    >>> set_num_threads(before)
    """
    _core.set_num_threads(n)


def current_gpu() -> int:
    """The card that PyTorch or CuPy has been set to, or else their default of 0."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and torch.cuda.current_device():
        return int(torch.cuda.current_device())
    return int(cupy.cuda.runtime.getDevice()) if cupy else 0
