import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from formulas import BOUNDARIES, INTERPOLATIONS
from samples import REALS, every, random, random_homographies, random_matrices


@every(interpolation=INTERPOLATIONS, boundary=BOUNDARIES, dtype=REALS, emulated=False)
def test_options(device, rng, interpolation, boundary, dtype):
    images, matrices = random(rng, (2, 40, 50), dtype), random_homographies(rng, (2,), (40, 50))
    inverse = dtype == "float32"
    device.check(
        tw.warp_perspective, images, matrices, (33, 70), inverse, interpolation, boundary, 2
    )


@every(scale=[1, -3, 1e-150, 1e150], emulated=False)
def test_a_multiple_of_an_affine_matrix(device, rng, scale):
    image, matrix = random(rng, (30, 40), "f8"), random_matrices(rng, (), (30, 40))
    result = device.run(tw.warp_perspective, image, scale * np.vstack([matrix, [0, 0, 1]]))
    assert_allclose(result, tw.warp_affine(image, matrix), atol=1e-9)


@every(interpolation=[*INTERPOLATIONS, "spline"], dtype=REALS, emulated=False)
def test_whole_positions_stay_whole(device, rng, interpolation, dtype):
    image = random(rng, (30, 40), dtype)
    matrix = np.array([[5, 0, 1], [0, 5, 1], [0, 0, 1]]) * 0.3
    result = device.run(
        tw.warp_perspective, image, matrix, (150, 200), False, interpolation, fill=np.nan
    )
    assert_array_equal(result[1::5, 1::5], image)


@every(boundary=BOUNDARIES, inverse=[False, True], emulated=False)
def test_the_horizon_takes_the_fill(device, rng, boundary, inverse):
    image, matrix = random(rng, (20, 30)), np.array([[1, 0, 0], [0, 1, 0], [0.1, 0, -0.7]])
    given = matrix if inverse else np.linalg.inv(matrix)
    result = device.run(
        tw.warp_perspective, image, given, inverse=inverse, boundary=boundary, fill=5
    )
    assert (result[:, 7] == 5).all()
    y, x = np.indices((20, 30))
    points = np.delete(np.stack([x, y], -1), 7, 1) / np.delete(0.1 * x - 0.7, 7, 1)[..., None]
    assert_allclose(
        np.delete(result, 7, 1), tw.remap(image, points, "linear", boundary, 5), atol=1e-5
    )


def test_unusable_matrices_give_nan(device):
    singular = np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]])
    matrices = np.stack(
        [singular, np.zeros((3, 3)), np.diag([1, np.inf, 1]), np.diag([np.nan, 1, 1])]
    )
    assert np.isnan(device.run(tw.warp_perspective, np.ones((5, 6)), matrices)).all()


@pytest.mark.large
def test_positions_at_the_far_corner(device):
    ramp = np.broadcast_to(np.arange(8192, dtype="f4") - 8100, (8192, 8192))
    matrix = np.array([[1.01, 0.02, 8000], [0.01, 0.99, 8000], [1e-6, -2e-6, 1]])
    y, x = np.indices((40, 50))
    u, _, w = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
    assert_allclose(
        device.run(tw.warp_perspective, ramp, matrix, (40, 50), True), u / w - 8100, atol=1e-4
    )
