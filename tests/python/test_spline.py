"""`interpolation="spline"` in remap and the warps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from formulas import BOUNDARIES
from samples import REALS, every, random, random_homographies, random_matrices, random_points

SPLINE = {"interpolation": "spline"}


@every(boundary=BOUNDARIES, dtype=REALS, size=[(1, 2), (20, 31)], emulated=False)
def test_in_and_around_the_image(device, rng, boundary, dtype, size):
    points = random_points(rng, (2, 1, 9, 11), size, dtype)
    points[0] += rng.uniform(-35, 35, points[0].shape)
    device.check(tw.remap, random(rng, (3, *size), dtype), points, "spline", boundary, 1.5)


@pytest.mark.parametrize(
    ("operation", "make", "dtype"),
    [
        (tw.warp_affine, random_matrices, "uint8"),
        (tw.warp_perspective, random_homographies, "float32"),
    ],
)
@pytest.mark.large
def test_warps_of_photos(device, rng, operation, make, dtype):
    photos, matrices = random(rng, (2, 9, 13, 3), "uint8"), make(rng, (2,), (9, 13))
    device.check(operation, photos, matrices, **SPLINE, channel_axis=-1, dtype=dtype)


@every(boundary=BOUNDARIES, emulated=False)
def test_equals_scipy(device, rng, boundary):
    ndimage = pytest.importorskip("scipy.ndimage")
    image, points = random(rng, (40, 50), "f8"), random_points(rng, (20, 30), (40, 50), "f8")
    mode = f"grid-{boundary}" if boundary in ("constant", "wrap") else boundary
    theirs = ndimage.map_coordinates(image, [points[..., 1], points[..., 0]], mode=mode, cval=2)
    assert_allclose(device.run(tw.remap, image, points, "spline", boundary, 2), theirs, atol=1e-9)


@every(dtype=REALS, emulated=False)
def test_whole_positions_and_the_far_fill_are_exact(device, rng, dtype):
    image = random(rng, (30, 40), dtype)
    image[3, 4] = np.nan
    result = device.run(
        tw.warp_affine, image, [[3, 0, 0], [0, 3, 0]], (90, 240), **SPLINE, fill=0.1
    )
    assert_array_equal(result[::3, :120:3], image)
    assert (result[:, 220:] == result.dtype.type(0.1)).all()


@every(dtype=REALS, emulated=False)
def test_a_nan_reaches_at_most_32_pixels(device, rng, dtype):
    image = random(rng, (90, 90), dtype)
    image[45, 45] = np.nan
    result = device.run(tw.warp_affine, image, [[1, 0, 0.5], [0, 1, 0.5]], **SPLINE)
    assert np.isnan(result[45, 45])
    assert abs(np.argwhere(np.isnan(result)) - 45.5).max() <= 32


@pytest.mark.large
def test_a_large_batch_comes_in_pieces(device, rng):
    images, points = random(rng, (2500, 2, 2), "f8"), random_points(rng, (2, 2500, 1, 3), (2, 2))
    result = device.run(tw.remap, images, points, "spline")
    for some in np.s_[:3], np.s_[-3:]:
        assert_allclose(
            result[:, some], tw.remap(images[some], points[:, some], "spline"), atol=1e-12
        )
