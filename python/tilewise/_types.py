"""Names for the types in the public signatures."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, SupportsIndex, TypeAlias

Array: TypeAlias = Any
"""A NumPy, PyTorch, CuPy, JAX or Dask array. Arguments may also be nested lists."""

DType: TypeAlias = Any
"""An element type, by its name or as NumPy or PyTorch spell it."""

Device: TypeAlias = Any
"""A name such as "cpu", "cuda" or "cuda:1", or a torch.device."""

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""(rows, columns), or one number for a square."""

PerAxis: TypeAlias = float | Sequence[float]
"""(rows, columns), or one number for both."""

ChannelAxis: TypeAlias = SupportsIndex | EllipsisType | None
"""The axis of the colours, or None. Left out, it is None, unless the colours seem to come last."""

Mode: TypeAlias = Literal["full", "same", "valid"]
Boundary: TypeAlias = Literal["constant", "nearest", "reflect", "mirror", "wrap"]
Metric: TypeAlias = Literal["product", "ssd", "zssd", "sad", "zncc"]
Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
Sampling: TypeAlias = Literal["nearest", "linear", "cubic", "spline"]
Resizing: TypeAlias = Literal["nearest", "linear", "cubic", "area"]
Refine: TypeAlias = Literal["none", "quadratic", "gradient"]
Model: TypeAlias = Literal["translation", "rigid", "affine"]
