import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from samples import TUNED_TYPES, every, random

KERNELS = ["nearest", "linear", "cubic", "area"]
SHAPES = [(1, 1), (7, 9), (21, 45), (21, 100), (63, 15), (50, 301)]


@every(interpolation=KERNELS, shape=SHAPES, antialias=[True, False], emulated=False)
def test_shapes(device, rng, interpolation, shape, antialias):
    device.check(tw.resize, random(rng, (2, 21, 45)), shape, interpolation, antialias)


@every(dtype=TUNED_TYPES, channels=[2, 3, 4, 300], emulated=False)
def test_types_and_colours(device, rng, dtype, channels):
    images = random(rng, (19, 12, channels), dtype)
    for shape in (6, 17), (30, 5):
        device.check(tw.resize, images, shape, "cubic", channel_axis=-1)


@every(
    shape=[(90, 150), (330, 500), (3, 2), (300, 1)],
    interpolation=["cubic", "area"],
    emulated=False,
)
@pytest.mark.large
def test_photos_of_several_tiles(device, rng, shape, interpolation):
    photo = random(rng, (290, 420, 3), "uint8")
    device.check(tw.resize, photo, shape, interpolation, channel_axis=-1, dtype="uint8")


@every(size=[(20_000, 2), (2, 20_000)], dtype=["f4", "f8"], emulated=False)
def test_long_sums_do_not_drift(device, size, dtype):
    device.check(tw.resize, np.full(size, 0.1, dtype), 1, "area")


@every(shape=[(15, 99), (5, 33), (45, 297), (3, 3), (5, 11)], interpolation=KERNELS, emulated=False)
def test_a_nan_reaches_only_through_weights_that_are_not_zero(device, rng, shape, interpolation):
    images = random(rng, (2, 15, 99))
    images[0, 7, 49] = images[1, 4, 98] = np.nan
    device.check(tw.resize, images, shape, interpolation)
    device.check(tw.resize, images.swapaxes(1, 2), shape[::-1], interpolation)


@every(interpolation=KERNELS, emulated=False)
def test_the_same_size_changes_nothing(device, rng, interpolation):
    images = random(rng, (13, 17))
    assert_array_equal(device.run(tw.resize, images, (13, 17), interpolation), images)


@every(shape=SHAPES, interpolation=["linear", "cubic"], emulated=False)
def test_equals_pillow(device, rng, shape, interpolation):
    pillow = pytest.importorskip("PIL.Image")
    image, kernel = random(rng, (37, 53)), getattr(pillow, f"BI{interpolation.upper()}")
    theirs = pillow.fromarray(image).resize(shape[::-1], kernel)
    assert_allclose(device.run(tw.resize, image, shape, interpolation), theirs, atol=2e-6)


def test_bad_arguments():
    image = np.ones((4, 5))
    assert tw.resize(image, (0, 3)).shape == (0, 3)
    for given, words in [
        ((image, -1), "shape is"),
        ((image[:0], 3), "images has shape .* empty"),
        ((image, 3, "spline"), "one of 'nearest', 'linear', 'cubic', 'area'"),
    ]:
        with pytest.raises(ValueError, match=words):
            tw.resize(*given)
