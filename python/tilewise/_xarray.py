"""DataArrays: the call takes their data, and the results get the labels that still hold."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from tilewise import _core
from tilewise._footprint import by_name, colour_axis, colour_axis_of_result, footprints, inputs_of
from tilewise._types import Array

# The axes of an item that no input has a name for. None stands for one of the images' own.
_ITEM_DIMS = {
    "number": (),
    "shift": ("xy",),
    "image": (None, None),
    "matrices": ("matrix_row", "matrix_column"),
    "points": (None, None, "xy"),
    "field": (None, None, "xy"),
    "tensors": (None, None, "xy", "by"),
}


def with_labels(operation: str, arguments: tuple[Any, ...], function: Callable[..., Any]) -> Any:
    """What `function` gives for the arguments of `_core.run`, of the first input's kind."""
    signature, given = _core.signatures[operation], by_name(operation, arguments)
    first = given[signature.inputs[0].name]
    inputs, settings = arguments[: len(signature.inputs)], arguments[len(signature.inputs) :]
    found = function(*(a.data if isinstance(a, xr.DataArray) else a for a in inputs), *settings)

    # The labels are found as for grey images, and the colours' are then put back.
    axis = colour_axis(given.get("channel_axis"), np.ndim(first))
    labelled = []
    coloured = {
        each.name
        for each in inputs_of(operation, given | {"channel_axis": axis})
        if each.is_coloured
    }
    for each in inputs_of(operation, given | {"channel_axis": None}):
        if isinstance(array := given[each.name], xr.DataArray):
            grey = {array.dims[axis:][0]: 0} if each.name in coloured else {}
            labelled.append((each, array.isel(grey, drop=True)))
    _refuse_crossed_dims(operation, labelled)
    if given.get("out") is not None or not isinstance(first, xr.DataArray):
        return found
    labelled[0] = signature.inputs[0], labelled[0][1]  # A movie's frames are a batch of results.

    results = list(found) if isinstance(found, tuple) else [found]
    for i, (result, array) in enumerate(zip(signature.results, results, strict=False)):
        is_picture = result.role == "image" and len(signature.results) == 1
        place = array.ndim + colour_axis_of_result(operation, axis) if axis and is_picture else None
        shape = tuple(side for each, side in enumerate(array.shape) if each != place)
        plane = _plane(*labelled[0])
        item = [name or plane.pop(0) for name in _ITEM_DIMS[result.role]]
        if operation == "windows":
            item += [f"{name}_in_window" for name in item]
        dims, coords = _batch_labels(labelled, shape[: len(shape) - len(item)])
        coords |= {name: ["x", "y"] for name in ("xy", "by") if name in item}
        if is_picture and operation != "windows":
            item, on_grid = _grid_labels(operation, given, labelled, shape[-2:])
            coords |= on_grid
        dims += item
        if place is not None:
            dims.insert(place, first.dims[axis])
            coords |= {k: c.variable for k, c in first.coords.items() if c.dims == (dims[place],)}
        results[i] = xr.DataArray(array, coords, _distinct(dims))
        if is_picture and operation != "match":  # Its values are still of the images' quantity.
            results[i] = results[i].assign_attrs(first.attrs)
        results[i].name = first.name if is_picture else None
    return tuple(results) if isinstance(found, tuple) else results[0]


def _plane(described: Any, array: Array) -> list[Hashable]:
    """The names of its rows and columns."""
    if described.role in ("points", "field"):
        return list(array.dims[-3:-1])
    return list(array.dims[-2:]) if described.role in ("image", "stack") else ["y", "x"]


def _batch_dims(described: Any, array: Array) -> dict[Hashable, int]:
    """The place of each, counted from the batch's end."""
    dims = array.dims[: max(array.ndim - described.item_axes, 0)]
    return {name: axis - len(dims) for axis, name in enumerate(dims)}


def _refuse_crossed_dims(operation: str, labelled: list[tuple[Any, Array]]) -> None:
    places: dict[Hashable, int] = {}
    for described, array in labelled:
        for name, place in _batch_dims(described, array).items():
            if array.sizes[name] > 1 and places.setdefault(name, place) != place:
                raise ValueError(
                    f"{operation}: batches pair up by position, which does not pair the '{name}' "
                    f"of {described.name} with that of the other; use transpose or expand_dims"
                )


def _batch_labels(
    labelled: list[tuple[Any, Array]], batch: tuple[int, ...]
) -> tuple[list[Hashable], dict[Hashable, Any]]:
    """Each axis is labelled by the first input that spans it."""
    names: dict[int, Hashable] = {}
    coords: dict[Hashable, Any] = {}
    for described, array in labelled:
        spanned = set()
        for name, place in _batch_dims(described, array).items():
            is_free = name not in names.values() and place not in names
            if is_free and -place <= len(batch) and array.sizes[name] == batch[place]:
                names[place] = name
                spanned.add(name)
        for name, coord in array.coords.items():
            if {*coord.dims} <= spanned and (coord.dims or array is labelled[0][1]):
                coords[name] = coord.variable
    dims = [names.get(place, f"dim_{place + len(batch)}") for place in range(-len(batch), 0)]
    return dims, {name: c for name, c in coords.items() if c.dims or name not in dims}


def _grid_labels(
    operation: str,
    given: dict[str, Any],
    labelled: list[tuple[Any, Array]],
    shape: tuple[int, ...],
) -> tuple[list[Hashable], dict[Hashable, Any]]:
    """An output has the coordinates of the pixel that it stands on, if each stands on one."""
    described, source = labelled[-1] if labelled[-1][0].role == "points" else labelled[0]
    plane = _plane(described, source)
    if operation == "resize":
        return plane, _resized(source, dict(zip(plane, shape, strict=True)))
    specs = {
        each.name: (np.shape(given[each.name]),) for each in _core.signatures[operation].inputs
    }
    reach = footprints(operation, given | specs)
    kept = dict.fromkeys(plane, slice(None)) if described.role == "points" else {}
    for name, along, count in zip(plane, reach or (), shape, strict=False):
        if along.offset >= 0 and (along.size % 2 or count == source.sizes[name]):
            kept[name] = slice(along.offset, along.offset + count)
    coords = source.coords.items()
    return plane, {
        name: coord.variable.isel(kept, missing_dims="ignore")
        for name, coord in coords
        if coord.dims and {*coord.dims} <= {*kept}
    }


def _resized(images: Array, sides: dict[Hashable, int]) -> dict[Hashable, Any]:
    """Evenly spaced numbers along rows or columns, spread between the same outer edges."""
    coords = {}
    for name, coord in images.coords.items():
        if coord.ndim != 1 or coord.dims[0] not in sides:
            continue
        count = sides[coord.dims[0]]
        if count == coord.size:
            coords[name] = coord.variable
        elif coord.size > 1 and coord.dtype.kind in "iuf":
            values = coord.values.astype(float)
            step = (values[-1] - values[0]) / (coord.size - 1)
            if np.allclose(np.diff(values), step, 1e-2, 0):
                places = (np.arange(count) + 0.5) * coord.size / count - 0.5
                coords[name] = xr.Variable(coord.dims, values[0] + step * places, coord.attrs)
    return coords


def _distinct(dims: list[Hashable]) -> list[Hashable]:
    """A name of ours may already be the user's."""
    return [f"{name}_{i}" if name in dims[:i] else name for i, name in enumerate(dims)]
