"""How well `track` and `align` measure known motion: on public data sets where those are at hand,
and on synthetic counterparts always."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage import data

import tilewise as tw
from devices import run_python
from motion_formulas import corner_error, seen_through, shared, shifted, texture
from samples import turn
from tilewise import Status

large = pytest.mark.large
either_source = pytest.mark.parametrize("source", ["public", "synthetic"])


def rms(errors, axis):
    return np.sqrt((errors**2).mean(axis))


@large
@either_source
def test_noisy_speckle(device, rng, source):
    shifts = np.arange(11) / 10
    if source == "public":
        reference = shared("known_dic_sample3/ref.tif")
        images = np.array([shared(f"known_dic_sample3/shift_{s:.2f}.tif") for s in shifts])
    else:
        scene = 128 + 30 * texture(rng, (256, 256))
        frames = np.array([shifted(scene, (s, s)) for s in (0, *shifts)])
        frames = rng.normal(frames, 1).round().clip(0, 255).astype(np.uint8)
        reference, images = frames[0], frames[1:]
    errors = device.run_all(tw.track, images, reference).shift - shifts[:, None, None, None]
    assert rms(errors, (1, 2)).max() <= 0.0035
    assert abs(errors.mean((1, 2))).max() <= 0.003


@large
@either_source
@pytest.mark.parametrize(("window", "bar"), [(32, 0.002), (14, 0.005)])
def test_granulation(device, rng, source, window, bar):
    if source == "public":
        scene = shared("solar_granulation/granulation_1000.png")[100:900, 100:900]
    else:
        scene = 3e4 + 2000 * texture(rng, (256, 256), 2) + 20 * rng.standard_normal((256, 256))
    shifts = np.array([(0.25, -1.3), (-1.9, 0.7), (1.5, -0.1)])
    images = np.array([shifted(scene, shift) for shift in shifts], "f4")
    field = device.run_all(tw.track, images, scene.astype("f4"), window, 3, window)
    assert rms(field.shift - shifts[:, None, None], (1, 2)).max() <= bar


@large
@pytest.mark.parametrize(
    ("first", "second", "median"),
    [
        ("piv_openpiv_exp1/exp1_001_a.png", "piv_openpiv_exp1/exp1_001_b.png", (-0.13, 5.20)),
        ("piv_pivlab_karman/karman_01.png", "piv_pivlab_karman/karman_02.png", (-1.80, 0.01)),
        (None, None, (-2.3, 5.4)),
    ],
)
def test_particles(device, rng, first, second, median):
    if first:
        pair = shared(second), shared(first)
    else:  # A fifth of the particles leave the light sheet, and others enter it.
        staying, leaving, entering = (
            ndimage.gaussian_filter(1000.0 * (rng.random((256, 256)) < density), 0.9, mode="wrap")
            for density in (0.03, 0.007, 0.007)
        )
        pair = shifted(staying, median) + entering, staying + leaving
    field = device.run_all(tw.track, *pair)
    assert_allclose(np.nanmedian(field.shift, (0, 1)), median, 0, 0.1)
    assert (field.status == Status.ok).mean() >= 0.95


@large
def test_points_undo_a_smooth_distortion(device, rng):
    reference = texture(rng, (200, 220), 1.5)
    y, x = np.indices(reference.shape)
    image = ndimage.map_coordinates(reference, [y - 3 * np.sin(x / 40), x - 2 * np.cos(y / 35)])
    field = tw.track(device.put(image), device.put(reference), 16, 4, **device.keywords)
    undone = device.get(tw.remap(device.put(image), field.points(image.shape), "cubic"))
    assert (
        rms((undone - reference)[16:-16, 16:-16], None) < 0.05 < 0.9 < rms(image - reference, None)
    )


@large
@either_source
def test_a_drifting_cell(device, rng, source):
    shifts = np.array([(0, 0), (0.09, -8.51), (-0.13, -13.68), (-0.85, -15.31), (0.31, -12.39)])
    if source == "public":
        frames = shared("seq_pc12/pc12-unreg.tif")
    else:  # On a dark ground with a pattern of the camera's own, which does not drift.
        y, x = np.mgrid[-100:100, -100:100]
        cell = 300 * np.exp(-((np.hypot(x, y) / 55) ** 6)) * (3 + texture(rng, x.shape, 2))
        ground = rng.normal(100, 8, x.shape)
        frames = rng.poisson([shifted(cell, s).clip(0) + ground for s in shifts]).astype("u2")
    matrices = device.run(tw.align, frames, frames[0])
    assert (matrices[..., :2] == np.eye(2)).all()
    assert np.hypot(*(matrices[..., 2] + shifts).T).max() <= 0.35
    inner = tw.warp_affine(frames, matrices)[:, 20:-20, 20:-20].reshape(5, -1)
    assert np.corrcoef(inner)[0].min() >= 0.91


@large
@pytest.mark.parametrize("model", ["translation", "rigid", "affine"])
@pytest.mark.parametrize("picture", ["camera", "moon", "gravel"])
def test_align_reaches_a_quarter_of_the_image_and_ten_degrees(device, picture, model):
    scene, shape = getattr(data, picture)(), (240, 280)
    truths = []
    for degrees, drift in (
        (8, (12.3, -20.6)),
        (-10, (69.5, 59.5)),
        (10, (-69, 0.3)),
        (0.1, (0, 0.3)),
    ):
        angle = 0 if model == "translation" else np.radians(degrees)
        truths.append(turn(angle, np.array([139.5, 119.5])) + np.outer(drift, [0, 0, 1]))
    if model == "affine":
        truths[0] += [[0.02, 0.015, 0], [0, -0.02, 0]]
    reference, *images = (seen_through(scene, m, shape) for m in [np.eye(2, 3), *truths])
    matrices = device.run(tw.align, np.array(images, "f4"), reference.astype("f4"), model)
    for found, truth in zip(matrices, truths, strict=True):
        assert corner_error(found, truth, shape) <= 0.1


@pytest.mark.emulated
def test_align_on_small_frames(device, rng):
    scene, shape = texture(rng, (130, 130), 1.5), (80, 83)
    truth = turn(0.1, np.array([35, 50]))
    reference, image = (seen_through(scene, m, shape) for m in (np.eye(2, 3), truth))
    image[9, 9] = np.nan
    found, nothing = device.run(
        tw.align, np.array([image, 0 * reference], "f4"), reference, "affine"
    )
    assert corner_error(found, truth, shape) <= 0.1
    assert np.isnan(nothing).all()


def test_align_on_a_strip_whose_regions_come_a_few_at_a_time(device, rng):
    scene = rng.random((35, 1800), "f4")
    found = device.run(tw.align, scene[3:, :1500], scene[:32, 300:])
    assert corner_error(found, np.array([[1, 0, -300], [0, 1, 3]]), (32, 1500)) <= 0.05


@pytest.mark.parametrize("model", ["translation", "affine"])
def test_align_on_a_strip_needs_a_few_times_its_memory(model):
    code = f"""
        import resource, numpy as np, tilewise as tw
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        tw.set_num_threads(1)
        scene = np.random.default_rng(0).random((32, 50_100), "f4")
        before = peak()
        assert abs(tw.align(scene[:, 100:], scene[:, :-100], "{model}")[0, 2] - 100) < 0.05
        print((peak() - before) / scene.nbytes)
    """
    assert float(run_python(code)) < 4


@large
@pytest.mark.parametrize(("own_shift", "side"), [((1.0, 0.5), 110), ((-9, 14), 150)])
def test_align_ignores_a_part_that_moves_otherwise(device, rng, own_shift, side):
    reference = texture(rng, (256, 256))
    image = shifted(reference, (6.3, -4.4))
    part = np.s_[40 : 40 + side, 60 : 60 + side]
    image[part] = shifted(image, own_shift)[part]
    found = device.run(tw.align, image, reference, "rigid")
    assert corner_error(found, [[1, 0, -6.3], [0, 1, 4.4]], image.shape) <= 0.05


@large
@pytest.mark.parametrize("side", [100, 300])
def test_unrelated_images(device, rng, side):
    pictures = [data.camera(), data.moon(), data.gravel(), texture(rng, (512, 512), 3)]
    crops = np.array([p[100 : 100 + side, 150 : 150 + side] for p in pictures], "f4")
    others = ~np.eye(len(crops), dtype=bool)
    for model in "translation", "rigid", "affine":
        matrices = device.run(tw.align, crops[:, None], crops, model)
        assert np.isnan(matrices[others]).all()
        assert_allclose(matrices[~others], [np.eye(2, 3)] * len(crops), 0, 0.01)
    status = device.run_all(tw.track, crops[:, None], crops).status
    assert (status[others] == Status.ok).mean() <= 0.02


def test_the_thread_count_changes_no_bit(rng, restore_threads):
    reference = texture(rng, (200, 200)).astype("f4")
    images = np.array([shifted(reference, rng.uniform(-5, 5, 2)) for _ in range(3)], "f4")
    results = set()
    for threads in 1, 5:
        tw.set_num_threads(threads)
        shift, matrices = tw.track(images, reference).shift, tw.align(images, reference, "affine")
        results.add(shift.tobytes() + matrices.tobytes())
    assert len(results) == 1


@large
def test_the_manuals_table_of_metrics():
    """docs/motion.md lists these errors, to within a tenth."""
    scene = shared("solar_granulation/granulation_1000.png")[100:900, 100:900].astype("f8")
    truth = (0.3, -1.2)
    moved = shifted(scene, truth)
    hot = 20 * scene.std() * (np.random.default_rng(0).random(scene.shape) < 1 / 200)
    templates = tw.windows(scene[4:, 4:], 32, 40)
    page = (Path(__file__).parents[2] / "docs/motion.md").read_text()
    table = page.split("| The second image |")[1].split("\n\n")[0].splitlines()[2:]
    for line, image in zip(table, [moved, 1.05 * moved, 2 * moved, moved + hot], strict=True):
        listed = [float(cell) for cell in line.split("|")[2:-1]]
        found = [
            tw.locate(tw.windows(image, 40), templates, metric).shift - truth
            for metric in ("zncc", "zssd", "ssd", "sad")
        ]
        assert_allclose([rms(errors, None) for errors in found], listed, rtol=0.1)
