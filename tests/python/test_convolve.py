import numpy as np
import pytest

import tilewise as tw
from formulas import BOUNDARIES, MODES
from samples import REALS, every, random


@every(operation=[tw.convolve, tw.correlate], mode=MODES, boundary=BOUNDARIES)
def test_modes_and_boundaries(device, rng, operation, mode, boundary):
    images, masks = random(rng, (5, 1, 10, 13)), random(rng, (2, 4, 3))
    device.check(operation, images, masks, mode, boundary, 2.5)


@every(mode=MODES, dtype=REALS)
def test_a_mask_for_each_image(device, rng, mode, dtype):
    device.check(tw.convolve, random(rng, (37, 16, 16), dtype), random(rng, (37, 5, 5)), mode)


@every(mode=MODES, boundary=BOUNDARIES, emulated=False)
def test_one_larger_image(device, rng, mode, boundary):
    device.check(tw.convolve, random(rng, (150, 301)), random(rng, (7, 6)), mode, boundary, -1.5)


@every(
    sizes=[
        ((1, 1), (1, 1)),
        ((1, 40), (1, 11)),
        ((40, 1), (6, 1)),
        ((33, 65), (2, 17)),
        ((70, 131), (3, 3)),
    ],
    dtype=REALS,
)
def test_odd_sizes(device, rng, sizes, dtype):
    image, mask = sizes
    device.check(tw.convolve, random(rng, (3, *image), dtype), random(rng, mask, dtype))


@every(count=[1, 2, 3, 5, 8, 16, 17], emulated=False)
def test_banks_of_any_size(device, rng, count):
    device.check(tw.convolve, random(rng, (67, 1, 8, 8)), random(rng, (count, 3, 3)))


@every(mode=["full", "same"], boundary=BOUNDARIES, emulated=False)
def test_a_mask_larger_than_the_image(device, rng, mode, boundary):
    device.check(tw.convolve, random(rng, (2, 3, 2)), random(rng, (12, 9)), mode, boundary, 0.5)


@pytest.mark.large
@every(mode=MODES, emulated=False)
def test_a_huge_mask(device, rng, mode):
    device.check(tw.convolve, random(rng, (110, 105)), random(rng, (101, 101)), mode)


@pytest.mark.large
def test_a_huge_mask_of_one_sign_does_not_drift(device):
    images, mask = np.full((103, 140), 4095, "f4"), np.full((101, 101), 0.1, "f4")
    device.check(tw.correlate, images, mask, "valid")


@every(mode=MODES, boundary=["constant", "wrap"], emulated=False)
def test_nan_and_inf_reach_only_their_windows(device, rng, mode, boundary):
    images, masks = random(rng, (5, 1, 10, 13)), random(rng, (2, 4, 3))
    images[1, 0, 0, 0] = images[2, 0, 9, 12] = np.nan
    images[3, 0, 4, 7] = np.inf
    masks[0, 1, 1] = 0  # A window covers a pixel whatever its weight.
    device.check(tw.convolve, images, masks, mode, boundary)


def test_a_nan_fill_reaches_only_the_rim(device, rng):
    images, masks = random(rng, (5, 1, 10, 13)), random(rng, (2, 4, 3))
    device.check(tw.convolve, images, masks, "same", fill=np.nan)


def test_huge_neighbours_do_not_widen_the_error(device, rng):
    images = random(rng, (5, 1, 10, 13))
    images[:, :, 5, 6] = 1e30
    device.check(tw.convolve, images, random(rng, (2, 4, 3)))
