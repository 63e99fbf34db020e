import numpy as np
import pytest

import tilewise as tw
from devices import is_emulated
from formulas import METRICS, assert_right
from samples import REALS, every, random


@every(metric=METRICS, dtype=REALS)
def test_metrics(device, rng, metric, dtype):
    device.check(tw.match, random(rng, (5, 14, 17), dtype), random(rng, (5, 8, 9), dtype), metric)


@every(
    sizes=[((14, 17), (8, 9)), ((20, 32), (16, 16)), ((9, 70), (2, 3)), ((45, 42), (5, 38))],
    metric=METRICS,
)
def test_bytes(device, rng, sizes, metric):
    regions, templates = (random(rng, (3, *size), "uint8") for size in sizes)
    regions[0, :-1] = templates[1] = 255
    device.check(tw.match, regions, templates, metric)


@every(metric=METRICS, emulated=False)
def test_the_largest_sums_of_bytes(device, rng, metric):
    regions = 255 - (rng.random((2, 194, 195)) < 0.01).astype("u1")
    device.check(tw.match, regions, np.stack([regions[0, 1:-1, 3:], ~regions[1, 2:, 3:]]), metric)


@every(
    sizes=[((7, 7), (7, 7)), ((1, 30), (1, 4)), ((30, 3), (5, 3)), ((45, 70), (3, 4))],
    metric=["zncc", "product", "sad"],
)
def test_odd_sizes(device, rng, sizes, metric):
    device.check(tw.match, random(rng, (3, *sizes[0])), random(rng, sizes[1]), metric)


@every(sizes=[(26, 20), (48, 32), (70, 64), (40, 8)], metric=["zncc", "ssd"], emulated=False)
def test_usual_sizes(device, rng, sizes, metric):
    region, template = sizes
    regions = random(rng, (9, region, region), "uint16")
    device.check(tw.match, regions, random(rng, (9, template, template), "uint16"), metric)


@every(
    sizes=[((13, 12), (11, 10)), ((26, 13), (10, 10)), ((25, 27), (19, 21)), ((24, 22), (13, 5))],
    metric=["zncc", "product", "ssd"],
    shared=[False, True],
    dtype=["float32", "uint8", "int16"],
)
def test_batches_that_fill_a_gpu(device, rng, sizes, metric, shared, dtype):
    """These get other plans than a few items do. Seven pairs repeat, and so must their scores."""
    regions = random(rng, (7, *sizes[0]), dtype)
    templates = random(rng, (1 if shared else 7, *sizes[1]), dtype)
    order = np.arange(20_011 if device.uses_gpu and not is_emulated() else 151) % 7
    scores = device.run(tw.match, regions[order], templates if shared else templates[order], metric)
    assert_right(scores[:7], tw.match, regions, templates, metric)
    np.testing.assert_array_equal(scores, scores[order])


@every(
    scaled=["regions", "templates", "both"],
    dtype=REALS,
    sizes=[((9, 11), (5, 6)), ((2, 203), (1, 200))],
)
def test_zncc_at_any_scale_is_right_or_nan(device, rng, scaled, dtype, sizes):
    # Small whole numbers stay exact under every power of two, even as denormals.
    region, template = (rng.integers(-15, 16, size).astype(dtype) for size in sizes)
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp - 3)[:, None, None]
    if is_emulated():
        exponents = exponents[:: len(exponents) // 50]
    scores = device.run(
        tw.match,
        region if scaled == "templates" else np.ldexp(region, exponents),
        template if scaled == "regions" else np.ldexp(template, exponents),
    )
    right = abs(scores - device.check(tw.match, region, template)) < 100 * limits.eps
    is_extreme = abs(exponents) > (110 if dtype == "float32" else 480)
    assert (right | (np.isnan(scores) & is_extreme)).all()


@pytest.mark.large
@every(metric=METRICS, emulated=False)
def test_a_huge_template(device, rng, metric):
    device.check(tw.match, random(rng, (264, 269)) + 3, random(rng, (256, 256)) + 3, metric)


@pytest.mark.large
@every(metric=METRICS, emulated=False)
def test_a_large_region(device, rng, metric):
    device.check(tw.match, random(rng, (200, 333)), random(rng, (9, 12)), metric)


@every(metric=["zncc", "sad"])
def test_a_template_beyond_the_gpus_shared_memory(device, rng, metric):
    regions = random(rng, (130, 258), "float64")
    device.check(tw.match, regions, random(rng, (129, 256), "float64"), metric)


def hard_region(rng, kind):
    region = random(rng, (2, 24, 27))
    if kind == "offset":
        region += 10_000
    elif kind == "step":
        region[:, :, 13:] += 10_000
        region[1, 11:] -= 30_000
    elif kind == "saturated":
        region += 10_000
        region[:, 4:20, 6:22] = 65_535
    else:
        region[:, 12, 12] = 1e7
    return region


@every(kind=["offset", "step", "saturated", "hot_pixel"], metric=["zncc", "zssd", "ssd", "sad"])
def test_data_that_cancels(device, rng, kind, metric):
    regions = hard_region(rng, kind)
    scores = device.check(tw.match, regions, regions[:, 1:9, 2:11].copy(), metric)
    if metric == "zncc":
        assert np.nanmax(abs(scores)) <= 1
    else:
        assert scores.min() >= 0
    if metric in ("ssd", "sad"):
        assert (scores[:, 1, 2] == 0).all()


@every(dtype=REALS, emulated=False)
def test_flat_means_equal_pixels(device, rng, dtype):
    regions = np.full((5, 14, 17), 0.1, dtype)
    regions[1, 3, 4] = np.nextafter(regions[1, 3, 4], 1)
    regions[2:] = random(rng, (3, 14, 17))
    templates = random(rng, (5, 8, 9), dtype)
    templates[3] = 0.3
    scores = device.check(tw.match, regions, templates)
    assert (scores[0] == 0).all()
    assert np.count_nonzero(scores[1]) == 4 * 5
    assert np.isnan(scores[3]).all()


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_argmax_finds_a_crop_of_a_picture_with_flat_parts(device, dtype):
    picture = pytest.importorskip("skimage.data").astronaut()[..., 0].astype(dtype)
    scores = device.run(tw.match, picture, picture[100:116, 200:216])
    assert (scores == 0).sum() > 1000
    assert np.unravel_index(scores.argmax(), scores.shape) == (100, 200)


def test_a_window_whose_squares_underflow_is_not_flat(device, rng):
    regions = rng.integers(-1, 2, (5, 14, 17)) * 1e-200
    assert np.isnan(device.run(tw.match, regions, random(rng, (8, 9), "float64"))).all()


@every(metric=METRICS, emulated=False)
def test_nan_and_inf_reach_only_their_windows(device, rng, metric):
    regions, templates = random(rng, (5, 14, 17)), random(rng, (5, 8, 9))
    regions[0, 0, 0] = regions[1, 13, 16] = regions[2, 3, 9] = np.nan
    regions[3, 9, 2] = np.inf
    templates[4, 7, 8] = np.nan
    device.check(tw.match, regions, templates, metric)


@every(metric=["ssd", "zncc"], emulated=False)
def test_wide_pixels_are_compared_before_they_are_rounded(device, rng, metric):
    regions = rng.integers(2**30, 2**30 + 50, (5, 14, 17), np.int32)
    device.check(tw.match, regions, regions[:, :8, :9].copy(), metric, dtype="float32")


@pytest.mark.parametrize("metric", ["zncc", "zssd"])
@pytest.mark.parametrize("side", [16, 36, 64, 150, 250])
def test_a_hot_pixel_that_every_window_shares(device, rng, metric, side):
    """Were that pixel subtracted from the others, all terms would round the same way."""
    regions = np.zeros((16, side, side), "f4")
    regions[:, 0, 0] = rng.uniform(1, 1e4, 16)
    templates = np.zeros_like(regions)
    for template, edge in zip(templates, rng.integers(1, side, 16), strict=True):
        template[:edge] = 1
    device.check(tw.match, regions, templates * regions[:, :1, :1] / side, metric)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_zncc_of_data_whose_squares_leave_float32(device, rng, scale):
    device.check(tw.match, random(rng, (3, 12, 13)) * scale, random(rng, (8, 7)) * scale)
