"""`windows` and `locate` against their formulas."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import motion_formulas
import tilewise as tw
from motion_formulas import shifted, texture
from samples import LAYOUTS, every, laid_out
from tilewise import Status

METRICS = ["zncc", "zssd", "ssd", "sad"]


def pairs(rng, count, region, template):
    """Noisy regions whose templates lie anywhere in the search, the rim included."""
    scenes = texture(rng, (count, *region))
    room = np.subtract(region, template)
    regions = [shifted(scene, rng.uniform(-0.45, 0.45, 2) * room[::-1]) for scene in scenes]
    top, left = room // 2
    templates = scenes[:, top : top + template[0], left : left + template[1]]
    return np.array(regions) + 0.02 * rng.standard_normal(scenes.shape), templates


def check_locate(device, regions, templates, **options):
    found = device.run_all(tw.locate, regions, templates, **options)
    shift, score, status = motion_formulas.locate(regions, templates, **options)
    assert found.status.dtype == np.uint8
    assert found.shift.dtype == found.score.dtype == np.result_type(regions, templates, "f4")
    peaks = np.where(found.status == Status.weak, np.uint8(Status.ok), found.status)
    assert_array_equal(peaks, status.astype(np.uint8), strict=True)
    assert_allclose(found.score, score, 2e-3, 1e-4)
    assert_allclose(found.shift, shift, 0, 1e-3)
    return found


@every(metric=METRICS, refine=["none", "quadratic", "gradient"])
def test_metrics_and_refinements(device, rng, metric, refine):
    regions, templates = (x.astype("f4") for x in pairs(rng, 20, (19, 22), (13, 15)))
    found = check_locate(device, regions, templates, metric=metric, refine=refine)
    assert set(found.status) == {Status.ok, Status.edge}


@every(
    sizes=[
        ((26, 26), (20, 20)),
        ((27, 30), (8, 9)),  # A search wider than the template.
        ((43, 76), (37, 70)),  # A template of several pieces.
        ((70, 90), (9, 8)),  # A map too large to stay on a GPU's chip.
        ((12, 30), (12, 20)),
        ((30, 1), (20, 1)),
    ]
)
def test_sizes(device, rng, sizes):
    count = 1 if sizes[0] == (70, 90) else 5
    check_locate(device, *(x.astype("f4") for x in pairs(rng, count, *sizes)))


def test_a_template_so_large_that_it_is_refined_in_bands(rng):
    region = tw.box_mean(rng.random((1042, 1042), "f4"), 3)
    template = tw.warp_affine(region, [[1, 0, -1.25], [0, 1, 0.5]], interpolation="cubic")[
        4:-4, 4:-4
    ]
    assert_allclose(tw.locate(region, template).shift, (1.25, -0.5), atol=0.02)


@pytest.mark.large
def test_a_large_template_and_a_large_map(device, rng):
    scene = texture(rng, (420, 440)).astype("f4")
    moved = shifted(scene, (30.3, -41.6)).astype("f4")
    for rows, cols in (260, 300), (20, 20):
        template = scene[210 - rows // 2 :, 220 - cols // 2 :][:rows, :cols]
        assert_allclose(device.run_all(tw.locate, moved, template).shift, (30.3, -41.6), 0, 0.01)


@every(dtype=["uint8", "uint16", "int32", "float16", "float64"], emulated=False)
def test_types(device, rng, dtype):
    check_locate(device, *((128 + 25 * x).astype(dtype) for x in pairs(rng, 4, (16, 16), (10, 10))))


@every(layout=LAYOUTS, emulated=False)
def test_layouts_and_broadcasting(device, rng, layout):
    regions, templates = pairs(rng, 1, (16, 17), (10, 11))
    regions, templates = regions * [[[[1]]], [[[2]]]], templates + np.arange(3)[:, None, None]
    found = check_locate(device, laid_out(regions, layout), laid_out(templates, layout))
    assert found.shift.shape == (2, 3, 2)


def test_gain_and_offset_do_not_matter(device, rng):
    regions, templates = pairs(rng, 8, (26, 26), (20, 20))
    expected = motion_formulas.locate(regions, templates)[0]
    for gain, offset in (1, 1e4), (1e-25, 0), (1e25, 0):
        bright = (
            (gain * regions + offset).astype("f4"),
            (3 * gain * templates - offset).astype("f4"),
        )
        assert_allclose(device.run_all(tw.locate, *bright).shift, expected, 0, 1e-3)


@every(metric=["zncc", "sad"])
def test_flat_sides_ties_and_nan(device, rng, metric):
    template = rng.random((4, 4), "f4")
    regions, templates = rng.random((7, 14, 14), "f4"), np.stack([template] * 7)
    regions[:, 6:10, 2:6] = template
    templates[0] = regions[1] = 7
    regions[2, 7, 3] = templates[3, 1, 1] = np.nan
    regions[4, 13, 0] = np.inf
    regions[5, :5] = 0.5  # Flat windows.
    regions[6] = template.mean()  # The best of them all, but for being flat.
    regions[6, 5, 7] = 50
    found = check_locate(device, regions, templates, metric=metric, refine="none")
    assert found.status.tolist() == [Status.undefined] * 2 + [Status.ok] * 4 + [Status.weak]

    tiled = np.tile(template, (4, 4))[2:16, 2:16].astype("f4")
    assert device.run_all(tw.locate, tiled, template, metric, "none").shift.tolist() == [1, 1]


@every(metric=["zncc", "ssd"])
def test_a_noisy_lattice_gives_its_nearest_peak(device, rng, metric):
    y, x = np.mgrid[-24:24, -24:24]
    regions, template = (
        rng.normal(np.cos((x - dx) / 1.2) + np.cos((y - dy) / 1.2), 0.2, (8, 48, 48)).astype("f4")
        for dx, dy in [(1.5, -2.3), (0, 0)]
    )
    found = device.run_all(tw.locate, regions, template[:, 12:-12, 12:-12], metric)
    assert_allclose(found.shift, [(1.5, -2.3)] * 8, 0, 0.1)
    assert (found.status == Status.ok).all()


@every(metric=METRICS)
def test_missing_pixels_are_left_out(device, rng, metric):
    regions, templates = (x.astype("f4") for x in pairs(rng, 6, (19, 22), (13, 15)))
    regions[rng.random(regions.shape) < 0.05], mask = np.nan, rng.random((13, 15)) < 0.8
    options = {"metric": metric, "refine": "quadratic"}
    expected = check_locate(device, regions, np.where(mask, templates, np.nan), **options)
    spoilt = np.where(mask, templates, 99)
    found = device.run_all(tw.locate, regions, spoilt, mask=device.put(mask), **options)
    assert_array_equal(found.shift, expected.shift)
    assert_array_equal(found.status, expected.status)
    assert set(found.status) <= {Status.ok, Status.edge}


@pytest.mark.large
@every(
    metric=["zncc", "zssd"], blur=[0, 1.2, 4], sides=[(12, 8), (26, 20), (50, 32)], emulated=False
)
def test_unrelated_noise_is_seldom_ok(device, rng, metric, blur, sides):
    regions, templates = (texture(rng, (600, n + 8, n + 8), blur)[:, :n, :n] for n in sides)
    found = device.run_all(tw.locate, regions.astype("f4"), templates.astype("f4"), metric)
    assert (found.status == Status.ok).mean() <= 0.02
    assert np.isfinite(found.shift).all()


@pytest.mark.large
@every(metric=["zncc", "zssd"], blur=[8, (1, 8)], sides=[(36, 4), (56, 8)], emulated=False)
def test_noise_that_is_coarser_than_the_template_is_seldom_ok(device, rng, metric, blur, sides):
    scenes = [ndimage.gaussian_filter(rng.standard_normal((500, 500), "f4"), blur) for _ in sides]
    regions, templates = (
        sliding_window_view(scene, (n, n))[tuple(rng.integers(0, 500 - n, (2, 800)))]
        for scene, n in zip(scenes, sides, strict=True)
    )
    assert (
        device.run_all(tw.locate, regions, templates, metric).status == Status.ok
    ).mean() <= 0.02


def test_a_shift_beyond_the_search_saturates(device):
    y, x = np.mgrid[-6:7, -6:7]
    spots = [np.exp(-((x - dx) ** 2 + y**2) / 8, dtype="f4") for dx in (0, 4)]
    found = device.run_all(tw.locate, spots[1], spots[0][2:-2, 2:-2])
    assert (found.shift.tolist(), found.status) == ([2, 0], Status.edge)


def test_empty_batches(device):
    none, one = np.zeros((0, 60, 60), "f4"), np.zeros((60, 60), "f4")
    assert device.run_all(tw.locate, none, one[:9, :9]).shift.shape == (0, 2)
    assert device.run_all(tw.track, none, one).status.shape == (0, 1, 1)
    assert device.run(tw.align, none, one).shape == (0, 2, 3)


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax.numpy", "cupy"])
def test_each_framework_gets_its_own_arrays(rng, framework):
    xp = pytest.importorskip(framework)
    scene = texture(rng, (2, 60, 70)).astype("f4")
    images, reference = xp.asarray(np.roll(scene, 3, -1)), xp.asarray(scene)
    tiles, field = tw.windows(reference, (4, 6), (5, 3)), tw.track(images, reference)
    results = [tiles, field.centres, field.status, field.points(9), tw.align(images, reference)]
    results.append(tw.locate(images, reference[:, 4:-4, 4:-4]).shift)
    assert {type(result) for result in results} == {type(images)}
    assert tiles.tolist() == sliding_window_view(scene, (4, 6), (1, 2))[:, ::5, ::3].tolist()
    assert (field.status == Status.ok).all()
    assert_allclose(results[-1].tolist(), [[3, 0]] * 2, 0, 1e-4)


def test_windows_are_views_that_are_writable_unless_they_overlap():
    image = np.zeros((5, 7), ">i2")
    tw.windows(image[::-1], 2)[1, 2] = 1
    assert np.argwhere(image).tolist() == [[1, 4], [1, 5], [2, 4], [2, 5]]
    assert not tw.windows(image, 2, 1).flags.writeable
    assert tw.windows([[1, 2, 3]], (1, 2), 1).tolist() == [[[[1, 2]], [[2, 3]]]]


X = np.zeros((40, 40))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.windows(X, 41), r"windows: size \(41, 41\) does not fit"),
        (lambda: tw.windows(X, 4, 0), "windows: step .* at least 1"),
        (lambda: tw.windows(X[0], 4), "windows: images has shape"),
        (lambda: tw.windows(np.ma.array(X), 4), "windows: images .*masked array"),
        (lambda: tw.locate(X, X), "locate: .* crop the templates"),
        (lambda: tw.locate(X[:9], X), "locate: .* the larger images come first"),
        (lambda: tw.locate(X, X[:9], "product"), "locate: .* use 'zncc'"),
        (lambda: tw.locate(X, X[:9], refine="cubic"), "locate: refine .* 'quadratic'"),
        (lambda: tw.track(X, X), r"track: .* need at least \(50, 50\)"),
        (lambda: tw.track(X, X, 8, 0), "track: search is 0"),
        (lambda: tw.track(X, X[1:], 8), "track: .* crop them to one size"),
        (lambda: tw.track([X] * 2, [X] * 3, 8), "track: .* do not broadcast"),
        (lambda: tw.track(X, X, 8).points(-1), "points: shape"),
        (lambda: tw.align(X, X, "similar"), "align: model .* 'rigid'"),
        (lambda: tw.align(X[:9], X[:9]), "align: .* at least 32"),
    ],
)
def test_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=f"^{message}"):
        call()
