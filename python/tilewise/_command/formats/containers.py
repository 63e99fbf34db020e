"""HDF5 and Zarr: trees of named arrays, with their labels as attributes."""

import contextlib
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.formats.plain import filling
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Labels, Shape, Source, choose, of_array
from tilewise._types import Array

_ZARR_CHUNK = 1 << 20  # Values.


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


def _as_source(array: Any, is_whole: bool) -> Source:
    labels = Labels.of(array.attrs, array.shape)
    return of_array(array, labels=labels, is_whole=is_whole, has_any_shape=True)


def read_hdf5(path: str, variable: str) -> Source:
    arrays = _hdf5_arrays(path)
    name = choose(arrays, variable.strip("/"), path)
    return _as_source(written(arrays[name]), len(arrays) == 1)


def written(dataset: Any) -> Any:
    """Refuse an HDF5 dataset that is only declared."""
    if dataset.size != 0 and dataset.id.get_storage_size() == 0 and not dataset.is_virtual:
        raise Failure(f"'{dataset.name}' claims the shape {dataset.shape}, but holds no values")
    return dataset


def read_zarr(path: str, variable: str) -> Source:
    arrays = _zarr_arrays(path)
    return _as_source(arrays[choose(arrays, variable.strip("/"), path)], len(arrays) == 1)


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
        attributes = part.labels.attributes()
        targets.append(zarr.create_array(path, name=name, attributes=attributes, **layout))

    def write(key: Key, arrays: list[Array]) -> None:
        for part, target, array in zip(parts, targets, arrays, strict=True):
            pool.submit(target.__setitem__, part.place(key), array).result()

    # Zarr's threads would go on writing after Ctrl-C. The pool waits for them before the clean-up.
    with ThreadPoolExecutor(1) as pool:
        yield write
