"""`track` in a single pass, its options, and `points`. test_deform.py covers deformation."""

import dataclasses

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import motion_formulas
import tilewise as tw
from bench.extras import scenes
from motion_formulas import shifted, texture
from samples import LAYOUTS, every, laid_out
from tilewise import Status

large = pytest.mark.large
either_method = pytest.mark.parametrize("refine", ["deform", "gradient"])


def linear(slopes, shift=(0, 0)):
    return lambda points: (points - scenes.MIDDLE) @ np.transpose(slopes) + shift


def assert_everywhere(field, shift, tolerance):
    assert_allclose(field.shift, np.broadcast_to(shift, field.shift.shape), 0, tolerance)


@pytest.mark.emulated
def test_track_locates_windows_and_validates_them(device, rng):
    reference = texture(rng, (70, 81)).astype("f4")
    images = np.array([shifted(reference, s) for s in [(2.6, -0.4), (-0.7, 1.2)]], "f4")
    images[0, 20:42, 20:50] = texture(rng, (22, 30))
    images[0, 50:62, 50:64] = reference[51:63, 52:66]
    images[1, 28:46, 32:54] = np.nan
    options = {"window": (12, 14), "search": (2, 3), "step": (7, 8), "refine": "gradient"}
    regions = sliding_window_view(images, (18, 22), (1, 2))[:, ::7, ::8]
    templates = sliding_window_view(reference[3:-3, 4:-4], (12, 14))[::7, ::8]
    found = device.run_all(tw.locate, regions, templates)

    for validate in False, True:
        field = device.run_all(tw.track, images, reference, **options, validate=validate)
        fails = validate & np.array([motion_formulas.outliers(each) for each in found.shift])
        status = np.where(fails & (found.status == Status.ok), Status.outlier, found.status)
        assert_array_equal(field.status, status)
        assert_allclose(field.score, found.score, 0, 1e-4)
        expected = np.where((status == Status.ok)[..., None], found.shift, np.nan)
        assert_allclose(field.shift, expected, 0, 1e-4)
    assert set(field.status.flat) == set(Status)
    assert_allclose(field.shift[0, -1, 0], (2.6, -0.4), 0, 0.02)
    y, x = np.indices(field.centres.shape[:2])
    assert_array_equal(field.centres, np.stack([10.5 + 8 * x, 8.5 + 7 * y], -1))


def test_track_with_every_batch_axis_in_use(device, rng):
    reference = texture(rng, (20, 22)).astype("f4")
    images = np.broadcast_to(np.roll(reference, 1, 1), (2, 1, 2, 1, 2, 1, 2, 1, 20, 22))
    gains = rng.uniform(1, 2, (2, 1, 2, 1, 2, 1, 2, 1, 1)).astype("f4")
    field = device.run_all(tw.track, images.copy(), gains * reference, 8, 2)
    assert_allclose(field.shift, np.broadcast_to((1, 0), (*[2] * 8, 2, 3, 2)), 0, 1e-4)


@every(dtype=["float32", "float64"])
def test_points_interpolate_fill_and_extend(device, rng, dtype):
    blank = np.zeros((4, 60, 75), dtype)
    field = tw.track(blank, blank, (10, 12), 2, (7, 9))
    whole = np.array(
        [rng.standard_normal((7, 7, 2)), *[field.centres @ [[2, 3], [-1, 4]] / 99] * 3]
    )
    gaps = whole.copy()
    gaps[1, 2:4, 2:5] = gaps[2] = gaps[3] = np.nan
    whole[2] = gaps[2, 1, 5] = 3, -2
    edited = dataclasses.replace(field, shift=device.put(gaps.astype(dtype)), status=None)
    points = device.get(edited.points((58, 80)))
    assert points.dtype == dtype
    expected = [motion_formulas.points(field.centres, each, (58, 80)) for each in whole[:3]]
    assert_allclose(points[:3], expected, 0, 300 * np.finfo(dtype).eps)
    assert np.isnan(points[3]).all()


@every(shape=[(1, 400_000), (400_000, 1)])
def test_a_gap_so_long_that_searching_it_from_each_cell_would_take_minutes(device, shape):
    shift = np.full((*shape, 2), np.nan)
    shift[0, 0], shift[-1, -1] = (1, 2), (5, -6)
    points = device.get(tw.Field(None, device.put(shift), *[None] * 4, (0, 0, 1, 1)).points(shape))
    pixels = np.moveaxis(np.indices(shape)[::-1], 0, -1)
    assert_allclose(
        points - pixels, np.linspace((1, 2), (5, -6), 400_000).reshape(shift.shape), 0, 1e-9
    )


@large
@either_method
@pytest.mark.parametrize(
    ("slopes", "step"), [([[0, -0.035], [0.035, 0]], 64), ([[0, 0.05], [0, 0]], 32)]
)
def test_smooth_turns_and_shear_are_kept_to_the_rim(device, rng, refine, slopes, step):
    field = device.run_all(tw.track, *scenes.painted(rng, linear(slopes)), step=step, refine=refine)
    assert_allclose(field.shift, linear(slopes)(field.centres), 0, 0.2)
    assert_allclose(field.gradient, np.broadcast_to(slopes, field.gradient.shape), 0, 0.01)
    assert_allclose(field.vorticity, slopes[1][0] - slopes[0][1], 0, 0.015)


@large
@either_method
def test_flow_along_a_wall_is_kept(device, rng, refine):
    def flow(points):
        return np.tanh(points[..., 1:] / 60) * [7, 0]

    field = device.run_all(tw.track, *scenes.painted(rng, flow), 24, step=24, refine=refine)
    assert_allclose(field.shift, flow(field.centres), 0, 0.4)


@large
def test_the_sigma_of_a_single_pass_has_the_size_of_its_errors(device, rng):
    field = device.run_all(
        tw.track, *scenes.painted(rng, linear(np.zeros((2, 2)), 1.3)), refine="gradient"
    )
    assert 0.5 < (abs(field.shift - 1.3) < field.sigma).mean() < 0.85


@large
@either_method
@pytest.mark.parametrize(("shape", "window", "step"), [((150, 150), 16, 4), ((60, 64, 64), 32, 4)])
def test_unrelated_noise_gives_no_vectors(device, rng, refine, shape, window, step):
    pair = texture(rng, (2, *shape)).astype("f4")
    field = device.run_all(tw.track, *pair, window, step=step, refine=refine)
    assert (field.status == Status.ok).mean() <= 0.02 < 0.7 < (field.status == Status.weak).mean()
    for values in field.shift, field.sigma, field.gradient[..., 0, :], field.gradient[..., 1, :]:
        assert np.isnan(values[field.status != Status.ok]).all()


@either_method
def test_what_lies_under_a_mask_changes_nothing(device, rng, refine):
    reference = texture(rng, (70, 120)).astype("f4")
    pair = np.array([shifted(reference, (1.4, -0.7)), reference], "f4")
    mask = np.array([np.indices(reference.shape)[1] >= left for left in (45, 0)])
    options = {"window": 16, "search": 3, "refine": refine}
    field = device.run_all(
        tw.track, *np.where(mask[0], pair, 1e9), **options, mask=device.put(mask)
    )
    with_nan = device.run_all(tw.track, *np.where(mask[0], pair, np.nan), **options)
    assert_allclose(field.shift[0], with_nan.shift, 0, 1e-4)
    x = field.centres[..., 0]
    assert (field.status[0][x < 36] == Status.undefined).all()
    assert_allclose(field.shift[0][x > 45] - (1.4, -0.7), 0, 0, 0.1)
    assert (field.status[1][x < 36] != Status.ok).all()


@large
@either_method
@pytest.mark.parametrize("kind", ["tuple", "shifts", "matrices", "host matrices", "field"])
def test_the_search_counts_from_the_guess(device, rng, refine, kind):
    reference = texture(rng, (150, 200)).astype("f4")
    shifts = np.array([(41.3, -20.6), (39.6, -18.5)])
    images = np.array([shifted(reference, each) for each in shifts], "f4")
    matrices = np.array([[[1, 0, -x], [0, 1, -y]] for x, y in shifts.round()], "f4")
    guess = {
        "tuple": lambda: (40, -20),
        "shifts": lambda: device.put(shifts.astype("i2")),
        "matrices": lambda: device.put(matrices),
        "host matrices": lambda: matrices,
        "field": lambda: tw.track(*map(device.put, (images, reference)), 40, 50, **device.keywords),
    }[kind]()
    field = device.run_all(tw.track, images, reference, 16, 3, refine=refine, guess=guess)
    x, y = np.moveaxis(field.centres, -1, 0)
    assert_allclose(field.shift[:, (x < 145) & (y > 35)] - shifts[:, None], 0, 0, 0.02)
    assert (
        np.isnan(device.run_all(tw.track, images, reference, 16, 3, refine=refine).shift).mean()
        > 0.97
    )


@either_method
def test_the_colours_move_together(device, rng, refine):
    reference = np.zeros((60, 90, 3), "f4")
    for colour in range(3):
        reference[:, 30 * colour :, colour] = texture(rng, (60, 90))[:, 30 * colour :]
    images = np.roll(reference, (1, -2), (0, 1))[None]
    field = device.run_all(tw.track, images, reference, 16, 3, refine=refine, channel_axis=-1)
    assert field.shift.shape == (1, 5, 9, 2)
    assert_everywhere(field, (-2, 1), 0.01)


@every(layout=LAYOUTS, emulated=False)
def test_any_layout_type_and_scale(device, rng, layout):
    reference = 128 + 25 * texture(rng, (50, 67))
    pair = np.array([np.roll(reference, (-1, 2), (0, 1)), reference]).round()
    for scaled in pair.astype("u1"), (1e-25 * pair).astype("f4"), 1e200 * (pair + 1e9):
        field = device.run_all(tw.track, *(laid_out(each, layout) for each in scaled), (12, 18), 3)
        assert field.sigma.dtype == ("f8" if scaled.dtype == "f8" else "f4")
        assert_everywhere(field, (2, -1), 0.005)


@pytest.mark.parametrize("rows", [1, 60])
def test_a_search_along_one_axis(device, rng, rows):
    reference = np.tile(texture(rng, (1, 400)), (rows, 1))
    field = device.run_all(
        tw.track, np.roll(reference, 14, 1), reference, (min(rows, 32), 48), (0, 20)
    )
    assert_allclose(field.shift[:, :-1] - (14, 0), 0, 0, 0.01)
    assert (field.shift[:, :-1, 1] == 0).all()


@pytest.mark.emulated
def test_points_do_not_guess_what_moved_too_far(device, rng):
    blank = np.zeros((90, 140), "f4")
    field = tw.track(blank, blank, (8, 12), 1, (4, 5))
    status = rng.choice([0, 1, 2, 4], (2, *field.status.shape), p=[0.005, 0.795, 0.1, 0.1])
    shift = np.where(status[..., None] == 0, np.ones(2, "f4"), np.nan)
    edited = dataclasses.replace(field, shift=device.put(shift), status=device.put(status))
    points = device.get(edited.points(blank.shape))
    rows = abs(np.arange(90)[:, None] - 0.01 - field.centres[:, 0, 1]).argmin(1)
    cols = abs(np.arange(140)[:, None] - 0.01 - field.centres[0, :, 0]).argmin(1)
    for own, found in zip(status, points, strict=True):
        windows = (field.centres[:, :, None] - field.centres[own == 0]) / (12, 8)
        lost = (own == Status.edge) & (np.linalg.norm(windows, axis=-1).min(-1) > 2.0001)
        assert_array_equal(np.isnan(found[..., 0]), lost[rows][:, cols])


X = np.zeros((60, 60))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": X[1:]}, "mask .* a value for each pixel"),
        ({"guess": (1, 2, 3)}, r"guess has shape \(3,\); it must be an earlier field"),
        ({"guess": 4}, r"guess has shape \(\)"),
        ({"channel_axis": 0}, "images .* needs at least 3 axes"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=f"^track: {message}"):
        tw.track(X, X, **options)
