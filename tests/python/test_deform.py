"""How well `track` follows deforming scenes by default, and that what it gets wrong is flagged."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

import tilewise as tw
from bench.extras import scenes
from motion_formulas import shifted, texture
from tilewise import Status

large = pytest.mark.large
Y, X = np.mgrid[:256, :256]
RADIUS = np.hypot(X - 128, Y - 128)


def assert_right_or_flagged(field, shift, tolerance, visible=None):
    """Nearly all vectors where `visible[y, x]` are found, and hardly any others are invented."""
    x, y = np.moveaxis(field.centres.astype(int), -1, 0)
    errors = np.linalg.norm(field.shift - shift, axis=-1)
    is_ok = field.status == Status.ok
    assert (is_ok if visible is None else is_ok[visible[y, x]]).mean() >= 0.95
    assert (errors[is_ok] > 1).sum() <= max(0.01 * is_ok.sum(), 1)
    assert np.median(errors[is_ok]) <= tolerance


def granulation(rng, shift):
    scene = 1000 + 40 * texture(rng, X.shape, 2.5)
    return np.array([shifted(scene, shift), scene], "f4")


@large
@pytest.mark.parametrize(
    ("name", "bar"),
    {
        **{"drift": 0.018, "vortex": 0.02, "murky vortex": 0.1, "shear": 0.033, "wall": 0.019},
        **{"strain": 0.0065, "turn": 0.0075, "hole": 0.0075},
    }.items(),
)
def test_flows_and_strains(device, name, bar):
    scene = scenes.SCENES[name]
    field = device.run_all(tw.track, *scene.pair(7), scene.window, scene.search)
    errors = scene.errors(field.centres, field.shift)
    sigmas = scene.errors(field.centres, field.sigma + scene.motion(field.centres))
    lengths = np.linalg.norm(errors, axis=-1)
    is_ok = ~np.isnan(lengths)
    assert is_ok.mean() >= 0.95
    assert (lengths[is_ok] > 1).mean() < 0.01
    assert np.median(np.where(is_ok, lengths, np.inf)) <= bar
    assert 0.6 <= (abs(errors) < sigmas)[is_ok].mean() <= 0.8


@large
@pytest.mark.parametrize(("name", "strain"), [("strain", (-0.0392, 0.105)), ("turn", (0, 0))])
def test_strain_is_blind_to_a_turn(device, name, strain):
    scene = scenes.SCENES[name]
    field = device.run_all(tw.track, *scene.pair(0), scene.window, scene.search)
    inner = field.strain[4:-4, 4:-4]
    assert_allclose(inner, np.broadcast_to(np.diag(strain), inner.shape), 0, 0.003)


@pytest.mark.emulated
def test_a_small_pair_with_a_guess_a_hole_and_a_hot_pixel(device, rng):
    reference = texture(rng, (50, 70)).astype("f4")
    images = np.array([shifted(reference, each) for each in [(2.6, -0.4), (-1.3, 1.2)]], "f4")
    images[:, 20, 30] = reference[20, 30] = 500
    images[0, 30, 40] = np.nan
    field = device.run_all(tw.track, images, reference, 16, 4, guess=(1, 0))
    assert_allclose(field.shift - [[[(2.6, -0.4)]], [[(-1.3, 1.2)]]], 0, 0, 0.03)
    assert_allclose(field.score, 1, 0, 0.01)
    assert_allclose(field.gradient, 0, 0, 0.005)


@large
@pytest.mark.parametrize("window", [8, 14, 32, (20, 64), 150])
def test_whole_pixels_are_exact_with_any_window(device, window):
    scene = data.gravel()
    field = device.run_all(tw.track, scene[23:279, 15:271], scene[20:276, 20:276], window)
    assert_allclose(field.shift - (5, -3), 0, 0, 0.001 if window != 8 else 0.01)


@large
@pytest.mark.parametrize(
    "image",
    [data.gravel()[:256, :256], (X % 8 == 0) | (Y % 8 == 0), (X * 7 + Y * Y) % 97 == 0],
    ids=["gravel", "grid", "single pixels"],
)
def test_an_image_against_itself(device, image):
    assert_array_equal(device.run_all(tw.track, image, image).shift, 0)


@large
@pytest.mark.parametrize("pitch", [8, 9.3, 11.3, 16, 27])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_lattice_gives_its_nearest_peak(device, rng, pitch, noise):
    def lattice(x, y):
        waves = np.cos(2 * np.pi * (X - x) / pitch) + np.cos(2 * np.pi * (Y - y) / pitch)
        return rng.normal(waves, noise).astype("f4")

    shift = np.array([0.29, -0.17]) * pitch
    assert_right_or_flagged(device.run_all(tw.track, lattice(*shift), lattice(0, 0)), shift, 0.1)


@large
@pytest.mark.parametrize("shift", [(3, -2), (0.4, -0.3)])
@pytest.mark.parametrize("fault", ["hot pixels", "cosmic rays", "NaN", "vignetting"])
def test_the_sensor_does_not_decide(device, rng, shift, fault):
    pair = granulation(rng, shift)
    if fault == "hot pixels":
        pair[:, rng.random(X.shape) < 0.002] = 4095
    elif fault == "cosmic rays":
        pair[rng.random(pair.shape) < 0.005] += 800
    elif fault == "NaN":
        pair[rng.random(pair.shape) < 0.05] = np.nan
    else:
        pair *= np.exp(-((RADIUS / 110) ** 2))
    assert_right_or_flagged(device.run_all(tw.track, *pair), shift, 0.03)


@large
@pytest.mark.parametrize(("softness", "noise"), [(0.01, 0), (0.01, 1), (0.01, 3), (1.5, 2)])
@pytest.mark.parametrize("scene", ["granulation", "particles"])
def test_a_field_stop(device, rng, scene, softness, noise):
    if scene == "particles":
        pair = np.array(scenes.seeded(rng, lambda _: (3, -2)))[:, :256, :256]
    else:
        pair = granulation(rng, (3, -2))
    pair = rng.normal(pair * (1 - np.tanh((RADIUS - 90) / softness)) / 2, noise)
    assert_right_or_flagged(device.run_all(tw.track, *pair), (3, -2), 0.04, RADIUS < 84)


@large
def test_coarse_speckle_is_no_field_stop(device, rng):
    scene = 128 + 100 * np.tanh(3 * texture(rng, X.shape, 4))
    pair = rng.normal([shifted(scene, (0.1, 0.2)), scene], 1)
    assert_right_or_flagged(device.run_all(tw.track, *pair), (0.1, 0.2), 0.01)


@large
def test_a_region_without_particles_gives_no_vectors(device, rng):
    spots = ndimage.gaussian_filter(500.0 * (rng.random(X.shape) < 0.05) * (RADIUS > 60), 0.8)
    field = device.run_all(tw.track, *rng.normal([shifted(spots, (3.3, 1)), spots], 2), 16)
    assert_right_or_flagged(field, (3.3, 1), 0.03, RADIUS > 62)
    assert np.isnan(field.shift[np.linalg.norm(field.centres - 128, axis=-1) < 46]).all()


@large
def test_stripes_give_no_vectors(device, rng):
    stripes = texture(rng, (1, 600))[0][X + Y]
    assert np.isnan(device.run_all(tw.track, np.roll(stripes, 2, 1), stripes).shift[:, 1:]).all()


@large
@pytest.mark.parametrize(("shift", "search"), [(15, None), (15, 8), (45, None)])
def test_half_of_the_field_moves_far(device, rng, shift, search):
    reference = texture(rng, (400, 400), 1.5).astype("f4")
    image = np.concatenate([reference[:200], np.roll(reference[200:], shift, 1)])
    field = tw.track(*map(device.put, (image, reference)), search=search, **device.keywords)
    moved = device.get(field.points(image.shape))[..., 0] - np.arange(400)
    assert_allclose(moved[:160], 0, 0, 0.05)
    is_found = shift <= (search or 32)
    assert_allclose(moved[290:, :300], shift if is_found else np.nan, 0, 0.05)
