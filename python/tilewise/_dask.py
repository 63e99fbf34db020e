"""Dask arrays: the library runs on each chunk of the batch, once the result is computed."""

import functools
import itertools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from tilewise import _core
from tilewise._types import Array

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
}


def lazily(operation: str, *arguments: Any) -> Array:
    """Takes the arguments of the function of that name in `_core`."""
    item_axes = _ITEM_AXES[operation]
    arrays = [_as_dask(operation, array) for array in arguments[: len(item_axes)]]
    *options, out, device = arguments[len(item_axes) :]
    if out is not None:
        raise TypeError(f"{operation}: out cannot take a lazy result; use dask.array.store")

    empty = _empty_result(operation, arrays, options)
    batches = [
        [f"batch{axis}" for axis in range(axes - array.ndim, 0)]
        for array, axes in zip(arrays, item_axes, strict=True)
    ]
    batch = max(batches, key=len)
    on_chunks = functools.partial(_on_chunks, operation, (*options, None, device))

    def blockwise(function: Any, axes: list[Any], *inputs: Any, **keywords: Any) -> Array:
        meta = meta_from_array(arrays[0], len(axes), empty.dtype)
        return da.blockwise(function, axes, *inputs, token=operation, meta=meta, **keywords)

    if operation == "weighted_sum":
        # Pixels do not mix, so images may stay in pieces. Dask adds up the chunks of K as a tree.
        inputs = arrays[0], [*batches[0], *"kyx"], arrays[1], [*batches[1], "k"]
        partial_sums = functools.partial(_with_k_axis, on_chunks)
        return blockwise(partial_sums, [*batch, *"kyx"], *inputs, adjust_chunks={"k": 1}).sum(-3)

    # Pieces of an image are joined first, so there are no seams.
    indexed = [
        (
            array.rechunk(dict.fromkeys(range(len(axes), array.ndim), -1)),
            [*axes, *(f"{number}.{axis}" for axis in range(len(axes), array.ndim))],
        )
        for number, (array, axes) in enumerate(zip(arrays, batches, strict=True))
    ]
    item = dict(zip("yxc", empty.shape[1:], strict=False))
    return blockwise(
        on_chunks, [*batch, *item], *itertools.chain(*indexed), new_axes=item, concatenate=True
    )


def _as_dask(operation: str, array: Array) -> Array:
    if not isinstance(array, da.Array):
        return da.from_array(array if hasattr(array, "__array_function__") else np.array(array), -1)
    if any(map(math.isnan, array.shape)):
        raise ValueError(f"{operation}: a shape is {array.shape}; call compute_chunk_sizes() first")
    return array


def _empty_result(operation: str, arrays: list[Array], options: list[Any]) -> Array:
    """The result for an empty batch. This has the library check the arguments at once."""
    splits = list(zip(arrays, _ITEM_AXES[operation], strict=True))
    try:
        np.broadcast_shapes(*(array.shape[:-axes] for array, axes in splits))
        valid = all(array.ndim >= axes for array, axes in splits)
    except ValueError:
        valid = False
    # Shapes that are not valid go in whole, for the library to name them in its error.
    stand_ins = [
        np.broadcast_to(np.zeros((), a.dtype), (0, *a.shape[-axes:]) if valid else a.shape)
        for a, axes in splits
    ]
    return _on_chunks(operation, (*options, None, None), *stand_ins)


def _on_chunks(operation: str, options: tuple[Any, ...], *chunks: Array) -> Array:
    return getattr(_core, operation)(*chunks, *options)


def _with_k_axis(function: Any, *chunks: Array) -> Array:
    return function(*chunks)[..., None, :, :]
