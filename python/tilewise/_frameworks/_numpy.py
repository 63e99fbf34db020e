"""NumPy arrays that the extension cannot read as they are, and all that NumPy turns into arrays."""

import numbers
import sys
from collections import deque
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tilewise._frameworks import framework_of
from tilewise._frameworks._shared import (
    is_instance,
    masked,
    not_real,
    not_writable_in_place,
    window_layout,
    without_repeats,
)
from tilewise._types import Array

_PLAIN = frozenset({*np.sctypeDict.values(), bool, int, float, np.ndarray})
_NESTED = (list, tuple, deque)
_MOST_AXES = 64
_VIA_NUMPY = "np.asanyarray(x).astype(float).filled(np.nan)"


def refuse_loss(value: Array, depth: int = 0) -> None:
    if not isinstance(value, _NESTED):
        if remedy := _mask_as_nan(value):
            raise masked(remedy)
    elif depth < _MOST_AXES and not _PLAIN.issuperset(map(type, value)):
        for item in value:
            if isinstance(item, _NESTED):
                refuse_loss(item, depth + 1)
            else:
                framework_of(item).refuse_loss(item)


def _mask_as_nan(value: Array) -> str | None:
    """If it has a mask, the expression that puts NaN in the place of what is masked."""
    if is_instance(value, "dask.array.Array"):
        return _mask_as_nan(value._meta) and "dask.array.ma.filled(x.astype(float), np.nan)"
    # To pandas and xarray, `mask` is a method or a coordinate. To netCDF4 it is a flag.
    mask = getattr(value, "mask", None)
    if mask is not True and not isinstance(mask, np.ndarray | np.bool_):
        return None
    if hasattr(value, "filled"):
        return "x.astype(float).filled(np.nan)"
    if hasattr(value, "__array__"):
        return _VIA_NUMPY
    return "np.where(x.mask, np.nan, x.data)"


def describe(value: Array, writable: bool) -> NDArray[Any]:
    refuse_loss(value)
    if writable and not isinstance(value, np.ndarray):
        raise TypeError(f"must be an array to write into, not a {type(value).__name__}")
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"is a {type(value).__name__} on the GPU; wrap it with cupy.asarray")
    try:
        array: NDArray[Any] = np.asanyarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"cannot be read as one rectangular array: {error}") from error
    if type(array) is not np.ndarray:
        if _mask_as_nan(array):
            raise masked(_VIA_NUMPY)
        array = np.asarray(array)

    dtype = array.dtype
    if writable and not array.flags.writeable:
        raise ValueError("is read-only; pass an array that may be written")
    if dtype.kind in "biuf" and dtype.char in "?bhilqBHILQefd":
        if dtype.isnative and array.flags.aligned:
            return array
        readable = dtype.newbyteorder("=")
    else:
        readable = _exotic_as(array)
    if writable:
        raise not_writable_in_place()
    return np.broadcast_to(_converted(without_repeats(array, array.strides), readable), array.shape)


def _converted(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Windows that overlap are converted as the frame under them, which may be far smaller."""
    steps = [stride // array.itemsize for stride in array.strides]
    span = 1 + sum(
        abs(step) * (extent - 1) for step, extent in zip(steps, array.shape, strict=True)
    )
    is_ragged = any(stride % array.itemsize for stride in array.strides)
    if span >= array.size or array.size == 0 or is_ragged or array.dtype.hasobject:
        return array.astype(dtype)
    flip = tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)
    frame = as_strided(array[flip], (span,), (array.itemsize,)).astype(dtype)
    return as_strided(frame, array.shape, [abs(step) * dtype.itemsize for step in steps])[flip]


def windows(images: NDArray[Any], shape: tuple[int, ...], step: tuple[int, ...]) -> NDArray[Any]:
    # A write to overlapping windows would land in several of them.
    apart = step[0] >= shape[2] and step[1] >= shape[3]
    sides, strides = window_layout(images, shape, step)
    return np.lib.stride_tricks.as_strided(images, sides, strides, writeable=apart)


def _exotic_as(array: NDArray[Any]) -> np.dtype[Any]:
    """The type for long doubles, Python's own numbers, and the small types of ml_dtypes."""
    if array.dtype.kind == "O":
        for item in array.flat:
            if not isinstance(item, numbers.Number) or isinstance(item, complex):
                raise not_real(type(item).__name__)
            if isinstance(item, int) and abs(item) > sys.float_info.max:
                raise ValueError("holds an integer that is too large for float64; scale it down")
        return np.dtype(np.float64)
    for dtype in (np.float32, np.float64):
        if np.can_cast(array.dtype, dtype):
            return np.dtype(dtype)
    if array.dtype.kind == "f":
        return np.dtype(np.float64)
    raise not_real(array.dtype.name)
