"""Dask arrays: the library runs on each chunk of the batch, once the result is computed."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from tilewise import _core
from tilewise._dispatch import naming
from tilewise._frameworks import framework_of, refuse_loss
from tilewise._types import Array, DType


def lazily(operation: str, arguments: tuple[Any, ...], function: Callable[..., Any]) -> Any:
    """What `function` gives for the arguments of `_core.run`, computed a chunk at a time."""
    signature = _core.signatures[operation]
    settings = arguments[len(signature.inputs) :]
    if "out" in signature.keywords and settings[-2] is not None:
        raise TypeError(f"{operation}: out cannot take a lazy result; use dask.array.store")
    given = zip(signature.inputs, arguments, strict=False)
    arrays, specs = zip(*(_as_dask(operation, *each) for each in given), strict=True)
    shapes = _core.shapes(operation, (*specs, *settings))
    on_chunks = functools.partial(_on_chunks, function, settings)
    if operation == "weighted_sum":
        return _weighted_sum(on_chunks, arrays[0], arrays[1], shapes[0][1])

    # Pieces of an image are joined first, so there are no seams. A block holds all results.
    indexed: list[Any] = []
    batch: list[str] = []
    for each, array in zip(signature.inputs, arrays, strict=True):
        if array is None:
            indexed += None, None
            continue
        own = _batch_axes(array, each.item_axes)
        item = range(len(own), array.ndim)
        indexed += (
            array.rechunk(dict.fromkeys(item, -1)),
            [*own, *(f"{each.name}{i}" for i in item)],
        )
        batch = max(batch, own, key=len)
    meta = np.empty((0,) * len(batch), object)
    blocks = da.blockwise(on_chunks, batch, *indexed, token=operation, meta=meta, concatenate=True)
    results = [_part(blocks, i, *each, arrays[0]) for i, each in enumerate(shapes)]
    if all(result.has_batch for result in signature.results):
        return results[0] if len(results) == 1 else tuple(results)

    # What follows from shapes alone comes from an empty batch. Only the workers need the device.
    empty = [
        spec and np.empty((0, *spec[0][-each.item_axes :]), spec[1])
        for each, spec in zip(signature.inputs, specs, strict=True)
    ]
    fixed = list(function(*empty, *settings[:-1], None))
    for i, result in enumerate(signature.results):
        fixed[i] = results[i] if result.has_batch else da.from_array(fixed[i])
    return tuple(fixed)


def _as_dask(operation: str, described: Any, array: Array) -> tuple[Array, Any]:
    """The array, once it has passed the checks of any other, and its shape and type as read."""
    if array is None and described.is_optional:
        return None, None
    refuse_loss(operation, described.name, array)
    with naming(operation, described.name):
        if not isinstance(array, da.Array):
            readable = framework_of(array).describe(array, False)
            if isinstance(readable, np.ndarray):
                array = readable
            array = da.from_array(
                array if hasattr(array, "__array_function__") else np.array(array), -1
            )
        if any(map(math.isnan, array.shape)):
            raise ValueError(f"has shape {array.shape}; call its compute_chunk_sizes() first")
        readable = framework_of(array._meta).describe(array._meta, False)
    return array, (array.shape, readable[2] if isinstance(readable, tuple) else readable.dtype)


def _batch_axes(array: Array, item_axes: int) -> list[str]:
    return [f"batch{axis}" for axis in range(item_axes - array.ndim, 0)]


def _part(blocks: Array, index: int, shape: tuple[int, ...], dtype: DType, like: Array) -> Array:
    batch = _batch_axes(blocks, 0)
    item = {f"item{axis}": side for axis, side in enumerate(shape[blocks.ndim :])}
    meta = meta_from_array(like, len(batch) + len(item), dtype)
    pick = operator.itemgetter(index)
    return da.blockwise(pick, [*batch, *item], blocks, batch, meta=meta, new_axes=item)


def _weighted_sum(function: Any, stack: Array, weights: Array, dtype: DType) -> Array:
    """Pixels do not mix, so images may stay in pieces. Dask adds up the chunks of K as a tree."""
    batches = _batch_axes(stack, 3), _batch_axes(weights, 1)
    inputs = stack, [*batches[0], *"kyx"], weights, [*batches[1], "k"]
    axes = [*max(batches, key=len), *"kyx"]
    meta = meta_from_array(stack, len(axes), dtype)
    partial_sums = functools.partial(_with_k_axis, function)
    return da.blockwise(
        partial_sums, axes, *inputs, token="weighted_sum", meta=meta, adjust_chunks={"k": 1}
    ).sum(-3)


def _on_chunks(function: Any, settings: tuple[Any, ...], *chunks: Array) -> tuple[Any, ...]:
    results = function(*chunks, *settings)
    return results if isinstance(results, tuple) else (results,)


def _with_k_axis(function: Any, *chunks: Array) -> Array:
    return function(*chunks)[0][..., None, :, :]
