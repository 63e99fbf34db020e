"""CuPy arrays, read by their own attributes: CuPy's DLPack export garbles negative strides."""

import math

import cupy
import numpy as np

from tilewise._frameworks import dtype_name
from tilewise._frameworks._shared import (
    READABLE,
    Description,
    not_real,
    not_writable_in_place,
    window_layout,
    without_repeats,
)


def refuse_loss(array: cupy.ndarray) -> None:
    """CuPy's arrays carry nothing but their values."""


def describe(array: cupy.ndarray, writable: bool) -> Description:
    dtype, address, strides = array.dtype, array.data.ptr, array.strides
    name, size = dtype_name(dtype), dtype.itemsize
    if name not in READABLE or math.gcd(size, address, *strides) != size:
        if dtype.name not in READABLE:
            raise not_real(dtype.name)
        if writable:
            raise not_writable_in_place()
        return describe(_converted(array), writable)
    return array, address, name, array.device.id, array.shape, tuple([s // size for s in strides])


def _converted(array: cupy.ndarray) -> cupy.ndarray:
    """Copy byte by byte: CuPy's own kernels assume alignment and native byte order."""
    once = without_repeats(array, array.strides)
    with array.device:
        shape, strides = (*once.shape, once.dtype.itemsize), (*once.strides, 1)
        raw = cupy.ndarray(shape, np.uint8, once.data, strides)
        raw = (raw if once.dtype.isnative else raw[..., ::-1]).copy()
        native = cupy.ndarray(once.shape, once.dtype.newbyteorder("="), raw.data)
        return cupy.broadcast_to(native, array.shape)


def empty(like: cupy.ndarray, shape: tuple[int, ...], dtype: str) -> tuple[cupy.ndarray, int]:
    with like.device:
        array = cupy.ndarray(shape, dtype)
    return array, array.data.ptr


def current_stream(gpu: int) -> int:
    stream: int = cupy.cuda.get_current_stream(gpu).ptr
    return stream


def windows(images: cupy.ndarray, shape: tuple[int, ...], step: tuple[int, ...]) -> cupy.ndarray:
    sides, strides = window_layout(images, shape, step)
    return cupy.ndarray(sides, images.dtype, images.data, strides)
