"""Dask arrays: the library runs on each chunk of the batch, once the result is computed."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from tilewise import _core
from tilewise._types import Array, Size

# For each array that an operation takes, the number of axes after the batch.
_ITEM_AXES = {
    "convolve": (2, 2),
    "correlate": (2, 2),
    "weighted_sum": (3, 1),
    "dot": (2, 2),
    "match": (2, 2),
    "box_sum": (2,),
    "box_mean": (2,),
    "affine_grid": (2,),
    "remap": (2, 3),
    "warp_affine": (2, 2),
    "windows": (2,),
    "locate": (2, 2),
    "track": (2, 2),
    "points": (3,),
    "align": (2, 2),
}


def lazily(operation: str, *arguments: Any) -> Any:
    """Takes the arguments of the function of that name in `_core`, and gives its results."""
    count = len(_ITEM_AXES[operation])
    arrays = [_as_dask(operation, array) for array in arguments[:count]]
    options = arguments[count:]
    if operation not in ("locate", "track", "points", "align") and options[-2] is not None:
        raise TypeError(f"{operation}: out cannot take a lazy result; use dask.array.store")

    # This has the library check the arguments at once. Only the workers need have the device.
    on_host = options if operation == "points" else (*options[:-1], None)
    empty = _empty_result(operation, functools.partial(_on_chunks, operation, on_host), arrays)
    on_chunks = functools.partial(_on_chunks, operation, options)
    if operation == "weighted_sum":
        return _weighted_sum(on_chunks, arrays, empty)
    if operation not in ("locate", "track"):
        return _by_items(operation, on_chunks, arrays, empty)

    # A chunk holds one array, so shift, score and status travel as four numbers.
    found = slice(1, 4) if operation == "track" else slice(3)
    packed = functools.partial(_packed, on_chunks, found)
    records = _by_items(operation, packed, arrays, _records(*empty[found]))
    results = records[..., :2], records[..., 2], records[..., 3].astype(np.uint8)
    return (da.from_array(empty[0]), *results, empty[4]) if operation == "track" else results


def lazy_windows(
    windows: Callable[..., Array], images: Array, size: Size, step: Size | None
) -> Array:
    arrays = [_as_dask("windows", images)]
    on_chunks = functools.partial(windows, size=size, step=step)
    return _by_items("windows", on_chunks, arrays, _empty_result("windows", on_chunks, arrays))


def _batch_indices(operation: str, arrays: list[Array]) -> list[list[str]]:
    return [
        [f"batch{axis}" for axis in range(axes - array.ndim, 0)]
        for array, axes in zip(arrays, _ITEM_AXES[operation], strict=True)
    ]


def _by_items(operation: str, function: Any, arrays: list[Array], empty: Array) -> Array:
    """Pieces of an image are joined first, so there are no seams."""
    batches = _batch_indices(operation, arrays)
    indexed = [
        (
            array.rechunk(dict.fromkeys(range(len(axes), array.ndim), -1)),
            [*axes, *(f"{number}.{axis}" for axis in range(len(axes), array.ndim))],
        )
        for number, (array, axes) in enumerate(zip(arrays, batches, strict=True))
    ]
    item = {f"item{axis}": side for axis, side in enumerate(empty.shape[1:])}
    axes = [*max(batches, key=len), *item]
    meta = meta_from_array(arrays[0], len(axes), empty.dtype)
    inputs = itertools.chain(*indexed)
    return da.blockwise(
        function, axes, *inputs, token=operation, meta=meta, new_axes=item, concatenate=True
    )


def _weighted_sum(function: Any, arrays: list[Array], empty: Array) -> Array:
    """Pixels do not mix, so images may stay in pieces. Dask adds up the chunks of K as a tree."""
    batches = _batch_indices("weighted_sum", arrays)
    inputs = arrays[0], [*batches[0], *"kyx"], arrays[1], [*batches[1], "k"]
    axes = [*max(batches, key=len), *"kyx"]
    meta = meta_from_array(arrays[0], len(axes), empty.dtype)
    partial_sums = functools.partial(_with_k_axis, function)
    return da.blockwise(
        partial_sums, axes, *inputs, token="weighted_sum", meta=meta, adjust_chunks={"k": 1}
    ).sum(-3)


def _as_dask(operation: str, array: Array) -> Array:
    if not isinstance(array, da.Array):
        return da.from_array(array if hasattr(array, "__array_function__") else np.array(array), -1)
    if any(map(math.isnan, array.shape)):
        raise ValueError(f"{operation}: a shape is {array.shape}; call compute_chunk_sizes() first")
    return array


def _empty_result(operation: str, function: Any, arrays: list[Array]) -> Any:
    """The result for an empty batch, which costs no work and shows an item's shape and type."""
    splits = list(zip(arrays, _ITEM_AXES[operation], strict=True))

    def zeros(array: Array, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(np.zeros((), array.dtype), shape)

    with contextlib.suppress(ValueError):
        np.broadcast_shapes(*(array.shape[:-axes] for array, axes in splits))
        if all(array.ndim >= axes for array, axes in splits):
            return function(*(zeros(array, (0, *array.shape[-axes:])) for array, axes in splits))
    # The call is a bad one. With the whole shapes, the library names those in its error.
    return function(*(zeros(array, array.shape) for array in arrays))


def _on_chunks(operation: str, options: tuple[Any, ...], *chunks: Array) -> Any:
    return getattr(_core, operation)(*chunks, *options)


def _with_k_axis(function: Any, *chunks: Array) -> Array:
    return function(*chunks)[..., None, :, :]


def _packed(function: Any, found: slice, *chunks: Array) -> Array:
    return _records(*function(*chunks)[found])


def _records(shift: Array, score: Array, status: Array) -> Array:
    return np.concatenate([shift, score[..., None], status[..., None]], -1)
