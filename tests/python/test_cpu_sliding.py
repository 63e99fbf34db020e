"""Shapes that reach each way in which the CPU cuts up a correlation or a match."""

import numpy as np
import pytest

import devices
import tilewise as tw
from formulas import BOUNDARIES, METRICS, MODES
from samples import REALS, TYPES, WRITABLE_LAYOUTS, laid_out, random

pytestmark = pytest.mark.kernels  # Runs on every SIMD target.
each = pytest.mark.parametrize


@pytest.fixture
def check(forced):
    """Compares a call with its formula, and fails unless it took that way."""

    def run(way, operation, *arguments, **options):
        with forced(way):
            return devices.Cpu().check(operation, *arguments, **options)

    return run


@each("mode", MODES)
@each("boundary", BOUNDARIES)
def test_a_bank_over_more_images_than_lanes(check, rng, mode, boundary):
    images = random(rng, (133, 1, 5, 14))
    images[77, 0, 0, 13] = np.nan
    check("batch", tw.convolve, images, random(rng, (3, 4, 5)), mode, boundary)


def test_a_bank_too_large_to_stay_in_the_lanes(check, rng):
    check("batch", tw.convolve, random(rng, (133, 1, 5, 6)), random(rng, (53, 4, 5)))


@each("boundary", BOUNDARIES)
@each("mode", ["full", "same"])
@each("dtype", ["float32", "uint8", "float64"])
def test_masks_folded_onto_many_smaller_images(check, rng, dtype, mode, boundary):
    images = random(rng, (3, 350, 1, 4, 4), dtype)
    check("folded", tw.convolve, images, random(rng, (3, 5, 8)), mode, boundary)
    check("folded", tw.correlate, images[::-1, :, 0], random(rng, (13, 3)), mode, boundary)


@each("value", [np.nan, np.inf])
@each("boundary", BOUNDARIES)
def test_folding_keeps_a_nan_in_its_windows(check, forced, rng, value, boundary):
    images, masks = random(rng, (1030, 1, 4, 3)), random(rng, (2, 3, 9))
    clean = check("folded", tw.convolve, images, masks, "full", boundary)
    images[1029, 0, 3, 2] = value
    check("folded", tw.convolve, images, masks, "full", boundary)
    masks[1, 0, 0] = value
    with forced("folded"):
        spoilt = tw.convolve(images[:-1], masks, "full", boundary)
    np.testing.assert_allclose(spoilt[:, 0], clean[:-1, 0], atol=1e-5)
    assert not np.isfinite(spoilt[:, 1, :4, :3]).any()


def test_a_bank_for_each_image(check, rng):
    check("batch", tw.convolve, random(rng, (133, 1, 6, 5)), random(rng, (133, 3, 2, 7)))


@each("boundary", BOUNDARIES)
def test_many_images_smaller_than_their_mask(check, rng, boundary):
    check(
        "batch", tw.convolve, random(rng, (48, 2, 3)), random(rng, (9, 11)), "full", boundary, 1.5
    )


@each("dtype", TYPES)
@each("result", REALS)
def test_every_type_enters_the_lanes(check, rng, dtype, result):
    check(
        "batch", tw.correlate, random(rng, (48, 5, 7), dtype), random(rng, (48, 3, 2)), dtype=result
    )


@each("layout", WRITABLE_LAYOUTS)
def test_every_layout_enters_the_lanes(check, rng, layout):
    images, masks = (laid_out(random(rng, shape), layout) for shape in [(48, 9, 7), (48, 5, 4)])
    check("batch", tw.convolve, images, masks)
    check("lanes", tw.match, images, masks)


@each("metric", ["product", "ssd", "sad"])
@each("dtype", REALS)
def test_every_width_of_register_tile(check, rng, metric, dtype):
    templates = random(rng, (32, 2, 5), dtype)
    for shifts in [*range(1, 14), 25]:
        check("lanes", tw.match, random(rng, (32, 4, 4 + shifts), dtype), templates, metric)


@each("dtype", REALS)
def test_every_height_of_mask_and_strip(check, rng, dtype):
    for rows in range(1, 17):
        check("rows", tw.correlate, random(rng, (5, 700), dtype), random(rng, (rows, 2), dtype))


@each("boundary", ["constant", "mirror"])
@each("mask", [(17, 16), (3, 70), (70, 3)], ids=str)
def test_masks_cut_into_blocks(check, rng, boundary, mask):
    images = random(rng, (2, 1, 12, 9))
    images[1, 0, 11, 0] = np.inf
    check("rows", tw.convolve, images, random(rng, (2, *mask)), "same", boundary, 2)


@each("value", [1, np.nan, np.inf])
def test_black_blocks_are_skipped_unless_a_weight_is_not_finite(check, rng, value):
    image, masks = np.zeros((90, 700), "f4"), random(rng, (2, 20, 40))
    image[5, 5] = image[60, 699] = 1
    masks[1, 19, 39] = value
    check("rows", tw.correlate, image, masks, "valid")


@each("mode", ["full", "same"])
@each("batches", [((), ()), ((40,), (40,)), ((3, 1), (50,))], ids=str)
@each("image, mask", [((4, 3), (30, 41)), ((3, 9), (13, 8)), ((1, 1), (2, 3))], ids=str)
def test_an_image_slides_over_a_larger_mask(check, rng, mode, batches, image, mask):
    images, masks = random(rng, (*batches[0], *image)), random(rng, (*batches[1], *mask))
    way = "swapped" if mode == "full" or image != (1, 1) else "rows"
    check(way, tw.convolve, images, masks, mode)
    images.flat[-1] = np.nan
    check(way, tw.correlate, images, masks, mode)


@each("mode", MODES)
@each("boundary", BOUNDARIES)
def test_signals_that_are_columns(check, rng, mode, boundary):
    table = random(rng, (2, 300, 3))
    for signals in table[..., :1], table[..., :1].copy(), table[:, ::-1, 2:]:
        check("rows", tw.convolve, signals, random(rng, (6, 1)), mode, boundary, 2)


def test_large_masks_with_few_positions(check, rng):
    check(
        "lanes",
        tw.convolve,
        random(rng, (20, 1, 24, 22), "uint8"),
        random(rng, (2, 20, 19)),
        "valid",
    )


@each("metric", METRICS)
@each("sizes", [((110, 9), (73, 4)), ((6, 185), (3, 146))], ids=str)
def test_templates_cut_into_pieces(check, rng, metric, sizes):
    regions = random(rng, (17, *sizes[0])) + 100
    regions[3, -1, -1] = np.nan
    check("lanes", tw.match, regions, random(rng, (17, *sizes[1])) + 100, metric)


@each("way", ["lanes", "transform"])
@each("count, side", [(300, 30), (1100, 9), (9, 300)])
def test_pieces_of_a_search_change_no_bit(forced, rng, restore_threads, way, count, side):
    regions = random(rng, (count, side, side))
    corners = rng.integers(1, side - 5, (count, 2))
    templates = np.array(
        [r[y : y + 5, x : x + 5] for r, (x, y) in zip(regions, corners, strict=True)]
    )
    templates += random(rng, templates.shape) / 100
    with forced(way):
        best = tw.match(regions, templates).max((1, 2))
    refined = set()
    for threads in (1, 3, 16):
        tw.set_num_threads(threads)
        with forced(way):
            found = tw.locate(regions, templates, refine="none")
            refined.add(tw.locate(regions, templates).shift.tobytes())
        np.testing.assert_array_equal(found.shift, corners - (side - 5) / 2)
        np.testing.assert_array_equal(found.score, best)
    assert len(refined) == 1


def test_threads_that_split_a_bank_or_a_template_give_the_same_bits(
    check, forced, rng, restore_threads
):
    stars = random(rng, (2, 1, 90, 150)) ** 15
    calls = [
        ("batch", tw.convolve, random(rng, (130, 1, 30, 9)), random(rng, (17, 5, 4))),
        ("rows", tw.convolve, random(rng, (3, 1, 150, 90)), random(rng, (7, 5, 4))),
        ("lanes", tw.match, random(rng, (150, 190)), random(rng, (13, 11))),
        ("lanes", tw.match, random(rng, (654, 603)), random(rng, (650, 600))),
        ("transform", tw.match, random(rng, (654, 603)), random(rng, (650, 600))),
        ("transform", tw.convolve, stars, random(rng, (3, 21, 22))),
        ("transform", tw.match, stars, random(rng, (2, 1, 21, 22))),
    ]
    for way, operation, *arguments in calls:
        tw.set_num_threads(1)
        expected = check(way, operation, *arguments)
        for threads in (3, 16):
            tw.set_num_threads(threads)
            with forced(way):
                np.testing.assert_array_equal(operation(*arguments), expected)
