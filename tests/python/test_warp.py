"""`affine_grid`, `remap` and `warp_affine`."""

import numpy as np
import pytest

import tilewise as tw
from formulas import BOUNDARIES, INTERPOLATIONS, assert_right
from samples import REALS, every, random, random_matrices, random_points, turn

IMAGE = (13, 18)


def with_third_row(matrices):
    third = np.broadcast_to(np.array([0, 0, 1], matrices.dtype), (*matrices.shape[:-2], 1, 3))
    return np.concatenate([matrices, third], -2)


@every(shape=[1, (7, 5), (32, 32), (33, 301)], dtype=REALS)
def test_affine_grid(device, rng, shape, dtype):
    device.check(tw.affine_grid, random(rng, (3, 2, 3), dtype), shape)


@every(interpolation=INTERPOLATIONS, boundary=BOUNDARIES, dtype=REALS)
def test_remap(device, rng, interpolation, boundary, dtype):
    points = random_points(rng, (3, 11, 21), IMAGE, dtype)
    points[0] *= 9  # Several periods away.
    points[1] = np.round(points[1] * 2) / 2  # Whole positions, and ties for `nearest`.
    device.check(tw.remap, random(rng, (3, *IMAGE), dtype), points, interpolation, boundary, 2.5)


@every(interpolation=INTERPOLATIONS, boundary=BOUNDARIES, inverse=[False, True])
def test_warp_affine(device, rng, interpolation, boundary, inverse):
    images, matrices = random(rng, (3, *IMAGE)), random_matrices(rng, (3,), IMAGE)
    device.check(tw.warp_affine, images, matrices, (20, 35), inverse, interpolation, boundary, 2.5)


@every(operation=[tw.remap, tw.warp_affine], interpolation=INTERPOLATIONS, boundary=BOUNDARIES)
def test_many_images_with_the_same_positions(device, rng, operation, interpolation, boundary):
    if operation is tw.remap:
        positions = random_points(rng, (6, 9), (5, 7))
        positions[0, :3] = (np.nan, 1), (-40.5, 2), (3, 2)
    else:
        positions = random_matrices(rng, (), (5, 7))
    options = {"interpolation": interpolation, "boundary": boundary, "fill": 2.5}
    device.check(operation, random(rng, (1001, 5, 7)), positions, **options)


@every(interpolation=INTERPOLATIONS, dtype=["uint8", "float32", "float64"], emulated=False)
def test_warp_of_a_larger_image(device, rng, interpolation, dtype):
    images = random(rng, (130, 203), dtype)
    device.check(tw.warp_affine, images, turn(0.5, (101, 65)), interpolation=interpolation)


@every(scale=[0.02, 30], boundary=["constant", "mirror"], emulated=False)
def test_strong_zooms(device, rng, scale, boundary):
    matrix = turn(0.3, (9, 6)) * scale
    device.check(tw.warp_affine, random(rng, (90, 70)), matrix, boundary=boundary)


@every(image=[(1, 1), (1, 5), (2, 1)], boundary=BOUNDARIES, emulated=False)
def test_images_smaller_than_the_cubic_kernel(device, rng, image, boundary):
    points = random_points(rng, (11, 21), image)
    device.check(tw.remap, random(rng, image), points, "cubic", boundary, 2.5)


@every(interpolation=INTERPOLATIONS, emulated=False)
def test_whole_positions_return_the_input_exactly(device, rng, interpolation):
    image = random(rng, IMAGE) * np.float32(10.0) ** rng.integers(-20, 20, IMAGE).astype("f4")
    image[3, 4], image[0, 0], image[7, 17] = np.nan, np.inf, np.nan
    quarter_turn = np.array([[0, 1, 0], [-1, 0, IMAGE[1] - 1]], float)
    options = {"interpolation": interpolation, "fill": np.nan}
    turned = device.run(tw.warp_affine, image, quarter_turn, IMAGE[::-1], **options)
    np.testing.assert_array_equal(turned, np.rot90(image))
    points = np.stack(np.indices(IMAGE, "f4")[::-1], -1)
    np.testing.assert_array_equal(device.run(tw.remap, image, points, **options), image)


@every(interpolation=INTERPOLATIONS, emulated=False)
def test_nan_reaches_only_non_zero_weights(device, rng, interpolation):
    images, points = random(rng, (3, *IMAGE)), random_points(rng, (3, 11, 21), IMAGE)
    images[:, 5, 6] = images[:, 0, 17] = np.nan
    images[:, 9, 2] = np.inf
    points[1, ..., 0] = np.round(points[1, ..., 0])
    points[2] = np.round(points[2])
    device.check(tw.remap, images, points, interpolation)


@every(interpolation=INTERPOLATIONS, boundary=BOUNDARIES, emulated=False)
def test_points_that_are_nan_or_far_away(device, rng, interpolation, boundary):
    image = random(rng, IMAGE)
    nans = np.array([[[np.nan, 1], [1, np.nan], [np.nan, 400], [2, 3]]], "f4")
    device.check(tw.remap, image, nans, interpolation, boundary, 7)

    far = np.array([[[x, 2], [3, x]] for x in (3e9, -3e9, 1e30, -1e30, np.inf, -np.inf)], "f4")
    if boundary in ("constant", "nearest"):
        device.check(tw.remap, image, far, interpolation, boundary, 7)
    else:
        values = device.run(tw.remap, image, far, interpolation, boundary)
        assert np.isin(values[:4], image).all()
        assert np.isnan(values[4:]).all()


@pytest.mark.emulated
def test_bad_matrices_give_nan_for_their_own_items(device, rng):
    matrices = with_third_row(random_matrices(rng, (7,), IMAGE))
    matrices[1, 0, 2] = np.nan
    matrices[2, 1, 0] = np.inf
    matrices[3, 2, 0] = np.nan
    matrices[4] = 0
    matrices[5, :2, :2] = [[1, 2], [2, 4]]
    images = random(rng, (7, *IMAGE))
    for result, bad in [
        (device.check(tw.affine_grid, matrices, IMAGE), [1, 2, 3, 4]),
        (device.check(tw.warp_affine, images, matrices, inverse=True), [1, 2, 3, 4]),
        (device.check(tw.warp_affine, images, matrices), [1, 2, 3, 4, 5]),
    ]:
        assert np.isnan(result[bad]).all()


def test_a_fitted_matrix_is_affine(device, rng):
    corners = np.column_stack([rng.uniform(0, 18, (6, 2)), np.ones(6)])
    exact = with_third_row(turn(0.3, np.array([9, 6])))
    fitted = np.stack(
        [
            np.linalg.lstsq(corners, corners @ exact.T)[0].T,
            exact @ corners.T @ np.linalg.pinv(corners.T),
        ]
    )
    assert (fitted[:, 2] != (0, 0, 1)).any()
    image = random(rng, IMAGE)
    assert np.isfinite(device.check(tw.warp_affine, image, fitted)).all()
    assert np.isfinite(device.check(tw.affine_grid, fitted, IMAGE)).all()


@pytest.mark.parametrize("inverse", [False, True])
def test_affine_means_within_a_ten_thousandth_of_a_pixel(device, rng, inverse):
    # The matrix applies to the image's pixels, or with `inverse` to the result's.
    image, shape = random(rng, (5, 21)), (5, 201)
    last = (shape if inverse else image.shape)[1] - 1
    near, far = (np.array([[1, 0, 0], [0, 1, 0], [g / last**2, 0, 1]]) for g in (0.9e-4, 1.1e-4))
    warped = device.run(tw.warp_affine, image, near, shape, inverse)
    assert np.array_equal(warped[:, :21], image)
    with pytest.raises(ValueError, match="not affine"):
        device.run(tw.warp_affine, image, far.tolist(), shape, inverse)
    if device.xp is not np:  # Only a kernel can read the matrix there.
        assert np.isnan(device.run(tw.warp_affine, image, far, shape, inverse)).all()


def test_a_matrix_that_is_not_affine_is_refused_with_a_remedy_that_works(rng):
    image = random(rng, IMAGE, "float64")
    good = with_third_row(random_matrices(rng, (3,), IMAGE))
    expected = tw.warp_affine(image, good, inverse=True)
    homography = good + np.outer([0, 0, 1], [1e-3, 0, 0])
    for call in (lambda m: tw.warp_affine(image, m), lambda m: tw.affine_grid(m, IMAGE)):
        with pytest.raises(ValueError, match=r"transpose.*swapaxes\(-1, -2\)"):
            call(good.swapaxes(-1, -2))
        with pytest.raises(ValueError, match="divide it by its last element"):
            call(good * 2)
        with pytest.raises(ValueError, match="homography.*warp_perspective"):
            call(homography)
    scaled = good * 2
    assert np.array_equal(tw.warp_affine(image, scaled / scaled[:, 2:, 2:], inverse=True), expected)
    y, x = np.indices(IMAGE)
    points = np.stack([x, y, np.ones(IMAGE)], -1) @ homography[0].T
    assert_right(
        tw.remap(image, points[..., :2] / points[..., 2:]),
        tw.remap,
        image,
        points[..., :2] / points[..., 2:],
    )


@every(factor=[3, 5, 7, 49], interpolation=INTERPOLATIONS, dtype=REALS, images=[1, 40])
def test_whole_positions_are_whole(device, rng, factor, interpolation, dtype, images):
    image = random(rng, (images, 4, 5), dtype)
    matrix = np.array([[factor, 0, 1], [0, factor, 1]], float)
    shape = 3 * factor + 2, 4 * factor + 2
    large = device.run(tw.warp_affine, image, matrix, shape, False, interpolation, fill=np.nan)
    assert np.array_equal(large[:, 1::factor, 1::factor], image)
    if interpolation == "linear":
        assert np.isfinite(large[:, 1:, 1:]).all()


@every(factor=[6, 10, 14])
def test_nearest_rounds_exact_halves_up(device, factor):
    image = np.arange(40.0).reshape(1, -1)
    matrix = np.array([[factor, 0, 1], [0, 1, 0]], float)
    large = device.run(tw.warp_affine, image, matrix, (1, 39 * factor), False, "nearest")
    assert np.array_equal(large[0], (np.arange(39 * factor) - 1 + factor // 2) // factor)


@pytest.mark.large
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize(
    "matrix",
    [[[1, 0, 0.5], [0, 3, 0.5]], [[1, 0, 0.1], [0, 1, -0.7]], [[0.9, 0.3, 2], [-0.2, 1.1, 7]]],
)
def test_out_changes_no_pixel(device, rng, matrix, interpolation):
    image = random(rng, (1700, 1500), "float64")
    options = {"interpolation": interpolation, "fill": 0.1}
    dense = device.run(tw.warp_affine, image, matrix, **options)
    out = device.put(np.zeros((1700, 1500), order="F"))
    tw.warp_affine(device.put(image), matrix, out=out, **options, **device.keywords)
    assert np.array_equal(device.get(out), dense)
    if interpolation == "nearest":
        assert np.array_equal(dense, tw.warp_affine(image, matrix, **options))


def test_singular_means_within_the_entries_rounding(device, rng):
    matrices = with_third_row(random_matrices(rng, (7,), IMAGE))
    matrices[0, :2, :2] = [[0.1, 0.2], [0.3, 0.6]]
    matrices[1, :2, :2] = [[0.1, 0.3], [0.3, 0.9]]
    matrices[2, :2, :2] = [[0.1, 0.7], [0.3, 2.1]]
    matrices[3, :2, :2] = [[1 / 3, 1], [1, 3]]
    matrices[4, :2, :2] = 0
    # Both take the pixel (1, 0) to the origin.
    matrices[5, :2] = [[0.1, 0.3, -0.1], [0.3, 0.9 + 1e-14, -0.3]]
    matrices[6, :2] = [[1e-100, 0, -1e-100], [0, 1e-100, 0]]
    images = random(rng, (7, *IMAGE))
    result = device.run(tw.warp_affine, images, matrices)
    assert np.isnan(result[:5]).all()
    assert not np.isnan(result[5:]).any()
    np.testing.assert_allclose(result[5:, 0, 0], images[5:, 0, 1], atol=1e-6)


def test_float32_matrices_are_inverted_in_float64(device, rng):
    matrix = np.array([[1, 1, 0.25], [1, 1 + 2**-9, 0.25]], "f4") * np.float32(333.3)
    device.check(tw.warp_affine, random(rng, IMAGE, "float64"), matrix, boundary="wrap")


@pytest.mark.large
@every(interpolation=["linear", "cubic"], emulated=False)
def test_positions_hold_in_a_huge_image(device, interpolation):
    """Alternating columns turn an error of position into an error of value."""
    side = 8192
    row = (np.arange(side) % 2).astype("f4")[None]
    matrix = turn(0.01, (4000.3, 4100.7))
    options = (True, interpolation, "nearest")
    image = np.broadcast_to(row, (side, side))
    warped = device.run(tw.warp_affine, image, matrix, None, *options)
    for top in (0, 4093, side - 4):
        from_top = matrix + np.outer(matrix[:, 1], (0, 0, top))
        assert_right(warped[top : top + 4], tw.warp_affine, row, from_top, (4, side), *options)


def test_float64_points_keep_their_precision_on_float32_images(device, rng):
    image = (np.arange(8192) % 2).astype("f4")[None]
    points = np.stack([rng.uniform(8000, 8190, (11, 21)), np.zeros((11, 21))], -1)
    device.check(tw.remap, image, points)


@every(interpolation=["linear", "cubic"], boundary=BOUNDARIES, emulated=False)
def test_zooms_and_flips(device, rng, interpolation, boundary):
    for dtype, fill in ("float32", 0), ("float64", 0), ("uint16", 2.5):
        images = random(rng, (2, 60, 170), dtype)
        for across, down in (3, 2.7), (-1, 1), (0.6, -0.8), (1.01, 0.3):
            matrix = np.array([[across, 0, 160 * (across < 0) - 3], [0, down, 50 * (down < 0) + 2]])
            options = {"interpolation": interpolation, "boundary": boundary, "fill": fill}
            device.check(tw.warp_affine, images, matrix, (70, 141), **options)


@pytest.mark.large
@every(boundary=["nearest", "reflect"], emulated=False)
def test_bands_change_no_bit_of_a_zoom(device, rng, boundary):
    image = random(rng, (2500, 300), "float64")
    others = [[0.7, 0, -3.3], [0, 2.15, 0.2]], (1100, 1000), True, "cubic", boundary
    out = device.put(np.zeros((1100, 1001)))[:, 1:]
    tw.warp_affine(device.put(image), *others, out=out, **device.keywords)
    np.testing.assert_array_equal(device.get(out), device.run(tw.warp_affine, image, *others))
