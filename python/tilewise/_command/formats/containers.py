"""HDF5 and Zarr: trees of named arrays, with their labels as attributes."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.formats.plain import filling
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Labels, Shape, Source, choose, of_array
from tilewise._types import Array

_ZARR_CHUNK = 1 << 20  # Values.
_MOST_CHUNKS_FOR_ONE_STORED = 10_000
_USER_DEFINED = 2  # H5D_FILL_VALUE_USER_DEFINED.


def _hdf5_arrays(path: str) -> dict[str, Any]:
    import h5py

    found: dict[str, Any] = {}
    h5py.File(path).visititems(found.__setitem__)
    return {name: each for name, each in found.items() if isinstance(each, h5py.Dataset)}


def _zarr_arrays(path: str) -> dict[str, Any]:
    import zarr

    root = zarr.open(os.path.abspath(path), mode="r")
    if isinstance(root, zarr.Array):
        return {"result": root}
    members = sorted(root.members(max_depth=None), key=lambda member: member[0])
    return {name: each for name, each in members if isinstance(each, zarr.Array)}


def variables(path: str) -> list[str]:
    return list(_zarr_arrays(path) if os.path.isdir(path) else _hdf5_arrays(path))


def _labelled(source: Source, array: Any, is_whole: bool) -> Source:
    labels = Labels.of(array.attrs, array.shape)
    return source.but(labels=labels, is_whole=is_whole, has_any_shape=True)


def read_hdf5(path: str, variable: str) -> Source:
    import h5py

    arrays = _hdf5_arrays(path)
    dataset = h5py.File(path).get(variable or "/")  # The listing follows no links.
    if not isinstance(dataset, h5py.Dataset):
        dataset = arrays[choose(arrays, variable.strip("/"), path)]
    return _labelled(of_dataset(dataset), dataset, len(arrays) == 1)


def of_dataset(dataset: Any) -> Source:
    """Gaps read as the fill value. Pages after the last one written are a recording that broke off,
    unless the writer chose that value."""
    if dataset.shape is None:
        raise Failure(f"'{dataset.name}' holds no values")
    ends: list[int] = []
    if dataset.chunks:
        dataset.id.chunk_iter(lambda chunk: ends.append(chunk.chunk_offset[0] + dataset.chunks[0]))
    stored = ends or range(bool(dataset.id.get_storage_size() or dataset.is_virtual))
    _require_chunks(dataset.name, dataset.shape, dataset.chunks or dataset.shape, stored)
    is_fill_chosen = dataset.id.get_create_plist().fill_value_defined() == _USER_DEFINED
    end = max(ends) if ends and dataset.ndim > 2 and not is_fill_chosen else math.inf

    def read(key: Key) -> Array:
        if key and key[0].stop > end:
            raise Failure(
                f"the file is truncated: only {end} of the {len(dataset)} pages of "
                f"'{dataset.name}' were written; to take those, add :0:{end}:"
            )
        return np.asarray(dataset[key])

    return Source(dataset.shape, dataset.dtype, read)


def read_zarr(path: str, variable: str) -> Source:
    """Zarr stores no chunk that is all fill, so a missing one is no sign of damage."""
    arrays = _zarr_arrays(path)
    array = arrays[name := choose(arrays, variable.strip("/"), path)]
    files = (each for _, _, names in os.walk(os.path.join(path, array.path)) for each in names)
    stored = (each for each in files if each not in ("zarr.json", ".zarray", ".zattrs"))
    _require_chunks(name, array.shape, array.shards or array.chunks, stored)
    return _labelled(of_array(array), array, len(arrays) == 1)


def _require_chunks(name: str, shape: Shape, chunk: Shape, stored: Iterable[object]) -> None:
    """A sparse array is legal, but one with next to nothing in it is only a claim."""
    needed = math.ceil(math.prod(shape) / max(math.prod(chunk), 1) / _MOST_CHUNKS_FOR_ONE_STORED)
    if (count := sum(1 for _ in zip(range(needed), stored, strict=False))) < needed:
        held = f"only {count} of its chunks" if count else "no values"
        raise Failure(f"'{name}' claims the shape {shape}, but holds {held}")


def reserve(file: Any, name: str, shape: Shape, dtype: str) -> Any:
    """An HDF5 dataset whose values have their place in the file, for `filling`."""
    import h5py

    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    if not shape:  # h5py ignores the plan of a single number.
        return file.create_dataset(name, data=np.zeros((), dtype))
    return file.create_dataset(name, shape, dtype, dcpl=plan, fill_time="never")


@contextlib.contextmanager
def write_hdf5(path: str, parts: list[Part]) -> Iterator[Write]:
    import h5py

    offsets = []
    with h5py.File(path, "w") as file:
        for part in parts:
            dataset = reserve(file, part.name, part.shape, part.dtype)
            dataset.attrs.update(part.labels.attributes())
            offsets.append(dataset.id.get_offset())
    with filling(path, offsets, parts) as write:
        yield write


@contextlib.contextmanager
def write_zarr(path: str, parts: list[Part]) -> Iterator[Write]:
    """One result is the store itself, unless it has a name."""
    import zarr

    targets = []
    for part in parts:
        item = tuple(min(side, math.isqrt(_ZARR_CHUNK)) for side in part.item)
        batch = np.ones(len(part.batch), int)
        batch[-1:] = np.clip(part.batch[-1:], 1, max(_ZARR_CHUNK // math.prod(item), 1))
        layout = {"shape": part.shape, "dtype": part.dtype, "chunks": (*batch.tolist(), *item)}
        name = None if part.name == "result" else part.name
        rest = {"attributes": part.labels.attributes(), "config": {"write_empty_chunks": True}}
        targets.append(zarr.create_array(path, name=name, **layout, **rest))

    def write(key: Key, arrays: list[Array]) -> None:
        for part, target, array in zip(parts, targets, arrays, strict=True):
            pool.submit(target.__setitem__, part.place(key), array).result()

    # Zarr's threads would go on writing after Ctrl-C. The pool waits for them before the clean-up.
    with ThreadPoolExecutor(1) as pool:
        yield write
