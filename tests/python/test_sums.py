"""`weighted_sum` and `dot`."""

import numpy as np
import pytest

import tilewise as tw
from samples import LAYOUTS, REALS, TYPES, every, laid_out, random


@every(
    shape=[(1, 4, 4), (2, 1, 1), (3000, 1, 1), (1001, 3, 3), (300, 25, 20), (7, 33, 129)],
    dtype=REALS,
)
def test_weighted_sum(device, rng, shape, dtype):
    device.check(tw.weighted_sum, random(rng, shape, dtype), random(rng, shape[0], dtype))


@every(shape=[(200, 3, 2, 2), (3, 700, 5, 3), (2, 20, 64, 64)], emulated=False)
def test_batches_of_stacks(device, rng, shape):
    device.check(tw.weighted_sum, random(rng, shape, "uint16"), random(rng, shape[:2]))


@every(weights=[(600,), (3, 600)], dtype=REALS)
def test_one_matrix_stands_for_a_stack(device, rng, weights, dtype):
    device.check(tw.weighted_sum, random(rng, (1, 5, 7), dtype), random(rng, weights))


@pytest.mark.large
def test_one_matrix_is_not_summed_k_times(device, rng):
    # K·H·W is 10^13 here, which would take hours.
    matrix, weights = random(rng, (1, 1000, 1000)), np.full(2**23, 0.25, "f4")
    np.testing.assert_array_equal(device.run(tw.weighted_sum, matrix, weights), matrix[0] * 2**21)


def test_a_weight_that_repeats(device, rng):
    device.check(tw.weighted_sum, random(rng, (300, 4, 5)), np.broadcast_to(np.float32(0.3), 300))


@pytest.mark.large
@every(shape=[(1_000_000, 1, 1), (300_000, 3, 3), (20_000, 16, 17)], emulated=False)
def test_long_stacks_do_not_drift(device, shape):
    device.check(tw.weighted_sum, np.full(shape, 4095, "f4"), np.full(shape[0], 0.1, "f4"))


def test_nan_in_a_stack_stays_in_its_pixel(device, rng):
    stack, weights = random(rng, (1001, 3, 3)), random(rng, 1001)
    stack[5, 0, 0] = stack[1000, 2, 2] = np.nan
    stack[77, 1, 2] = -np.inf
    weights[5] = 0
    device.check(tw.weighted_sum, stack, weights)


@every(shape=[(1, 1), (500, 2, 3), (70, 20, 20), (3, 1, 1001), (129, 257)], dtype=REALS)
def test_dot(device, rng, shape, dtype):
    device.check(tw.dot, random(rng, shape, dtype), random(rng, shape, dtype))


@every(references=[(6, 49), (49,), (1,)], emulated=False)
def test_dot_with_several_references(device, rng, references):
    device.check(tw.dot, random(rng, (6, 1, 7, 9)), random(rng, (*references, 7, 9)))


# Rows, columns and terms of a matrix product.
PRODUCTS = [(2, 1100, 9), (7, 530, 3), (30, 201, 270), (140, 132, 20), (300, 9, 33), (20, 24, 2100)]
LARGE_PRODUCTS = [(3, 70_000, 40), (16, 40_001, 17), (64, 33_000, 300), (1500, 1604, 530)]


def check_product(device, rng, size, dtype):
    rows, cols, terms = size
    device.check(tw.weighted_sum, random(rng, (terms, 1, cols), dtype), random(rng, (rows, terms)))
    a, b = random(rng, (rows, 1, 1, terms), dtype), random(rng, (cols, 1, terms))
    device.check(tw.dot, a, b)


@every(size=PRODUCTS, dtype=["float32", "float64", "uint8"])
def test_sets_of_weights_and_all_pairs(device, rng, size, dtype):
    check_product(device, rng, size, dtype)


@every(layout=LAYOUTS, emulated=False)
def test_products_of_any_layout(device, rng, layout):
    stacks = laid_out(random(rng, (2, 1, 37, 12, 44), "int16"), layout)
    device.check(tw.weighted_sum, stacks, laid_out(random(rng, (2, 50, 37)), layout))
    a, b = random(rng, (2, 70, 1, 5, 12)), random(rng, (2, 1, 90, 5, 12))
    device.check(tw.dot, laid_out(a, layout), b)
    device.check(tw.dot, laid_out(b, layout), laid_out(a, layout))


@every(dtype=TYPES, emulated=False)
def test_products_of_any_type(device, rng, dtype):
    check_product(device, rng, (40, 260, 24), dtype)


@pytest.mark.emulated
def test_products_of_cropped_images_in_a_batch(device, rng):
    stacks = random(rng, (3, 20, 14, 48))[..., 1:, 4:-4]
    device.check(tw.weighted_sum, stacks, random(rng, (40, 3, 20)))
    a, b = random(rng, (70, 1, 1, 6, 16))[..., 4:], random(rng, (2, 90, 9, 15))[..., 3:, 3:]
    device.check(tw.dot, a, b)


@every(size=[(33, 700, 13), (45, 50, 1100)])
def test_nan_in_a_product_stays_in_its_row_or_column(device, rng, size):
    rows, cols, terms = size
    stack, weights = random(rng, (terms, 1, cols)), random(rng, (rows, terms))
    stack[0, 0, 0] = stack[-1, 0, -1] = weights[-1, -1] = np.nan
    stack[3, 0, 7] = weights[2, 5] = np.inf
    device.check(tw.weighted_sum, stack, weights)


@pytest.mark.large
@every(size=[(16, 16, 3_000_000), (600, 3000, 20_000)], emulated=False)
def test_long_products_do_not_drift(device, size):
    rows, cols, terms = size
    a = np.broadcast_to(np.full((rows, 1, 1, 1), 4095, "f4"), (rows, 1, 1, terms))
    b = np.broadcast_to(np.full((cols, 1, 1), 0.1, "f4"), (cols, 1, terms))
    expected = 4095 * float(np.float32(0.1)) * terms
    np.testing.assert_allclose(device.run(tw.dot, a, b), expected, rtol=264 * 2**-24)


@pytest.mark.large
@every(size=LARGE_PRODUCTS, dtype=["float32", "float64", "uint16"], emulated=False)
def test_large_products(device, rng, size, dtype):
    """The formulas' long doubles would take minutes. Sums of these small integers are exact."""
    rows, cols, terms = size
    left, right = rng.integers(0, 100, (rows, terms)), rng.integers(0, 100, (terms, cols))
    expected = left.astype(float) @ right.astype(float)
    left, right = left.astype(dtype), right.astype(dtype)
    assert np.array_equal(device.run(tw.weighted_sum, right[:, None], left)[:, 0], expected)
    pairs = device.run(tw.dot, left[:, None, None], right.T.copy()[:, None])
    assert np.array_equal(pairs, expected)


@pytest.mark.emulated
def test_a_product_has_the_same_bits_at_any_address(device, rng):
    stack, weights = random(rng, (600, 2, 64)), random(rng, (32, 600))
    results = set()
    for shift in (0, 1):
        moved = [np.pad(x.ravel(), (shift, 0))[shift:].reshape(x.shape) for x in (stack, weights)]
        results.add(device.run(tw.weighted_sum, *moved).tobytes())
    assert len(results) == 1


@pytest.mark.large
def test_a_long_dot_does_not_drift(device):
    device.check(tw.dot, np.full((2, 2000, 1501), 4095, "f4"), np.full((2000, 1501), 0.1, "f4"))


def test_nan_in_a_dot_stays_in_its_item(device, rng):
    a = random(rng, (500, 2, 3))
    a[7, 0, 0] = a[100, 1, 2] = np.nan
    a[499, 1, 2] = np.inf
    device.check(tw.dot, a, random(rng, a.shape))


@pytest.mark.emulated
def test_sums_of_no_terms_are_zero(device):
    device.check(tw.weighted_sum, np.ones((2, 0, 3, 4), "f4"), np.ones(0))
    device.check(tw.dot, np.ones((2, 0, 3), "f4"), np.ones((0, 3)))


@pytest.mark.emulated
def test_a_stack_whose_pixels_are_evenly_spaced(device, rng):
    stack = laid_out(random(rng, (4, 9, 11)), "batch_last")
    device.check(tw.weighted_sum, stack, random(rng, (4,)))
