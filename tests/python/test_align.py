"""`align` on what real cameras give, and `stack`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import tilewise as tw
from motion_formulas import corner_error, seen_through, shifted, texture
from samples import every, turn

large = pytest.mark.large
SIDE = 192
Y, X = np.mgrid[:SIDE, :SIDE]
RADIUS = np.hypot(X - SIDE / 2, Y - SIDE / 2)
SHIFTS = np.array([(3.3, -2.1), (-4.6, 4.2), (0, 0)])


def spots(places, sigma, heights):
    across, down = (np.exp(-((X[0] - places[:, [i]]) ** 2) / (2 * sigma**2)) for i in (0, 1))
    return (down * heights[:, None]).T @ across


# Each scene gives a function that takes a new frame of it, moved by (x, y).
def hot_pixels(rng):
    scene, hot = 1000 + 40 * texture(rng, X.shape, 3), rng.random(X.shape) < 0.005
    return lambda shift: np.where(hot, 4095, rng.normal(shifted(scene, shift), 4))


def stars_and_hot_pixels(rng):
    places, heights = rng.uniform(0, SIDE, (12, 2)), rng.uniform(300, 4000, 12)
    hot = rng.uniform(500, 5000, X.shape) * (rng.random(X.shape) < 0.002)
    return lambda shift: rng.poisson(100 + spots(places + shift, 1.5, heights) + hot)


def cosmic_rays(rng):
    scene = 100 + 2 * texture(rng, X.shape, 3)
    return lambda s: rng.normal(shifted(scene, s), 0.3) + 6e4 * (rng.random(X.shape) < 1e-3)


def field_stop(rng):
    scene, lit = 100 + 3 * texture(rng, X.shape, 2), 1 - np.tanh((RADIUS - 55) / 1.5)
    return lambda shift: rng.normal(shifted(scene, shift) * lit, 1)


def vignetting(rng):
    scene, light = 1 + 0.02 * texture(rng, X.shape, 3), 200 * np.exp(-((RADIUS / 90) ** 2))
    return lambda shift: rng.normal(shifted(scene, shift) * light, 0.5)


def pattern_of_the_sensor(rng):
    scene, pattern = texture(rng, X.shape, 3), rng.standard_normal(X.shape)
    return lambda shift: rng.normal(shifted(scene, shift) + pattern, 0.1)


def lattice(rng):
    return lambda s: rng.normal(np.cos((X - s[0]) / 1.9) + np.cos((Y - s[1]) / 1.9), 0.2)


def half_a_photon(rng):
    places, heights = rng.uniform(0, SIDE, (50, 2)), rng.uniform(0.5, 2, 50)
    return lambda shift: rng.poisson(0.35 + spots(places + shift, 4, heights))


def lone_object(rng):
    return lambda s: rng.normal(spots(np.array([(80, 100)]) + s, 4, np.array([100])), 1)


def holes(rng):
    scene, hole = texture(rng, X.shape, 2), (rng.random(X.shape) < 0.1) | (RADIUS < 30)
    return lambda shift: np.where(hole, np.nan, shifted(scene, shift))


def reversed_contrast(rng):
    scene = texture(rng, X.shape, 2)
    return lambda shift: shifted(scene, shift) * (-1 if any(shift) else 1)


def frames_of(take, shifts):
    return np.array([take(shift) for shift in shifts], "f4")


def drift_error(matrices, shifts):
    assert (matrices[..., :2] == np.eye(2)).all()
    return np.hypot(*(matrices[..., 2] + shifts).T).max()


@large
@pytest.mark.parametrize(
    ("scene", "bar"),
    [
        *((each, 0.1) for each in (hot_pixels, stars_and_hot_pixels, cosmic_rays, field_stop)),
        *((each, 0.1) for each in (vignetting, lattice, lone_object)),
        *((each, 0.03) for each in (holes, reversed_contrast)),
        (half_a_photon, 0.6),
        (pattern_of_the_sensor, 0.6),
    ],
)
def test_what_cameras_give(device, rng, scene, bar):
    take = scene(rng)
    matrices = device.run(tw.align, frames_of(take, SHIFTS), take((0, 0)).astype("f4"))
    assert drift_error(matrices, SHIFTS) <= bar


@large
@every(dtype=["u1", "f8"], model=["translation", "affine"])
def test_an_image_against_itself_gives_exactly_no_motion(device, dtype, model):
    images = np.array([(X % 16 < 2) | (Y % 16 < 2), data.camera()[:SIDE, :SIDE]], dtype)
    assert_array_equal(device.run(tw.align, images, images, model), [np.eye(2, 3)] * 2)


@large
@every(period=[6, 11.3, 20.7, 32])
def test_a_grid_of_spots_gives_its_nearest_motion(device, rng, period):
    def take(shift):
        across, down = (np.cos(2 * np.pi / period * (X[0] - each)) for each in shift)
        return rng.normal(np.exp(2 * (across + down[:, None] - 2)), 0.05)

    shifts = rng.uniform(-0.44, 0.44, (6, 2)) * period
    matrices = device.run(tw.align, frames_of(take, shifts), take((0, 0)).astype("f4"))
    assert drift_error(matrices, shifts) <= 0.1


@large
@every(own=[(3.6, -14), (6.5, -5.1), (-1.5, 2)])
def test_the_rim_outvotes_a_third_in_the_middle(device, rng, own):
    reference, middle = texture(rng, (400, 400)), np.s_[85:315, 85:315]
    image = shifted(reference, (8, -7.4))
    image[middle] = shifted(reference, own)[middle]
    assert drift_error(device.run(tw.align, image, reference), (8, -7.4)) <= 0.05


@large
def test_a_narrow_field_stop_in_a_large_frame(device, rng):
    scene = 25 + texture(rng, (512, 512), 2)
    lit = np.hypot(*np.mgrid[-256:256, -256:256]) < 64
    shifts = np.array([(8.2, -13.8), (-29.8, 6.1), (0, 0)])
    frames = frames_of(lambda shift: shifted(scene, shift) * lit, shifts)
    assert drift_error(device.run(tw.align, frames, frames[2]), shifts) <= 0.02


@large
@pytest.mark.parametrize(("noise", "bar"), [(0, 0.002), (0.1, 0.003), (0.5, 0.01)])
def test_more_noise_gets_more_cells(device, rng, noise, bar):
    scene, shifts = texture(rng, (512, 512), 2), rng.uniform(-20, 20, (6, 2))
    frames = frames_of(lambda s: rng.normal(shifted(scene, s), noise), [*shifts, (0, 0)])
    errors = device.run(tw.align, frames[:-1], frames[-1])[..., 2] + shifts
    assert np.sqrt(np.mean(errors**2)) <= bar


@large
def test_particles_of_one_pixel_are_no_hot_pixels(device, rng):
    particles, shifts = 1000.0 * (rng.random(X.shape) < 0.003), np.array([(7, -4), (0, 0)])
    frames = frames_of(lambda s: rng.normal(np.roll(particles, s, (1, 0)), 5), [*shifts, (0, 0)])
    assert drift_error(device.run(tw.align, frames[:2], frames[2]), shifts) <= 0.02


@large
def test_unrelated_scenes_behind_the_same_hot_pixels(device, rng):
    frames = np.where(rng.random(X.shape) < 0.005, 99, texture(rng, (3, SIDE, SIDE), 2))
    assert np.isnan(device.run(tw.align, frames[1:], frames[0])).all()


@large
def test_an_overlap_of_a_fifth_and_a_search_that_ends_before_it(device):
    reference, image = (data.gravel()[y : y + 256, x : x + 256] for x, y in [(0, 0), (204, 9)])
    for search in None, (9, 204):
        matrix = device.run(tw.align, image, reference, search=search)
        assert drift_error(matrix, (-204, -9)) <= 0.01
    assert np.isnan(device.run(tw.align, image, reference, search=200)).all()


@large
def test_a_mask_hides_what_would_win(device, rng):
    reference = texture(rng, X.shape).astype("f4")
    image = np.where(X < 60, shifted(reference, (2, 1)), shifted(reference, (-6, 3))).astype("f4")
    masks = device.put(np.array([X < 60, X >= 0]))
    assert drift_error(device.run(tw.align, image, reference, mask=masks), [(2, 1), (-6, 3)]) < 0.02


@large
def test_the_score_is_a_correlation(device, rng):
    reference, noise = texture(rng, X.shape), np.array([0, 0.5, 1, 1000])
    images = rng.normal(np.roll(reference, 5, 1), noise[:, None, None])
    found = tw.align(*map(device.put, (images, reference)), return_score=True, **device.keywords)
    matrices, scores = map(device.get, found)
    assert_allclose(scores, 1 / np.hypot(1, noise), 0, 0.06)
    assert np.isnan(matrices).all((1, 2)).tolist() == [False, False, False, True]


@large
def test_no_frame_locks_onto_its_own_noise_in_a_mean(device, rng):
    shifts = rng.uniform(-2, 2, (16, 2))
    frames = frames_of(half_a_photon(rng), shifts)
    matrices = device.run(tw.align, frames[:4], frames.mean(0))
    assert drift_error(matrices, (shifts - shifts.mean(0))[:4]) <= 0.6


@large
@pytest.mark.parametrize(("scene", "bar"), [(half_a_photon, 0.7), (stars_and_hot_pixels, 0.1)])
def test_movies_are_laid_on_their_middle_frames(device, rng, scene, bar):
    shifts = rng.uniform(-6, 6, (2, 7, 2))
    matrices = device.run(tw.align, np.array([frames_of(scene(rng), each) for each in shifts]))
    assert_array_equal(matrices[:, 3], [np.eye(2, 3)] * 2)
    assert drift_error(matrices, shifts - shifts[:, 3:4]) <= bar


@large
def test_a_faint_movie_whose_mean_takes_several_pieces(device, rng):
    scene, shifts = texture(rng, (1024, 1030), 4), rng.integers(-5, 6, (11, 2))
    frames = frames_of(lambda s: np.roll(scene, s, (1, 0)), shifts)
    frames += 8 * rng.standard_normal(frames.shape, "f4")
    assert drift_error(device.run(tw.align, frames), shifts - shifts[5]) <= 0.4


@large
@every(axis=[-1, -3])
def test_colours_move_together(device, rng, axis):
    scene, shifts = texture(rng, (64, 80)), np.array([(2.3, -1), (0, 0), (-3, 0.4)])
    grey = frames_of(lambda shift: shifted(scene, shift), shifts)
    planes = np.stack([0 * grey, grey, 2 * grey + 1, np.flip(grey, 0)], axis)
    frames = np.moveaxis(np.moveaxis(planes, axis, 0)[:3], 0, axis)  # As without an alpha.
    for reference in [], [frames[1]]:
        matrices = device.run(tw.align, frames, *reference, channel_axis=axis)
        assert drift_error(matrices, shifts) <= 0.02
    mean = np.moveaxis(device.run(tw.stack, frames, matrices, channel_axis=axis), axis, 0)
    assert_allclose(mean, tw.stack(np.moveaxis(frames, axis, 0), matrices), 0, 1e-5)


@pytest.mark.emulated
def test_a_small_masked_movie(device, rng):
    scene, shifts = 128 + 30 * texture(rng, (40, 44)), np.array([(2.3, -1), (0, 0), (-3, 0.4)])
    frames = frames_of(lambda shift: shifted(scene, shift), shifts).astype("u1")
    frames[:, :, :6] = rng.integers(0, 255, (40, 6))
    matrices = device.run(tw.align, frames, mask=device.put(X[:40, :44] >= 6))
    assert drift_error(matrices, shifts) <= 0.03


@large
def test_a_turning_movie_stacks_to_its_middle_frame(device):
    truths = [turn(angle, np.array([90, 100])) for angle in (0.1, -0.05, 0, 0.02)]
    frames = np.array([seen_through(data.camera(), each, X.shape) for each in truths], "f4")
    matrices = device.run(tw.align, frames, model="rigid")
    assert max(map(corner_error, matrices, truths, [X.shape] * 4)) <= 0.05
    assert abs(device.run(tw.stack, frames, matrices) - frames[2])[2:-2, 2:-2].mean() < 1.5


def mean_of_warps(images, matrices, weights, interpolation):
    warps = tw.warp_affine(images, matrices, interpolation=interpolation, fill=np.nan)
    weights = ~np.isnan(warps) * np.asarray(weights)[..., None, None]
    with np.errstate(invalid="ignore"):
        return np.nansum(warps * weights, -3) / weights.sum(-3)


@every(interpolation=["nearest", "cubic"])
def test_stack_leaves_out_what_is_missing(device, rng, interpolation):
    images = rng.random((2, 4, 20, 23), "f4")
    matrices = np.array([turn(angle, np.array([5, 9])) for angle in (0.3, 0.2, 0.1, np.nan)])
    images[0, 1, 8, 8], weights = np.nan, rng.random((3, 1, 4), "f4")
    found = device.run(tw.stack, images, matrices, weights, interpolation)
    assert_allclose(found, mean_of_warps(images, matrices, weights, interpolation), 0, 1e-5)
    assert 0 < np.isnan(found).mean() < 0.3


@large
@every(weights=[None, [2.0], np.arange(21.0)], emulated=False)
def test_stack_of_many_large_frames(device, rng, weights):
    images = rng.integers(0, 255, (21, 500, 600), "u1")
    matrices = np.eye(2, 3) + rng.uniform(-9, 9, (21, 2, 1)) * [0, 0, 1]
    found = device.run(tw.stack, images, matrices, weights)
    expected = mean_of_warps(images, matrices, 1 if weights is None else weights, "cubic")
    assert_allclose(found, expected, 0, 1e-3)


@large
@every(interpolation=["nearest", "linear", "cubic"], dtype=["u2", "f8"])
def test_stack_of_many_small_frames_under_every_motion(device, rng, interpolation, dtype):
    images = rng.integers(0, 999, (2, 70, 37, 90)).astype(dtype)[..., ::-2]
    matrices = np.eye(2, 3) + rng.uniform(-4, 4, (70, 2, 1)) * [0, 0, 1]
    matrices[::2, :, :2] += rng.uniform(-0.1, 0.1, (35, 2, 2))
    matrices[::3] = matrices[::3].round()
    weights = rng.integers(0, 3, 70)
    found = device.run(tw.stack, images, matrices, weights, interpolation)
    assert_allclose(found, mean_of_warps(images, matrices, weights, interpolation), 0, 1e-3)


def test_stack_does_not_darken_the_border(device):
    matrices = np.array([np.eye(2, 3), [[1, 0, 2.5], [0, 1, -3.5]], np.full((2, 3), np.nan)])
    assert_allclose(device.run(tw.stack, np.ones((3, 9, 9), "f4"), matrices), 1, 1e-6)


def test_lazy_and_labelled_movies(rng):
    da, xr = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    movies = np.array(
        [[shifted(scene, (i, 1)) for i in range(3)] for scene in texture(rng, (2, 40, 48))]
    )
    lazy = xr.DataArray(da.from_array(movies, (1, 1, 20, 48)), dims=("run", "time", "y", "x"))
    matrices = tw.align(lazy)
    mean = tw.stack(lazy, matrices)
    assert (matrices.dims[:2], mean.dims) == (("run", "time"), ("run", "y", "x"))
    assert_array_equal(matrices, tw.align(movies))
    assert_array_equal(mean, tw.stack(movies, tw.align(movies)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.align(X), "align: .* pass a reference"),
        (lambda: tw.align(X, X, search=-1), "align: search .* at least 0"),
        (lambda: tw.align(X, X, mask=X[1:]), "align: mask .* differ in rows or columns"),
        (lambda: tw.locate(X, X[2:], mask=X), "locate: mask .* differ in rows or columns"),
        (lambda: tw.stack([X] * 3, [np.eye(3)] * 2), "stack: .* K = 3 and matrices .* K = 2"),
        (lambda: tw.stack([X] * 3, np.eye(3), [1, 2]), "stack: .* K = 3 and weights .* K = 2"),
        (lambda: tw.stack(np.zeros((0, 4, 4)), np.eye(3)), "stack: .* at least one image"),
        (lambda: tw.stack([X], np.eye(3), None, "area"), "stack: interpolation .*'cubic'"),
        (lambda: tw.stack([X], np.eye(3), None, "spline"), "stack: interpolation .*'cubic'"),
        (lambda: tw.locate(X, X[2:], refine="deform"), "locate: refine .*'gradient'"),
        (lambda: tw.align(np.zeros((2, 0, 40, 40)), channel_axis=1), "align: .* no colour"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        call()
