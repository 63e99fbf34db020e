"""Attacks on the check that lets a transform stand. Every element must meet its own bound."""

import os
import re

import numpy as np
import pytest

import tilewise as tw
from formulas import BOUNDARIES, MODES
from samples import REALS, TYPES, WRITABLE_LAYOUTS, every, laid_out, random

each = pytest.mark.parametrize
large = pytest.mark.large
METRICS = ["product", "ssd", "zssd", "zncc"]
IMAGE, MASK = (70, 90), (17, 19)


@pytest.fixture
def transforms(device, monkeypatch, capfd):
    """Gives the names of a call's transforms, from the smallest tile on."""

    def names(operation, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setenv("TILEWISE_PLAN", f"show,{os.environ['TILEWISE_PLAN']}")
            capfd.readouterr()
            device.run(operation, *arguments, **options)
        found = set(re.findall(r" (transform-(\d+)x(\d+))=", capfd.readouterr().err))
        return [way[0] for way in sorted(found, key=lambda way: (int(way[1]) * int(way[2]), way))]

    return names


@pytest.fixture
def check(device, forced):
    """`device.check` by the quickest transform, or by the one that `way` names."""

    def run(operation, *arguments, way="transform", **options):
        with forced(way):
            return device.check(operation, *arguments, **options)

    return run


def distances(shape):
    """From the middle, in half sides."""
    y, x = np.ix_(*(np.linspace(-1, 1, n) if n > 1 else [0] for n in shape))
    return np.hypot(y, x)


def mask_of(kind, rng, shape=MASK, dtype="float32"):
    """None is a column times a row, which would need no transform."""
    r, rough = distances(shape), rng.uniform(0.9, 1.1, shape)
    bell = np.exp(-6 * r**2) * rough
    return {
        "signed": rng.standard_normal(shape),
        "bell": bell,
        "zero_sum": bell - bell.mean(),
        "disc": r <= 1,
        "ring": (r > 0.7) & (r <= 1),
        "long_tailed": np.exp(-50 * r) * rough,
    }[kind].astype(dtype)


def image_of(kind, rng, shape=IMAGE, dtype="float32"):
    noise = rng.standard_normal(shape)
    stars = np.zeros(shape)
    stars.flat[rng.choice(stars.size, 5)] = 10 ** rng.uniform(0, 6, 5)
    y, x = np.indices(shape)
    patches = noise.copy()
    patches[: shape[0] // 2, : shape[1] // 2] = 0
    patches[shape[0] // 2 :, shape[1] // 2 :] = 3
    return {
        "noise": noise,
        "stars_on_black": stars,
        "stars_on_sky": stars + abs(noise) / 100,
        "step": np.where(x < shape[1] // 2, noise, 1e12 * (1 + noise / 10)),
        "offset": 10_000 + noise,
        "patches": patches,
        "fading": noise * 10 ** (-20.0 * x / shape[1]),
        "wave": np.cos(np.pi * (x / 2 + y)) * (x > shape[1] // 3) + noise / 1e4,
    }[kind].astype(dtype)


MASKS = ["signed", "bell", "zero_sum", "disc", "ring", "long_tailed"]
IMAGES = ["noise", "stars_on_black", "stars_on_sky", "step", "offset", "patches", "fading", "wave"]


@every(image=IMAGES, mask=MASKS, dtype=REALS)
def test_hard_images_under_hard_masks(check, rng, image, mask, dtype):
    check(tw.convolve, image_of(image, rng, dtype=dtype), mask_of(mask, rng, dtype=dtype), "same")


@large
@every(image=IMAGES[1:], mask=["signed", "bell", "long_tailed"], dtype=REALS, emulated=False)
def test_masks_that_are_worth_a_second_transform(check, rng, image, mask, dtype):
    images, masks = image_of(image, rng, (110, 120), dtype), mask_of(mask, rng, (45, 47), dtype)
    check(tw.correlate, images, masks, "valid")


@every(mode=MODES, boundary=BOUNDARIES)
def test_modes_and_boundaries(check, transforms, rng, mode, boundary):
    arguments = image_of("patches", rng, (45, 61)), mask_of("signed", rng, (12, 15)), mode, boundary
    check(tw.convolve, *arguments)
    check(tw.correlate, *arguments, 2.5, way=transforms(tw.correlate, *arguments, 2.5)[0])


@large
@each("dtype", REALS)
@each("operation", [tw.convolve, tw.match])
def test_every_size_of_tile(check, transforms, rng, operation, dtype):
    arguments = image_of("patches", rng, (130, 150), dtype), mask_of("signed", rng, (13, 14), dtype)
    ways = transforms(operation, *arguments)
    assert len(ways) > 1
    for way in ways:
        check(operation, *arguments, way=way)


@every(mask=["bell", "disc", "long_tailed"], dtype=REALS)
def test_a_blurred_star_has_no_wings_and_the_sky_stays_black(check, rng, mask, dtype):
    image, weights = np.zeros(IMAGE, dtype), mask_of(mask, rng, dtype=dtype)
    image[30, 40] = 1e6
    result = check(tw.convolve, image, weights)
    assert result.min() == 0
    assert np.count_nonzero(result) == np.count_nonzero(weights)


@every(value=[np.nan, np.inf, -np.inf], metric=METRICS)
def test_bad_pixels_at_the_edges_of_tiles(check, transforms, rng, value, metric):
    image, template = image_of("noise", rng, (60, 100)), mask_of("signed", rng, (12, 11))
    way = transforms(tw.match, image, template, metric)[0]
    # A diagonal meets every edge between tiles, wherever those are.
    image[np.arange(60), np.arange(60)] = image[0, -1] = image[-1, -1] = value
    result = check(tw.match, image, template, metric, way=way)
    assert 0.2 < np.isfinite(result).mean() < 0.8


@every(boundary=BOUNDARIES, dtype=REALS, emulated=False)
def test_a_nan_at_the_rim_stays_in_its_windows(check, rng, boundary, dtype):
    image = image_of("noise", rng, dtype=dtype)
    image[0, 0] = image[35, -1] = image[-2, 40] = np.nan
    check(tw.convolve, image, mask_of("disc", rng), "full", boundary)


@every(value=[np.nan, np.inf], metric=METRICS)
def test_a_bad_mask_spoils_only_its_own_result(check, rng, value, metric):
    masks = random(rng, (3, *MASK))
    masks[1, 4, 5] = value
    result = check(tw.match, image_of("patches", rng, (40, 50)), masks, metric)
    assert np.isfinite(result).mean((1, 2)).tolist() == [1, 0, 1]


@every(fill=[np.nan, np.inf, 1e12], mode=MODES, emulated=False)
def test_a_bad_fill_stays_at_the_rim(check, rng, fill, mode):
    check(tw.convolve, image_of("noise", rng), mask_of("bell", rng), mode, "constant", fill)


def test_nothing_but_nan_or_zero(check, rng):
    for value in np.nan, 0:
        check(tw.convolve, np.full(IMAGE, value, "f4"), mask_of("signed", rng))
        check(tw.match, np.full(IMAGE, value, "f4"), mask_of("signed", rng))
    assert not check(tw.convolve, image_of("noise", rng), np.zeros(MASK), "same").any()


@every(powers=[(1, -1), (-1, 1), (1, 0), (-1, 0), (0, 1), (0, -1), (0.5, 0.5)], dtype=REALS)
def test_extreme_scales(check, rng, powers, dtype):
    scales = [(1e30 if dtype == "float32" else 1e290) ** power for power in powers]
    image, mask = image_of("patches", rng, (40, 50), dtype), mask_of("bell", rng, dtype=dtype)
    check(tw.convolve, image * scales[0], mask * scales[1], "same")


@every(scale=[1e-25, 1e-15, 1e15, 1e25])
def test_zncc_at_extreme_scales(check, rng, scale):
    image = image_of("patches", rng) * scale
    check(tw.match, image, mask_of("signed", rng))
    check(tw.match, image, mask_of("signed", rng) / scale)


@every(image=IMAGES, metric=METRICS[1:], dtype=REALS)
def test_a_crop_matches_in_hard_images(check, rng, image, metric, dtype):
    region = image_of(image, rng, dtype=dtype)
    if image == "fading":  # Squares must not underflow.
        region = np.cbrt(region)
    scores = check(tw.match, region, region[40:57, 5:24], metric)
    assert metric != "ssd" or scores[40, 5] == 0
    assert not (scores < (-1 if metric == "zncc" else 0)).any()


@large
@every(image=IMAGES[1:6], metric=METRICS[1:], emulated=False)
def test_templates_that_are_worth_a_second_transform(check, rng, image, metric):
    region = image_of(image, rng, (130, 140))
    check(tw.match, region, region[70:114, 2:48] + random(rng, (44, 46)) / 100, metric)


@every(metric=METRICS[1:], dtype=REALS)
def test_flat_and_nearly_flat_windows(check, rng, metric, dtype):
    region = image_of("noise", rng, dtype=dtype) * 1000
    region[:40] = level = np.dtype(dtype).type(0.1)
    region[20, 60] = np.nextafter(level, 1)
    scores = check(tw.match, region, mask_of("signed", rng), metric)
    if metric == "zncc":
        assert not scores[:24, :42].any()
        assert scores[4:21, 42:61].all()
    scores = check(tw.match, region, np.full(MASK, level), metric)
    assert np.isnan(scores).all() if metric == "zncc" else not scores[:24, :42].any()


def test_locate_skips_flat_windows(check, device, forced, rng):
    regions = np.zeros((2, 140, 150), "f4")  # A GPU locates in smaller maps directly.
    regions[:, -1] = np.linspace(1, 2, 150)
    templates = -regions[:, -MASK[0] :, : MASK[1]]
    with forced("transform"):
        found = device.run_all(tw.locate, regions, templates, refine="none")
    np.testing.assert_allclose(found.score, -1, atol=0.05)


@every(
    dtype=["uint8", "int16", "int32"], metric=["product", "ssd"], bits=[1, 7, 15], emulated=False
)
def test_integers_give_whole_numbers(check, rng, dtype, metric, bits):
    region = rng.integers(0, 2**bits, IMAGE).astype(dtype)
    region[:30, :40] = 0
    result = check(tw.match, region, region[25:42, 30:49], metric)
    assert (result == np.rint(result)).all()
    result = check(tw.convolve, region, rng.integers(-9, 10, MASK), "same", "constant", 3)
    assert (result == np.rint(result)).all()


@every(dtype=TYPES, result=REALS, emulated=False)
def test_every_type(check, rng, dtype, result):
    check(tw.correlate, random(rng, (30, 40), dtype), random(rng, (12, 13)), "same", dtype=result)


@every(layout=WRITABLE_LAYOUTS, emulated=False)
def test_every_layout(check, rng, layout):
    images, masks = (laid_out(random(rng, shape), layout) for shape in [(2, 30, 40), (2, 12, 13)])
    check(tw.convolve, images, masks, "same", "mirror")
    check(tw.match, images, masks)


BATCHES = [((5,), ()), ((), (5,)), ((5,), (5,)), ((3, 1), (4,)), ((3,), (2, 1)), ((2, 3), (3,))]


@every(batches=[*BATCHES, ((2, 1, 2), (3, 2))], metric=["product", "ssd", "zncc"])
def test_banks_and_pairs(check, rng, batches, metric):
    images, masks = random(rng, (*batches[0], 33, 47)), random(rng, (*batches[1], 12, 13))
    # Neighbours must not disturb each other.
    images.reshape(-1, 33, 47)[0, :, :20] *= 1e9
    images.reshape(-1, 33, 47)[-1, 30, 40] = np.nan
    masks.reshape(-1, 12, 13)[-1] *= 1e-6
    check(tw.match, images, masks, metric)


@every(metric=METRICS, turned=[False, True], dtype=REALS, emulated=False)
def test_rows_and_columns(check, rng, metric, turned, dtype):
    signals = np.stack([image_of(kind, rng, (1, 2500), dtype) for kind in IMAGES[:5]])
    arguments = signals, random(rng, (1, 300), dtype)
    arguments = [a.swapaxes(-1, -2) if turned else a for a in arguments]
    check(tw.match, *arguments, metric)
    if metric == "product":
        check(tw.convolve, *arguments, "same", "reflect")


@every(shapes=[((9, 400), (1, 150)), ((400, 9), (150, 1)), ((3, 300), (2, 99))], emulated=False)
def test_thin_masks(check, rng, shapes):
    image, mask = (random(rng, shape) for shape in shapes)
    check(tw.convolve, image, mask, "same")
    check(tw.match, image, mask)


@every(
    mode=["full", "same"], boundary=BOUNDARIES, image=[(13, 14), (5, 70), (1, 1)], emulated=False
)
def test_masks_larger_than_the_image(check, rng, mode, boundary, image):
    pixels = random(rng, (2, *image))
    pixels[1, 0, -1] = np.nan
    check(tw.convolve, pixels, mask_of("signed", rng, (40, 35)), mode, boundary)


@large
@every(picture=["astronaut", "hubble_deep_field"], mask=MASKS, emulated=False)
def test_filters_of_photographs(check, rng, picture, mask):
    image = getattr(pytest.importorskip("skimage.data"), picture)()[200:500, 200:500, 0]
    check(tw.convolve, image, mask_of(mask, rng, (31, 31)), "same")


@large
@every(picture=["astronaut", "hubble_deep_field"], metric=METRICS, emulated=False)
def test_searches_in_photographs(check, picture, metric):
    image = getattr(pytest.importorskip("skimage.data"), picture)()[300:500, 300:500, 0]
    check(tw.match, image, image[20:44, 50:74], metric)


@large
@every(metric=["product", "zncc"], dtype=REALS, emulated=False)
def test_a_template_nearly_as_large_as_its_region(check, rng, metric, dtype):
    region = image_of("stars_on_sky", rng, (705, 606), dtype)
    region[-1, -1] = np.nan
    check(tw.match, region, random(rng, (700, 600), dtype), metric)


@every(metric=METRICS[1:], side=[1, 40, 130, 400])
def test_flat_parts_of_wide_regions(check, rng, metric, side):
    region = rng.integers(0, 256, (9, 1100)).astype("f4") / 255
    region[2:, 100:700] = region[:6, 698:] = 0.3
    region[4, 250] += 1 / 255
    check(tw.match, region, mask_of("signed", rng, (4, side)), metric)


@each("metric", ["product", "zncc"])
def test_a_mask_that_many_threads_measure(check, rng, metric):
    masks = random(rng, (2, 130, 131))
    masks[0, :100] = 0
    check(tw.match, image_of("patches", rng, (133, 136)), masks, metric)


@every(mode=["full", "same"], image=["noise", "stars_on_black"], side=[37, 64, 65, 120])
def test_windows_that_wrap_round_a_tile(check, transforms, rng, mode, image, side):
    arguments = image_of(image, rng, (28, 33)), mask_of("bell", rng, (side, side - 5)), mode
    check(tw.convolve, *arguments)
    check(tw.convolve, *arguments, way=transforms(tw.convolve, *arguments)[-1])


@large
@every(image=IMAGES[:4], emulated=False)
def test_the_corners_of_a_full_result(check, rng, image):
    check(tw.convolve, image_of(image, rng, (100, 110)), mask_of("signed", rng, (120, 101)))
