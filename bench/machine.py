"""What the benchmark needs of a device: its arrays, its timer and its ceilings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from bench.case import Case, Shape

Array = Any  # NumPy's on the CPU, PyTorch's on the GPU.
Run = Callable[[], Any]


@dataclass(frozen=True)
class Ceilings:
    bytes_per_second: float  # Of a copy, counting both the read and the write.
    float32_flops: float
    float64_flops: float
    empty_kernel_seconds: float | None = None

    def arithmetic(self, case: Case) -> float:
        """The seconds of the case's multiply-adds."""
        flops = self.float64_flops if case.result.dtype == "float64" else self.float32_flops
        return 2 * case.multiply_adds / flops

    def floor(self, case: Case) -> float:
        """The seconds of the case's memory traffic or of its arithmetic, whichever is more."""
        return max(case.bytes_moved / self.bytes_per_second, self.arithmetic(case))


class Machine(Protocol):
    device: str
    xp: Any  # The module that makes this machine's arrays.

    def random(self, count: int, dtype: str, seed: int) -> Array:
        """Floats in [-1, 1), or integers from 0 up to `integer_limit`."""

    def strided(self, flat: Array, shape: Shape, strides: Shape) -> Array:
        """A view of `flat`, with strides in elements."""

    def gather(self, array: Array, index: tuple[Array, ...]) -> Array:
        """`array[index]` in float64."""

    def synchronize(self) -> None: ...

    def time(self, run: Run, is_quick: bool = False) -> float:
        """The median seconds of a call that has run before; if quick, over fewer runs."""

    def ceilings(self) -> Ceilings: ...

    def name(self) -> str: ...


def integer_limit(dtype: str) -> int:
    """Integer images hold what an 8-bit or a 12-bit camera gives."""
    return 256 if dtype == "uint8" else 4096
