"""What the frameworks' modules have in common."""

import sys
from typing import TypeAlias

from tilewise._types import Array, DType

Description: TypeAlias = tuple[Array, int, str, int, tuple[int, ...], tuple[int, ...]]
"""The array that owns the memory, its first element's address, its type's name, its GPU or HOST,
its shape, and its strides in elements."""

HOST = -1

# The types that the library reads in place.
READABLE = frozenset(
    {"bool", "float16", "bfloat16", "float32", "float64"}
    | {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
)


class NeedsOperator(RuntimeError):
    """Ends a plain call before it has done anything, for its framework's operator to take over."""

    def __init__(self, framework: str) -> None:
        super().__init__(f"this call of tilewise must go through {framework}")
        self.framework = framework


def is_instance(value: object, path: str) -> bool:
    """For a class named like "dask.array.Array", without importing its module."""
    module, _, name = path.rpartition(".")
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def masked(remedy: str) -> TypeError:
    return TypeError(f"has a mask that would be lost; for such a masked array x, pass {remedy}")


def lost(without: str) -> str:
    return (
        "has a gradient, a tangent or a trace that would be lost here. Only an input that is one "
        f"array keeps those, so stack a list; or pass {without}"
    )


def not_real(dtype: DType) -> TypeError:
    if "complex" in str(dtype):
        return TypeError(f"is complex ({dtype}); pass the real and imaginary parts one at a time")
    return TypeError(f"has the type {dtype}; pass an array of real numbers")


def not_writable_in_place() -> ValueError:
    return ValueError("must be a plain aligned array of the result's type, in native byte order")


def without_repeats(array: Array, strides: tuple[int, ...]) -> Array:
    """One item of each broadcast axis, so that a conversion copies nothing twice."""
    return array[(*(slice(1) if stride == 0 else slice(None) for stride in strides), ...)]


def window_layout(
    images: Array, shape: tuple[int, ...], step: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and the strides in bytes of a view of windows."""
    *batch, row, column = images.strides
    return (*images.shape[:-2], *shape), (*batch, step[0] * row, step[1] * column, row, column)
