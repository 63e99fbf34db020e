"""Host masks that are a column times a row, and `gaussian`."""

import re

import numpy as np
import pytest

import formulas
import tilewise as tw
from formulas import BOUNDARIES, MODES
from samples import REALS, TUNED_TYPES, every, laid_out, random


@pytest.fixture
def check(device, forced):
    """Checks a call whose masks stay on the host, and that it ran as factors."""

    def run(operation, images, masks, *options, **keywords):
        with forced("separable"):
            result = operation(device.put(images), masks, *options, **keywords, **device.keywords)
        result = device.get(result)
        formulas.assert_right(result, operation, images, masks, *options, **keywords)
        return result

    return run


@pytest.fixture
def way(device, monkeypatch, capfd):
    """Gives whether a call, which it checks, ran as factors under this TILEWISE_PLAN."""

    def run(plan, images, masks):
        monkeypatch.setenv("TILEWISE_PLAN", f"show,{plan}")
        result = device.get(tw.correlate(device.put(images), masks, "valid", **device.keywords))
        shown = capfd.readouterr().err
        formulas.assert_right(result, tw.correlate, images, masks, "valid")
        return "separable" if re.search("^tilewise: masks: separable", shown, re.M) else "whole"

    return run


def products(rng, shape, dtype="float32"):
    *batch, rows, cols = shape
    return random(rng, (*batch, rows, 1), dtype) * random(rng, (*batch, 1, cols), dtype)


@every(operation=[tw.convolve, tw.correlate], mode=MODES, boundary=BOUNDARIES)
def test_modes_and_boundaries(check, rng, operation, mode, boundary):
    check(operation, random(rng, (5, 10, 13)), products(rng, (4, 7)), mode, boundary, 2.5)


@every(
    sizes=[
        ((1, 1), (1, 1)),
        ((1, 700), (1, 41)),
        ((300, 1), (26, 1)),
        ((3, 2), (12, 9)),
        ((70, 600), (17, 17)),
        ((37, 301), (33, 66)),
    ],
    dtype=REALS,
)
def test_sizes(check, rng, sizes, dtype):
    image, mask = sizes
    check(tw.convolve, random(rng, image, dtype), products(rng, mask, dtype), "same", "reflect")


@every(dtype=[*TUNED_TYPES, "bool", "float16"], layout=["cropped", "transposed"], emulated=False)
def test_types_and_strides(check, rng, dtype, layout):
    images = laid_out(random(rng, (3, 20, 150), dtype), layout)
    check(tw.convolve, images, laid_out(products(rng, (5, 6), "float64"), "reversed"))


@every(batches=[((6, 1), (3,)), ((70,), (70,)), ((), (2, 2))])
def test_batches_of_masks(check, rng, batches):
    images, masks = batches
    check(tw.convolve, random(rng, (*images, 9, 12)), products(rng, (*masks, 5, 4)))


def test_a_broadcast_mask_is_one_mask(check, rng):
    check(tw.convolve, random(rng, (9, 12)), np.broadcast_to(products(rng, (5, 4)), (3, 5, 4)))


@pytest.mark.large
def test_a_large_strided_result_comes_in_bands(device, forced, rng):
    images, mask = random(rng, (1500, 1500)), products(rng, (3, 4))
    out = device.put(np.zeros((1502, 1503), "f4", order="F"))
    with forced("separable"):
        tw.convolve(device.put(images), mask, out=out, **device.keywords)
    formulas.assert_right(device.get(out), tw.convolve, images, mask)


@every(boundary=["constant", "wrap"], emulated=False)
def test_nan_inf_and_huge_pixels_reach_only_their_windows(check, rng, boundary):
    images, mask = random(rng, (70, 300)), products(rng, (9, 27))
    images[0, 0] = images[32, 240] = np.nan
    images[50, 100], images[20, 150] = np.inf, 1e30
    mask[3] = mask[:, 0] = 0  # A window covers a pixel whatever its weight.
    check(tw.convolve, images, mask, "same", boundary, np.nan)


@pytest.mark.large
@every(mask=[(120, 120), (5, 235), (250, 261)], emulated=False)
def test_long_factors_of_one_sign_do_not_drift(device, mask):
    images, mask = np.full(np.add(mask, 3), 4095, "f4"), np.full(mask, 0.1, "f4")
    result = tw.correlate(device.put(images), mask, "valid", **device.keywords)
    formulas.assert_right(device.get(result), tw.correlate, images, mask, "valid")


@every(scale=[1, np.float32(1), 1 / 256], emulated=False)
def test_exact_products_give_exact_sums(check, rng, scale):
    images = random(rng, (40, 50), "uint8")
    mask = np.outer([3, -21, 0, 9, 15], [5, 35, 15, -5, 0, 55]) * scale
    result = check(tw.convolve, images, mask)
    np.testing.assert_array_equal(result, formulas.convolve(images, mask).values)


def test_a_mean_of_the_largest_numbers_does_not_overflow(check):
    check(tw.correlate, np.full((20, 20), 3e38, "f4"), np.full((7, 7), 1 / 49), "valid")


def gaussian_mask(dtype):
    y, x = np.indices((17, 17)) - 8
    return np.exp(-(x * x + y * y) / 8).astype(dtype)


@every(dtype=REALS)
def test_a_gaussian_as_people_write_it_is_found_and_chosen(way, rng, dtype):
    assert way("", random(rng, (150, 200), dtype), gaussian_mask(dtype)) == "separable"


@every(place=[(0, 0), (8, 8), (16, 3)], factor=[1 + 1e-5, 0, np.nan, np.inf], emulated=False)
def test_one_weight_that_disagrees_counts_however_small(way, place, factor):
    star, mask = np.zeros((40, 40), "f4"), gaussian_mask("f4")
    star[20, 20] = 1
    mask[place] *= factor
    assert way("separable", star, mask) == "whole"


def test_one_mask_of_a_bank_that_disagrees_counts(way, rng):
    masks = products(rng, (3, 6, 6))
    masks[2, 0, 5] += 1
    assert way("separable", random(rng, (20, 20)), masks) == "whole"


def test_small_images_under_small_masks_stay_whole(way, rng):
    assert way("", random(rng, (5000, 8, 8)), products(rng, (3, 3))) == "whole"


@every(boundary=BOUNDARIES, order=[0, (1, 0), (2, 1)], sigma=[(1.3, 2.2), (0.1, 0), (25, 6)])
def test_gaussian_equals_scipy(device, rng, boundary, order, sigma):
    ndimage = pytest.importorskip("scipy.ndimage")
    images = random(rng, (2, 21, 30), "float64")
    result = device.check(tw.gaussian, images, sigma, order, boundary, 1.5)
    expected = ndimage.gaussian_filter(images, sigma, order, mode=boundary, cval=1.5, axes=(1, 2))
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-12)


@pytest.mark.large
@every(
    sigma=[300, (70, 0), (0.6, 90)],
    edge=[("reflect", 0), ("constant", 1), ("nearest", 0)],
    emulated=False,
)
def test_wide_gaussians(device, rng, sigma, edge):
    boundary, order = edge
    images = np.zeros((2, 130, 140), "f4")[:, ::-1]
    images[0], images[1, 3, 5] = random(rng, (130, 140)), 1e6
    device.check(tw.gaussian, images, sigma, order, boundary, 0.25 * order)


@pytest.mark.emulated
def test_a_gaussian_too_tall_for_one_pass(device, rng):
    device.check(tw.gaussian, random(rng, (2, 140, 3)), (40, 0.5))


@pytest.mark.large
def test_a_large_batch_goes_through_two_passes_in_pieces(device, rng):
    image, scales = random(rng, (1, 130), "float64"), rng.random((2, 66_000, 1, 1))
    images = (scales * image)[:, 1:]
    result = device.run(tw.gaussian, images, 40, 1, "constant", 0.5)
    ends = [
        formulas.gaussian(k * image, 40, 1, "constant", 0.5).values.astype("f8") for k in (0, 1)
    ]
    assert abs(result - (ends[0] + scales[:, 1:] * (ends[1] - ends[0]))).max() < 1e-15


def test_the_widest_gaussian_gives_the_mean(device, rng):
    images = random(rng, (20, 30), "float64")
    np.testing.assert_allclose(device.run(tw.gaussian, images, 1e6), images.mean(), atol=1e-8)


def test_a_sigma_of_zero_changes_nothing(device, rng):
    images = random(rng, (3, 20, 30))
    images[1, 5, 5] = np.nan
    np.testing.assert_array_equal(device.run(tw.gaussian, images, 0, 2), images)


@every(sigma=[np.float32(2), np.array(2.0), np.array([2, 2]), [2, 2.0]], emulated=False)
def test_spellings_of_sigma(rng, sigma):
    images = random(rng, (20, 30))
    np.testing.assert_array_equal(tw.gaussian(images, sigma), tw.gaussian(images, 2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ((-1,), ValueError, "sigma is -1; it must be a number of pixels from 0 to 1000000"),
        (((1, np.nan),), ValueError, "sigma is nan"),
        ((np.inf,), ValueError, "sigma is inf"),
        ((1e9,), ValueError, "sigma is 1000000000"),
        (((1, 1, 0),), TypeError, r"a pair of numbers \(rows, columns\), not \(1, 1, 0\)"),
        (("12",), TypeError, "sigma must be a number"),
        ((1j,), TypeError, "sigma must be a real number"),
        ((1, 3), ValueError, "order is 3; it must be 0, 1 or 2"),
        ((1, (0, -1)), ValueError, "order is -1"),
        ((1, 0.5), TypeError, "order must be an integer"),
    ],
)
def test_bad_sigma_and_order(options, error, message):
    with pytest.raises(error, match=f"^gaussian: .*{message}"):
        tw.gaussian(np.ones((5, 5)), *options)
