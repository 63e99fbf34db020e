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
from tilewise._footprint import (
    LAYOUTS,
    Footprint,
    by_name,
    colour_axis,
    colour_axis_of_result,
    footprints,
    in_order,
    inputs_of,
)
from tilewise._frameworks import framework_of, naming, refuse_loss
from tilewise._runs import CHUNK_BYTES, align_run, even_runs, from_sums, sums_of_run
from tilewise._types import Array, DType

_Given = dict[str, Any]  # A call's arguments, by name.


def lazily(operation: str, arguments: tuple[Any, ...], function: Callable[..., Any]) -> Any:
    """What `function` gives for the arguments of `_core.run`, computed a chunk at a time."""
    signature, given, specs = _core.signatures[operation], by_name(operation, arguments), {}
    if given.get("out") is not None:
        raise TypeError(f"{operation}: out cannot take a lazy result; use dask.array.store")
    for each in signature.inputs:
        given[each.name], specs[each.name] = _as_dask(operation, each, given[each.name])
    shapes = _core.shapes(operation, in_order(operation, given | specs))
    first = given[signature.inputs[0].name]
    # The whole has passed, so no chunk is refused for looking like a photograph.
    axis = given["channel_axis"] = colour_axis(given.get("channel_axis"), first.ndim)
    inputs = inputs_of(operation, given)
    if axis is not None and axis not in LAYOUTS:
        coloured = [each.name for each in inputs if each.is_coloured and specs[each.name]]
        given |= {n: da.moveaxis(given[n], max(axis, -given[n].ndim), -3) for n in coloured}
        found = lazily(operation, in_order(operation, given | {"channel_axis": -3}), function)
        is_picture = "dtype" in signature.keywords
        return (
            da.moveaxis(found, -3, colour_axis_of_result(operation, axis)) if is_picture else found
        )

    settings = in_order(operation, given)[len(inputs) :]
    on_chunks = functools.partial(_on_chunks, function, settings)
    reach = footprints(operation, given | specs)
    is_cut = any(first.numblocks[axis] > 1 for axis in _plane(first, given)) if reach else False
    if reach and is_cut and inputs[0].role == "image":
        return _sliding(operation, on_chunks, given, reach, *shapes[0])
    if inputs[0].role == "stack":
        return _summed(operation, on_chunks, given, *shapes[0])
    if operation == "align" and given["reference"] is None:
        blocks = _aligned_movie(on_chunks, given, inputs[0].item_axes)
    else:
        blocks = _blocks(operation, on_chunks, given)
    results = [_part(blocks, i, *each, first) for i, each in enumerate(shapes)]
    if all(result.has_batch for result in signature.results):
        return results[0] if len(results) == 1 else tuple(results)

    # What follows from shapes alone comes from an empty batch. Only the workers need the device.
    empty = [
        spec and np.empty((0, *spec[0][-each.item_axes :]), spec[1])
        for each, spec in zip(inputs, specs.values(), strict=True)
    ]
    fixed = list(function(*empty, *settings[:-1], None))
    for i, result in enumerate(signature.results):
        fixed[i] = results[i] if result.has_batch else da.from_array(fixed[i])
    return tuple(fixed)


def _blocks(operation: str, function: Any, given: _Given) -> Array:
    """Of the batch, with whole items. A block holds all results."""
    indexed: list[Any] = []
    batch: list[str] = []
    for each in inputs_of(operation, given):
        indexed += _whole(given[each.name], each.item_axes, each.name)
        batch = max(batch, _batch_axes(given[each.name], each.item_axes), key=len)
    meta = np.empty((0,) * len(batch), object)
    return da.blockwise(function, batch, *indexed, token=operation, meta=meta, concatenate=True)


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
    return [f"batch{axis}" for axis in range(item_axes - np.ndim(array), 0)]


def _plane(images: Array, given: _Given) -> tuple[int, int]:
    """The axes of their rows and columns."""
    last = images.ndim - 1 - (given["channel_axis"] == -1)
    return last - 1, last


def _whole(array: Array, item_axes: int, name: str) -> tuple[Array, list[str] | None]:
    """For `blockwise`, as whole items."""
    if array is None:
        return None, None
    batch = _batch_axes(array, item_axes)
    return _joined(array, item_axes), batch + [f"{name}{i}" for i in range(len(batch), array.ndim)]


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
    given: _Given,
    reach: list[Footprint],
    shape: tuple[int, ...],
    dtype: DType,
) -> Array:
    """A piece with its halo is taken as an image, and then loses what its neighbours compute.

    The halo ends at the true edges, where the library's own boundary therefore applies.
    """
    images, *others = (given[each.name] for each in _core.signatures[operation].inputs)
    depths, boundaries, crops = {}, {}, {}
    for axis, along in zip(_plane(images, given), reach, strict=True):
        depth = max(along.size // 2, along.lead * along.wraps)
        least = min(depth + 1, images.shape[axis])
        sides = ensure_minimum_chunksize(least, images.chunks[axis])
        images = images.rechunk({axis: sides})
        depths[axis] = depth if len(sides) > 1 else 0
        boundaries[axis] = "periodic" if along.wraps and depths[axis] else "none"
        starts = np.cumsum([0, *sides[:-1]]).tolist()
        cuts = [0, *(start - along.offset for start in starts[1:]), shape[axis - images.ndim]]
        origins = [start - depths[axis] * bool(start or along.wraps) for start in starts]
        crops[axis + len(shape) - images.ndim] = [
            slice(cuts[i] - at, cuts[i + 1] - at) for i, at in enumerate(origins)
        ]

    item = LAYOUTS[given["channel_axis"]]
    indexed = [overlap(images, depths, boundaries), [*_batch_axes(images, len(item)), *item]]
    for other in others:
        indexed += _whole(other, 2, "mask")
    every = [*(f"batch{axis}" for axis in range(len(item) - len(shape), 0)), *item]
    meta = meta_from_array(images, len(shape), dtype)
    whole = da.blockwise(function, every, *indexed, token=operation, meta=meta, concatenate=True)
    kept = {axis: tuple(crop.stop - crop.start for crop in along) for axis, along in crops.items()}
    chunks = tuple(kept.get(axis, own) for axis, own in enumerate(whole.chunks))
    return whole.map_blocks(functools.partial(_cropped, crops), chunks=chunks, meta=meta)


def _cropped(crops: dict[int, list[slice]], results: Any, block_id: Any = None) -> Array:
    key = (crops[axis][i] if axis in crops else slice(None) for axis, i in enumerate(block_id))
    return results[0][tuple(key)]


def _part(blocks: Array, index: int, shape: tuple[int, ...], dtype: DType, like: Array) -> Array:
    batch = _batch_axes(blocks, 0)
    item = {f"item{axis}": side for axis, side in enumerate(shape[blocks.ndim :])}
    meta = meta_from_array(like, len(batch) + len(item), dtype)
    pick = operator.itemgetter(index)
    return da.blockwise(pick, [*batch, *item], blocks, batch, meta=meta, new_axes=item)


def _in_runs(movie: Array, item_axes: int) -> Array:
    """With whole frames, in chunks that follow from their size alone, as the result then does."""
    k = movie.ndim - item_axes
    frame_bytes = math.prod(movie.shape[k + 1 :]) * movie.itemsize
    runs = even_runs(movie.shape[k], CHUNK_BYTES // max(frame_bytes, 1))
    if len(runs) == 1:
        return _joined(movie, item_axes)
    return movie.rechunk(
        (*[1] * k, tuple(run.stop - run.start for run in runs), *movie.shape[k + 1 :])
    )


def _aligned_movie(function: Any, given: _Given, item_axes: int) -> Array:
    """As `_blocks`, with the frames as the last batch axis."""
    movie = _in_runs(given["images"], item_axes)
    batch, frame = _batch_axes(movie, item_axes), LAYOUTS[given["channel_axis"]]
    k, count = len(batch), movie.shape[len(batch)]
    middle = given["images"][(slice(None),) * k + (slice(count // 2, count // 2 + 1),)]
    numbers = da.arange(-(count // 2), count - count // 2, chunks=(movie.chunks[k],))
    indexed = [movie, [*batch, "k", *frame], *_whole(middle, item_axes, "middle"), numbers, "k"]
    indexed += _whole(given["mask"], 2, "mask")
    axes = [*max(batch, _batch_axes(given["mask"], 2), key=len), "k"]
    meta = np.empty((0,) * len(axes), object)
    on_run = functools.partial(_align_run, function, k)
    return da.blockwise(on_run, axes, *indexed, token="align", meta=meta, concatenate=True)


def _align_run(
    function: Any, k: int, run: Array, middle: Array, numbers: Array, mask: Array
) -> Any:
    return tuple(align_run(lambda movie: function(movie, None, mask), run, middle, numbers[0], k))


def _summed(
    operation: str, function: Any, given: _Given, shape: tuple[int, ...], dtype: str
) -> Array:
    """Dask adds up the runs of K as a tree. `weighted_sum` mixes no pixels, so takes any chunks."""
    inputs, frame = inputs_of(operation, given), LAYOUTS[given["channel_axis"]]
    images, k = given[inputs[0].name], -inputs[0].item_axes
    if operation == "stack":
        images = _in_runs(images, -k)
        if images.numblocks[k] == 1:
            return _part(_blocks(operation, function, given), 0, shape, dtype, images)
    indexed = [images, [*_batch_axes(images, -k), "k", *frame]]
    for each in inputs[1:]:
        array, own = given[each.name], ["k", "row", "column"][: each.item_axes]
        if array is None:
            indexed += None, None
            continue
        array = array[(None,) * (len(own) - array.ndim)]
        chunks = dict.fromkeys(range(1 - len(own), 0), -1)
        if array.shape[-len(own)] == images.shape[k]:
            chunks[-len(own)] = images.chunks[k]
        indexed += array.rechunk(chunks), [*_batch_axes(array, len(own)), *own]
    axes = [*(f"batch{axis}" for axis in range(len(frame) - len(shape), 0)), "k", *frame, "sum"]
    settings = in_order(operation, given)[len(inputs) :]
    sums = da.blockwise(
        functools.partial(_sums_with_k_axis, operation, settings, k - 1),
        axes,
        *indexed,
        token=operation,
        meta=meta_from_array(images, len(axes), "float64"),
        adjust_chunks={"k": 1},
        new_axes={"sum": 2 if operation == "stack" else 1},
        concatenate=True,
    ).sum(k - 1)
    meta = meta_from_array(images, len(shape), dtype)
    return sums.map_blocks(from_sums, dtype, drop_axis=len(shape), meta=meta)


def _sums_with_k_axis(operation: str, settings: tuple[Any, ...], k: int, *chunks: Array) -> Array:
    return np.expand_dims(sums_of_run(operation, by_name(operation, chunks + settings)), k)


def _on_chunks(function: Any, settings: tuple[Any, ...], *chunks: Array) -> tuple[Any, ...]:
    results = function(*chunks, *settings)
    return results if isinstance(results, tuple) else (results,)
