"""Dask arrays: the library runs on each chunk, once the result is computed."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap
from dask.array.utils import meta_from_array

from tilewise import _core
from tilewise._dispatch import naming
from tilewise._footprint import Footprint, footprints, inputs_of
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
    reach = footprints(operation, (*specs, *settings))
    if reach and signature.inputs[0].role == "image" and arrays[0].numblocks[-2:] != (1, 1):
        return _sliding(operation, on_chunks, arrays, reach, *shapes[0])

    # A block holds all results.
    indexed: list[Any] = []
    batch: list[str] = []
    for each, array in zip(inputs_of(operation, arguments), arrays, strict=True):
        if array is None:
            indexed += None, None
            continue
        own = _batch_axes(array, each.item_axes)
        item = range(len(own), array.ndim)
        indexed += _joined(array, each.item_axes), [*own, *(f"{each.name}{i}" for i in item)]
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


def _joined(array: Array, item_axes: int) -> Array:
    """With whole items in each chunk, and so few of them that chunks do not grow."""
    batch_axes = max(array.ndim - item_axes, 0)
    chunks = dict.fromkeys(range(batch_axes, array.ndim), -1)
    items = math.prod(array.chunksize) // max(math.prod(array.shape[batch_axes:]), 1)
    for axis in reversed(range(batch_axes)):
        if array.chunksize[axis] > max(items, 1):
            chunks[axis] = max(items, 1)
        items //= max(array.chunksize[axis], 1)
    return array.rechunk(chunks)


def _sliding(
    operation: str,
    function: Any,
    arrays: tuple[Array, ...],
    reach: list[Footprint],
    shape: tuple[int, ...],
    dtype: DType,
) -> Array:
    """A piece with its halo is taken as an image, and then loses what its neighbours compute.

    The halo ends at the true edges, where the library's own boundary therefore applies.
    """
    images, *others = arrays
    axes = images.ndim - 2, images.ndim - 1
    depths, boundaries, crops = {}, {}, []
    for axis, along, outputs in zip(axes, reach, shape[-2:], strict=True):
        depth = max(along.size // 2, along.lead * along.wraps)
        least = min(depth + 1, images.shape[axis])
        sides = ensure_minimum_chunksize(least, images.chunks[axis])
        images = images.rechunk({axis: sides})
        depths[axis] = depth if len(sides) > 1 else 0
        boundaries[axis] = "periodic" if along.wraps and depths[axis] else "none"
        starts = np.cumsum([0, *sides[:-1]]).tolist()
        cuts = [0, *(start - along.offset for start in starts[1:]), outputs]
        origins = [start - depths[axis] * bool(start or along.wraps) for start in starts]
        crops.append([slice(cuts[i] - at, cuts[i + 1] - at) for i, at in enumerate(origins)])

    pieces = overlap(images, depths, boundaries)
    indexed = [pieces, [*_batch_axes(images, 2), "y", "x"]]
    for other in others:
        indexed += _joined(other, 2), [*_batch_axes(other, 2), "row", "column"]
    every = [*(f"batch{axis}" for axis in range(2 - len(shape), 0)), "y", "x"]
    meta = meta_from_array(images, len(shape), dtype)
    whole = da.blockwise(function, every, *indexed, token=operation, meta=meta, concatenate=True)
    sides = [tuple(crop.stop - crop.start for crop in along) for along in crops]
    cropped = functools.partial(_cropped, *crops)
    return whole.map_blocks(cropped, chunks=(*whole.chunks[:-2], *sides), meta=meta)


def _cropped(rows: list[slice], columns: list[slice], results: Any, block_id: Any = None) -> Array:
    return results[0][..., rows[block_id[-2]], columns[block_id[-1]]]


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
