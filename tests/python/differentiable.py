"""Small calls of every differentiable operation, over its options and the ways to broadcast."""

import inspect
import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest

import tilewise as tw
from samples import random_matrices, random_points
from tilewise import _core

BOUNDARIES = ["constant", "nearest", "reflect", "mirror", "wrap"]
MODES = ["full", "same", "valid"]
METRICS = ["product", "ssd", "zssd", "sad", "zncc"]
INTERPOLATIONS = ["nearest", "linear", "cubic", "spline"]
SAMPLING = ["remap", "warp_affine", "warp_perspective"]
IMAGE = (5, 6)


@dataclass(eq=False)
class Case:
    """`shapes` are the inputs'. The first case of each operation is `is_typical`."""

    operation: str
    shapes: list
    options: dict = field(default_factory=dict)
    is_typical: bool = False

    def __str__(self):
        shapes = ["x".join(map(str, shape)) for shape in self.shapes]
        return "-".join([self.operation, *shapes, *map(str, self.options.values())]).replace(
            " ", ""
        )

    def __call__(self, *inputs, **keywords):
        return getattr(tw, self.operation)(*inputs, **self.options, **keywords)

    @property
    def record(self):
        return _core.signatures[self.operation]

    def is_linear(self, index):
        if self.operation == "match":
            return self.options["metric"] == "product"
        return index == 0 or self.operation not in SAMPLING

    @property
    def is_multilinear(self):
        return all(map(self.is_linear, range(len(self.shapes))))

    def inputs(self, dtype="float64"):
        rng = np.random.default_rng(zlib.crc32(str(self).encode()))
        arrays = [rng.standard_normal(shape) for shape in self.shapes]
        shape, image = self.shapes[-1], list(self.shapes[0])
        if "channel_axis" in self.options:
            del image[self.options["channel_axis"]]
        if self.operation == "remap":
            arrays[1] = random_points(rng, shape[:-1], image[-2:], "float64")
        elif self.operation in (*SAMPLING, "affine_grid"):
            arrays[-1] = np.zeros(shape)
            arrays[-1][..., :2, :] = random_matrices(rng, shape[:-2], tuple(image[-2:]))
            arrays[-1][..., 2:, 2] = 1
        if self.operation == "warp_perspective":
            arrays[1][..., 2, :2] = rng.uniform(-0.1, 0.1, (*shape[:-2], 2)) / max(image[-2:])
            arrays[1] *= -3
        return [each.astype(dtype) for each in arrays]

    def derive(self, kind, index, arrays, **keywords):
        """Call the library's adjoint or tangent for an input, on any kind of arrays."""
        parameters = inspect.signature(getattr(tw, self.operation)).parameters
        given = {name: each.default for name, each in parameters.items()} | self.options | keywords
        names = [*(each.name for each in self.record.options), *self.record.keywords]
        name = f"{self.operation}_{self.record.inputs[index].name}_{kind}"
        return _core.run(name, (*arrays, *map(given.get, names)))

    def adjoint(self, index, gradient, inputs, **keywords):
        inputs = list(inputs)
        if self.is_linear(index):
            inputs[index] = np.empty((0, *inputs[index].shape))
        return self.derive("adjoint", index, [gradient, *inputs], **keywords)


def _batches(turn):
    """Paired, each shared in turn, all pairs, and several shared axes."""
    pairs = [((2,), (2,)), ((3,), ()), ((), (3,)), ((2, 1), (3,)), ((2, 2, 3), (2, 1))]
    return pairs[turn % len(pairs)]


def _cases():
    turn = 0
    for row, boundary in enumerate(BOUNDARIES):
        edge = {"boundary": boundary, "fill": 0.7}
        for column, mode in enumerate(MODES):
            first, second = _batches(turn := turn + 1 + (column == 0))
            for name, mask in (("convolve", (2, 3)), ("correlate", (3, 4))):
                yield Case(name, [(*first, *IMAGE), (*second, *mask)], {"mode": mode, **edge})
            name = ("box_sum", "box_mean")[(row + column) % 2]
            yield Case(name, [(*first, *IMAGE)], {"size": (2, 3), "mode": mode, **edge})
        # Windows that reach over several copies of the image.
        yield Case("convolve", [(2, 2, 3), (7, 8)], {"mode": "same", **edge})
        yield Case("correlate", [(1, 3), (2, 4, 9)], {"mode": "full", **edge})
        yield Case("box_mean", [(2, 3, 4)], {"size": (18, 3), "mode": "same", **edge})
        yield Case("box_sum", [(1, 4)], {"size": (4, 21), "mode": "same", **edge})
        for sigma, order in (((0.6, 1.1), 0), (0.4, (1, 2)), ((0, 30), (0, 1)), (2, (2, 0))):
            yield Case("gaussian", [(2, *IMAGE)], {"sigma": sigma, "order": order, **edge})
        for column, interpolation in enumerate(INTERPOLATIONS):
            options = {"interpolation": interpolation, **edge}
            first, second = _batches(row + column + 1)
            images = (*first, *IMAGE)
            yield Case("remap", [images, (*second, 3, 4, 2)], options)
            options = {"shape": (4, 7), "inverse": column % 2 != row % 2, **options}
            yield Case("warp_affine", [images, (*second, 2 + row % 2, 3)], options)
            yield Case("warp_perspective", [images, (*second, 3, 3)], options)
        yield Case("remap", [(1, 2), (3, 4, 2)], {"interpolation": "cubic", **edge})
        first, second = _batches(row)
        yield Case("dot", [(*first, 3, 4), (*second, 3, 4)])
        yield Case("weighted_sum", [(*first, 3, 2, 4), (*second, 3)])
        for column, metric in enumerate(METRICS):
            if column in (row, (row + 2) % 5):
                yield Case("match", [(*first, *IMAGE), (*second, 3, 4)], {"metric": metric})
    yield Case("weighted_sum", [(2, 1, 2, 4), (5,)])
    yield Case("match", [(3, 3), (3, 3)], {"metric": "zncc"})
    yield Case("affine_grid", [(2, 2, 3)], {"shape": (3, 4)})
    yield Case("affine_grid", [(3, 3)], {"shape": (1, 2)})
    for interpolation in ("linear", "nearest", "cubic", "area"):
        for shape, antialias in (((3, 13), True), ((11, 2), False), ((5, 1), True)):
            options = {"shape": shape, "interpolation": interpolation, "antialias": antialias}
            yield Case("resize", [(2, *IMAGE)], options)

    last = {"channel_axis": -1}
    yield Case("convolve", [(2, *IMAGE, 3), (2, 2, 3)], {"mode": "same", **last})
    yield Case("correlate", [(3, 2, *IMAGE), (4, 1, 2, 3)], {"channel_axis": 0})
    yield Case("box_mean", [(5, 2, 6)], {"size": 2, "channel_axis": 1})
    yield Case("gaussian", [(*IMAGE, 2)], {"sigma": 1, "boundary": "mirror", **last})
    yield Case("match", [(*IMAGE, 2), (3, 2, 3)], {"metric": "zncc", **last})
    yield Case("resize", [(*IMAGE, 3)], {"shape": (4, 9), **last})
    yield Case("remap", [(2, *IMAGE, 3), (2, 3, 4, 2)], last)
    yield Case("warp_affine", [(2, *IMAGE, 3), (2, 2, 3)], last)
    for axis in range(5):
        stack = [2, 3, 2, 4]
        stack.insert(axis, 2)
        yield Case("weighted_sum", [tuple(stack), (2, 3)], {"channel_axis": axis})


CASES = list(_cases())
for _operation in {case.operation for case in CASES}:
    next(
        case
        for case in CASES
        if case.operation == _operation
        and case.options.get("interpolation") != "nearest"
        and case.options.get("metric") != "product"
    ).is_typical = True
TYPICAL = [case for case in CASES if case.is_typical]


def each(cases, share=1, typical=()):
    """Parametrise over `case`. Without --exhaustive, one in `share` of the untypical ones runs.

    The typical ones get the marks `typical`.
    """

    def marks(number, case):
        return typical if case.is_typical else [pytest.mark.exhaustive] * (number % share > 0)

    values = [
        pytest.param(case, id=str(case), marks=marks(i, case)) for i, case in enumerate(cases)
    ]
    return pytest.mark.parametrize("case", values)
