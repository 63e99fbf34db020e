"""`weighted_sum` and `dot`."""

import numpy as np
import pytest

import tilewise as tw
from samples import REALS, every, random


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
