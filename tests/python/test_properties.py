"""Random calls against the formulas. TILEWISE_EXAMPLES sets how many each operation gets."""

import os

import numpy as np
import pytest

import formulas
import tilewise as tw
from samples import (
    LAYOUTS,
    OPERATIONS,
    REALS,
    TUNED_TYPES,
    TYPES,
    WITH_HOST_OPERANDS,
    WRITABLE_LAYOUTS,
    every,
    laid_out,
    random,
    random_homographies,
    random_matrices,
    random_points,
)

hypothesis = pytest.importorskip("hypothesis")
st = pytest.importorskip("hypothesis.strategies")


class Draws:
    """Hypothesis draws all that shapes a call, and a seeded generator fills in the values."""

    def __init__(self, data, layouts):
        self.draw, self.layouts = data.draw, layouts
        self.rng = np.random.default_rng(self.number(0, 2**16))
        self.batch = self.draw(st.lists(st.integers(1, 4), max_size=3))
        if len(self.batch) == 1:
            self.batch[0] *= self.pick([1, 9, 33])

    def pick(self, values):
        return self.draw(st.sampled_from(values))

    def number(self, low, high):
        return self.draw(st.integers(low, high))

    def size(self, most=None):
        """Images are larger where the batch is small, so that a case stays cheap."""
        side = 90 if np.prod(self.batch) <= 2 else 24
        return tuple(self.number(1, limit) for limit in most or (side, side))

    def image(self):
        """Some are long enough for the kernels that work in tiles."""
        if np.prod(self.batch) > 4 or self.pick([True, True, False]):
            return self.size()
        long_and_short = (self.number(200, 700), self.number(1, 9))
        return self.pick([long_and_short, long_and_short[::-1]])

    def batch_that_broadcasts(self):
        axes = self.batch[self.pick([0, 0, 0, 1, 3]) :]
        return tuple(self.pick([extent, extent, 1]) for extent in axes)

    def array(self, item, specials=False):
        shape = (*self.batch_that_broadcasts(), *item)
        values = random(self.rng, shape, self.pick(["float32", *TUNED_TYPES, *TYPES]))
        if specials and values.dtype.kind == "f":
            for value in self.draw(st.lists(st.sampled_from([np.nan, np.inf]), max_size=2)):
                values.flat[self.number(0, values.size - 1)] = value
        return self.lay_out(values)

    def lay_out(self, values):
        return laid_out(values, self.pick(["dense"] * 4 + self.layouts))

    def extension(self):
        return {"boundary": self.pick(formulas.BOUNDARIES), "fill": self.pick([0, 0, -3, 200])}

    def window(self, image):
        mode = self.pick(formulas.MODES)
        size = self.size((12, 12))
        if np.prod(self.batch) <= 4:
            size = self.pick([size, size, size, (size[0] + 30, 2), (2, size[1] + 128)])
        if mode == "valid":
            size = tuple(map(min, size, image))
        return size, {"mode": mode, **self.extension()}

    def call(self, operation):
        image = self.image()
        if operation is tw.affine_grid:
            return (self.array((2, 3), specials=True), image), {}
        if operation is tw.weighted_sum:
            count, image = self.pick([1, 2, 7, 40, 300]), self.size((12, 24))
            if np.prod(self.batch) <= 4 and self.pick([False, False, True]):
                count = 3000  # Enough for a GPU to cut the stack into parts.
            stack = self.array((self.pick([count, count, 1]), *image), specials=True)
            return (stack, self.array((count,))), {}
        images = self.array(image, specials=True)
        if operation is tw.dot:
            return (images, self.array(image)), {}
        if operation is tw.match:
            size = self.size(tuple(min(side, 20) for side in image))
            templates = self.array(self.pick([size, size, tuple(max(n - 5, 1) for n in image)]))
            return (images, templates), {"metric": self.pick(formulas.METRICS)}
        if operation in (tw.box_sum, tw.box_mean):
            size, options = self.window(image)
            return (images, size), options
        if operation is tw.resize:
            kernel = self.pick([*formulas.INTERPOLATIONS, "area"])
            options = {"interpolation": kernel, "antialias": self.pick([True, False])}
            return (self.array(image), self.size()), options
        if operation is tw.gaussian:
            sigma = self.number(0, 30) / 8, self.number(0, 30) / 8
            order = self.number(0, 2), self.number(0, 2)
            return (images, sigma), {"order": order, **self.extension()}
        if operation in (tw.convolve, tw.correlate):
            size, options = self.window(image)
            return (images, self.array(size)), options

        options = {"interpolation": self.pick(formulas.INTERPOLATIONS), **self.extension()}
        batch, dtype, shape = self.batch_that_broadcasts(), self.pick(REALS), self.size()
        if operation is tw.remap:
            points = random_points(self.rng, (*batch, *shape), image, dtype)
            return (images, self.lay_out(self.pick([np.array, np.round])(points))), options
        if operation is tw.warp_affine:
            matrices = self.lay_out(random_matrices(self.rng, batch, image, dtype))
        else:
            matrices = self.lay_out(random_homographies(self.rng, batch, np.maximum(image, shape)))
        return (images, matrices), {"shape": shape, "inverse": self.pick([False, True]), **options}


def check_a_call(device, operation, data):
    draws = Draws(data, [layout for layout in LAYOUTS if layout not in device.lacks_layouts])
    given, options = draws.call(operation)
    options["dtype"] = draws.pick([None, None, None, *REALS])
    arrays = [a for a in given if isinstance(a, np.ndarray)]
    before = [a.copy() for a in arrays]
    moved = [device.put(a) for a in arrays]
    passed = [*moved, *given[len(moved) :]]
    if operation in WITH_HOST_OPERANDS:
        passed[1] = (passed[1], given[1])[draws.number(0, 1)]
    hypothesis.note(f"{[(a.shape, a.strides, a.dtype.str) for a in arrays]} {options}")

    result = device.get(operation(*passed, **options, **device.keywords))
    formulas.assert_right(result, operation, *given, **options)

    # Again, into the middle of a larger array.
    layout = draws.pick(
        ["dense"] * 4 + [name for name in WRITABLE_LAYOUTS if name in draws.layouts]
    )
    memory = device.put(laid_out(np.full((3, *result.shape), 77, result.dtype), layout))
    middle = (1, ...)
    operation(*passed, **options, **device.keywords, out=memory[middle])
    after = device.get(memory)
    formulas.assert_right(after[middle].copy(), operation, *given, **options)
    after[middle] = 77
    assert (after == 77).all()

    for array, values in zip(moved, before, strict=True):
        np.testing.assert_array_equal(device.get(array), values)


@every(operation=OPERATIONS, emulated=False)
def test_random_calls(device, operation):
    # On a GPU, nearly every case compiles a kernel.
    usual = 10 if device.uses_gpu else 40
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("TILEWISE_EXAMPLES", usual)),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    settings(hypothesis.given(st.data())(lambda data: check_a_call(device, operation, data)))()
