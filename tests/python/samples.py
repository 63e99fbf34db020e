"""Random arrays, their layouts in memory, and a small call of every operation."""

import itertools

import numpy as np
import pytest

import tilewise as tw

TUNED_TYPES = ["uint8", "uint16", "int16", "int32", "float32", "float64"]
TYPES = [*TUNED_TYPES, "bool", "int8", "uint32", "int64", "uint64", "float16"]
REALS = ["float32", "float64"]


def random(rng, shape, dtype="float32"):
    """Values of either sign. Integers fill their type's range, up to what float64 holds."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    low, high = max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40)
    return rng.integers(low, high, shape, dtype, endpoint=True)


def random_points(rng, shape, image, dtype="float32"):
    """Points in and round an image."""
    return rng.uniform(-3, (image[1] + 2, image[0] + 2), (*shape, 2)).astype(dtype)


def turn(angle, centre):
    """The matrix that turns about a point."""
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.column_stack([rotation, centre - rotation @ centre])


def random_matrices(rng, batch, image, dtype="float64"):
    """Turns with some shear, scale and shift, which keep most of an image in view."""
    centre = np.array(image[::-1]) / 2
    turns = [turn(angle, centre) for angle in rng.uniform(-3, 3, batch).flat]
    noise = rng.uniform(-1, 1, (*batch, 2, 3)) * (0.1, 0.1, 2)
    return (np.reshape(turns, noise.shape) + noise).astype(dtype)


def random_homographies(rng, batch, image):
    """The same with a tilt, whose horizon stays well outside the image."""
    last = rng.uniform(-0.15, 0.15, (*batch, 1, 3)) / max(image) * (1, 1, 0) + (0, 0, 1)
    return np.concatenate([random_matrices(rng, batch, image), last], -2)


IMAGE = (9, 11)
BINARY = [
    tw.convolve,
    tw.correlate,
    tw.weighted_sum,
    tw.dot,
    tw.match,
    tw.remap,
    tw.warp_affine,
    tw.warp_perspective,
]
OPERATIONS = [*BINARY, tw.box_sum, tw.box_mean, tw.gaussian, tw.affine_grid, tw.resize]
WITH_HOST_OPERANDS = [
    tw.convolve,
    tw.correlate,
    tw.weighted_sum,
    tw.warp_affine,
    tw.warp_perspective,
]


def arguments(operation, rng, batch=(3,), other_batch=None, dtype="float32"):
    """The two arguments of a small call. `dtype` is that of the first."""
    other = batch if other_batch is None else other_batch
    if operation is tw.affine_grid:
        return random(rng, (*batch, 2, 3), dtype), IMAGE
    if operation is tw.weighted_sum:
        return random(rng, (*batch, 5, *IMAGE), dtype), random(rng, (*other, 5))
    second = {
        tw.convolve: lambda: random(rng, (*other, 3, 4)),
        tw.correlate: lambda: random(rng, (*other, 3, 4)),
        tw.dot: lambda: random(rng, (*other, *IMAGE)),
        tw.match: lambda: random(rng, (*other, 5, 6)),
        tw.remap: lambda: random_points(rng, (*other, 6, 7), IMAGE),
        tw.warp_affine: lambda: random_matrices(rng, other, IMAGE),
        tw.warp_perspective: lambda: random_homographies(rng, other, IMAGE),
    }.get(operation, lambda: (3, 4))
    return random(rng, (*batch, *IMAGE), dtype), second()


def laid_out(array, layout):
    """The same values, laid out as one of LAYOUTS. The memory between them holds NaN."""

    def poisoned(shape, dtype=array.dtype, skip=0):
        size = int(np.prod(shape)) * array.itemsize
        return np.full(skip + size, 0xFF, np.uint8)[skip:].view(dtype).reshape(shape)

    shape, axes = array.shape, array.ndim
    view = {
        "dense": lambda: poisoned(shape),
        "offset": lambda: poisoned(shape, skip=array.itemsize),
        "cropped": lambda: poisoned([n + 3 for n in shape])[(slice(1, -2),) * axes + (...,)],
        "stepped": lambda: poisoned([2 * n for n in shape])[
            (slice(None, None, 2),) * axes + (...,)
        ],
        "transposed": lambda: poisoned(shape[::-1]).T,
        "batch_last": lambda: np.moveaxis(poisoned((*shape[1:], *shape[:1])), -1, 0),
        "reversed": lambda: np.flip(poisoned(shape)),
        "upside_down": lambda: np.flip(poisoned(shape), max(axes - 2, 0)),
        "unaligned": lambda: poisoned(shape, skip=1),
        "byte_swapped": lambda: poisoned(shape, array.dtype.newbyteorder()),
    }[layout]()
    view[...] = array
    return view


WRITABLE_LAYOUTS = [
    *("dense", "offset", "cropped", "stepped"),
    *("transposed", "batch_last", "reversed", "upside_down"),
]
LAYOUTS = [*WRITABLE_LAYOUTS, "unaligned", "byte_swapped"]


def every(*, emulated=True, **axes):
    """Parametrise a test with every combination of the keywords' values.

    With `emulated`, just enough of them get that marker for each value to appear once.
    """
    lists = list(axes.values())
    marked = {tuple(i % len(v) for v in lists) for i in range(max(map(len, lists)) * emulated)}
    combinations = []
    for indices in itertools.product(*(range(len(values)) for values in lists)):
        values = [v[i] for v, i in zip(lists, indices, strict=True)]
        name = "-".join(getattr(v, "__name__", str(v)).replace(" ", "") for v in values)
        marks = [pytest.mark.emulated] if indices in marked else []
        combinations.append(pytest.param(*values, id=name, marks=marks))
    return pytest.mark.parametrize(list(axes), combinations)
