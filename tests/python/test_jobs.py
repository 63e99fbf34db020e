"""The five jobs that the library was made for, at their original sizes."""

import numpy as np
import pytest

import tilewise as tw
from samples import every, random, turn

pytestmark = pytest.mark.large


@every(mask=range(2, 10), image=[8, 16], emulated=False)
def test_many_small_matrices_with_a_bank_of_masks(device, rng, mask, image):
    images = random(rng, (300, 1, image, image))
    device.check(tw.convolve, images, random(rng, (4, mask, mask)))


def test_one_matrix_added_40000_times(device, rng):
    matrix, weights = random(rng, (25, 20), "float64"), random(rng, 40_000, "float64")
    device.check(tw.weighted_sum, matrix[None], weights)


def test_a_stack_of_40000_matrices(device, rng):
    device.check(tw.weighted_sum, random(rng, (40_000, 25, 20)), random(rng, 40_000))


def test_50_patches_against_49_references_each(device, rng):
    patches = random(rng, (50, 1, 20, 20), "float64")
    device.check(tw.dot, patches, random(rng, (50, 49, 20, 20), "float64"))


def test_50_patches_against_their_search_regions(device, rng):
    regions, patches = random(rng, (50, 26, 26), "float64"), random(rng, (50, 20, 20), "float64")
    device.check(tw.match, regions, patches, "product")


@every(radius=[2, 8, 32], emulated=False)
def test_box_sums_of_int32(device, rng, radius):
    image = rng.integers(-1000, 1000, (1024, 1024), np.int32)
    device.check(tw.box_sum, image, 2 * radius + 1, dtype="int32")


def test_an_images_grid(device):
    device.check(tw.affine_grid, turn(0.5, (960, 540)).astype("f4"), (1080, 1920))
