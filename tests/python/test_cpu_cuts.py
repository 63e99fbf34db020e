"""Sums, boxes and resampling at the sizes where their CPU kernels change method or cut the work."""

import ctypes
import mmap

import numpy as np
import pytest

import formulas
import tilewise as tw
from formulas import BOUNDARIES, INTERPOLATIONS, PAD_MODES
from samples import REALS, laid_out, random, random_points, turn

pytestmark = [pytest.mark.kernels, pytest.mark.large]
each = pytest.mark.parametrize

STREAMED_BYTES = 8 << 20


def check(operation, *arguments, **options):
    result = operation(*arguments, **options)
    formulas.assert_right(result, operation, *arguments, **options)
    return result


def between_guards(operation, shape, dtype, /, *arguments, **options):
    """The result, written where no cache line starts, with nothing round it touched."""
    memory = np.full(np.prod(shape) + 70, 77, dtype)
    out = memory[35:-35].reshape(shape)
    operation(*arguments, **options, out=out)
    assert (memory[:35] == 77).all()
    assert (memory[-35:] == 77).all()
    return out


@each("layout", ["dense", "cropped", "stepped"])
@each("dtype", ["float32", "float16", "uint16"])
@each("shape", [(2, 9001, 1, 3), (3, 2100, 3, 5), (70, 3, 1500)])
def test_stacks_in_chunks_and_runs(forced, rng, shape, dtype, layout):
    with forced("planes"):
        check(tw.weighted_sum, laid_out(random(rng, shape, dtype), layout), random(rng, shape[:-2]))


@each("dtype", ["float32", "float64", "uint8"])
def test_every_size_of_tiny_plane_and_last_group(forced, rng, dtype):
    for cols in range(2, 35):
        stack = random(rng, (2, 100 + cols, 1, cols), dtype)
        if dtype != "uint8":
            stack[1, 50, 0, 0] = np.nan  # The plane before it reads this in a spare lane.
        with forced("planes"):
            check(tw.weighted_sum, stack, random(rng, stack.shape[:2]))


@each("layout", ["dense", "cropped"])
@each("dtype", ["float32", "float64", "uint8", "float16"])
@each("terms", [2, 3, 4, 5, 8, 9])
@each("way", ["planes", "dots"])
def test_terms_that_lie_together(forced, rng, way, terms, dtype, layout):
    for shape in [(3, 67), (1, 4100)]:
        pixels = random(rng, (2, shape[0], shape[1] + 1, terms), dtype)
        pixels = pixels[:, :, 1:] if layout == "cropped" else pixels
        with forced(way):
            check(tw.weighted_sum, np.moveaxis(pixels, -1, 1), random(rng, (2, terms)))


@each("dtype", ["float32", "float64", "uint8"])
@each("shape", [(9, 5, 7, 3), (11, 40, 41, 3), (700, 9, 12, 5)], ids=str)
def test_stacks_of_frames_with_channels_last(forced, rng, shape, dtype):
    frames = np.moveaxis(random(rng, (2, *shape), dtype), -1, 1)
    weights = random(rng, (2, 1, shape[0]))
    with forced("planes"):
        check(tw.weighted_sum, frames, weights)
    with forced("planes"):
        check(tw.weighted_sum, frames[..., 1:, :], weights)
    with forced("planes"):
        check(tw.weighted_sum, frames[..., 1:], weights)


@each("dtype", ["float32", "float64", "uint16"])
@each(
    "rows, terms, cols",
    [(4, 1, 4), (8, 9, 8), (13, 193, 50), (300, 6, 100), (9, 5, 2100), (8, 1700, 17)],
)
def test_sums_that_are_matrix_products(forced, rng, rows, terms, cols, dtype):
    left, right = random(rng, (rows, 2, terms), dtype), random(rng, (2, terms, 1, cols), dtype)
    if dtype != "uint16":
        left[-1, 0, -1], right[1, 0, 0, -1] = np.inf, np.nan
    images = np.ascontiguousarray(right.swapaxes(1, 3))
    with forced("product"):
        check(tw.weighted_sum, right, left)
    with forced("product"):
        check(tw.weighted_sum, images.swapaxes(1, 3)[:, None], left.swapaxes(0, 1))
    with forced("product"):
        check(tw.dot, left[:, :, None, None], images)
    with forced("product"):
        check(tw.dot, images[:, None, ::-1], left.swapaxes(0, 1)[:, :, None, None, ::-1])


@each("dtype", ["float32", "uint16"])
@each("image", [(30, 13), (3, 250)])
def test_matrix_products_of_cropped_images(forced, rng, dtype, image):
    dense = random(rng, (21, *image), dtype)
    cropped = laid_out(dense, "cropped")
    for a, b in (cropped, dense), (dense, cropped), (cropped, laid_out(dense, "transposed")):
        with forced("product"):
            check(tw.dot, a[:9, None], b)
    with forced("product"):
        check(tw.weighted_sum, cropped, random(rng, (9, 21)))


@each("sets, terms, cols", [(4, 1_000_000, 4), (300, 7000, 300)])
def test_long_matrix_products_do_not_drift(forced, sets, terms, cols):
    row, column = np.arange(4095, 4095 + cols, dtype="f4"), np.linspace(0.1, 1, sets, dtype="f4")
    with forced("product"):
        sums = tw.weighted_sum(np.tile(row, (terms, 1, 1)), np.repeat(column[:, None], terms, 1))
    assert np.allclose(sums[:, 0], np.outer(column, row.astype("f8")) * terms, 264 * 2**-24, 0)


def test_tiles_of_a_matrix_product_change_no_bit(forced, rng, restore_threads):
    a, b = random(rng, (150, 1, 15, 30)), random(rng, (210, 15, 30))
    results = set()
    for threads in (1, 2, 7, 16):
        tw.set_num_threads(threads)
        with forced("product") as ways:
            results.add(
                tw.dot(a, b).tobytes() + tw.weighted_sum(b, a[:, 0, :7].reshape(-1, 210)).tobytes()
            )
        assert ways == ["product", "product"]
    assert len(results) == 1


@each("dtype", ["float32", "int32"])
@each("shape", [(2, 7, 190, 180), (5, 3, 30_000), (6, 900, 3), (3, 150, 5, 7), (600, 70, 61)])
@each("layout", ["dense", "cropped"])
def test_dots_in_groups_and_halves(forced, rng, shape, dtype, layout):
    a = laid_out(random(rng, shape, dtype), layout)
    with forced("dots"):
        check(tw.dot, a, a[..., :1, :, :])


@each("cols", [3, 15, 47])
def test_a_dot_of_many_short_rows_does_not_drift(cols):
    a = laid_out(np.full((20_000, cols), 0.1, "f4"), "cropped")
    check(tw.dot, a, a)


@each("shape", [(1031, 2053), (23_000, 10, 13)])
@each("source, result", [("f4", "f4"), ("u1", "i8"), ("i4", "i8"), ("i2", "i4")])
def test_streamed_box_sums(rng, shape, source, result):
    x = rng.integers(0, 200, shape).astype(source)
    expected = sum(
        x[..., i : i + shape[-2] - 1, j : j + shape[-1] - 2].astype("i4")
        for i in range(2)
        for j in range(3)
    )
    sums = between_guards(tw.box_sum, expected.shape, result, x, (2, 3), dtype=result)
    assert sums.nbytes >= STREAMED_BYTES
    assert np.array_equal(sums, expected)


@each("batch, shape", [((), (1021, 1031)), ((71_000,), (3, 5))])
def test_streamed_grids(rng, batch, shape):
    matrices = rng.integers(-9, 9, (*batch, 2, 3)).astype("f4")
    grid = between_guards(tw.affine_grid, (*batch, *shape, 2), "f4", matrices, shape)
    assert grid.nbytes >= STREAMED_BYTES
    pixels = np.stack([*np.indices(shape)[::-1], np.ones(shape)], -1).reshape(-1, 3)
    assert np.array_equal(grid, (pixels @ matrices.swapaxes(-1, -2)).reshape(grid.shape))


def test_every_width_of_a_box(rng):
    x = random(rng, (2, 700), "int32")
    table = np.pad(x.astype("i8").cumsum(1), ((0, 0), (1, 0)))
    for width in range(1, 701):
        assert np.array_equal(tw.box_sum(x, (1, width)), table[:, width:] - table[:, :-width])


@each("cols", [1, 3, 21, 64])
def test_a_box_reads_nothing_beyond_its_image(rng, cols):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 17 * page), "f4")
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + 16 * page), page, 0) == 0
    x = memory[: 4 * page][-200 * cols :].reshape(200, cols)
    x[...] = random(rng, x.shape)
    for size in ((3, 1), (150, 2)):
        for view in (x, x[::-1], x[:, cols // 2 :]):
            check(tw.box_sum, view, size, "same")


@each("side", [127, 128, 181, 182, 200])
def test_box_sums_near_the_limit_of_int32(side):
    sums = tw.box_sum(np.full((side + 1, side + 20), 65535, "u2"), side)
    assert (sums == 65535 * side * side).all()


@each("boundary", BOUNDARIES)
@each("size", [(201, 3), (3, 300), (230, 1300)])
def test_tall_and_wide_boxes_keep_a_nan_to_its_windows(rng, size, boundary):
    x = random(rng, (420, 37) if size[1] == 3 else (5, 310))
    x[2, 3] = np.nan
    check(tw.box_mean, x, size, "same", boundary, 0.1)


def coverage(length, window, boundary):
    """How often each output's window holds each pixel, for `same`. The last pixel is the fill."""
    period = {"reflect": 2 * length, "mirror": 2 * length - 2, "wrap": length}.get(boundary)
    counts = np.zeros((length, length + 1), np.int64)
    for output, row in enumerate(counts):
        first = output - window // 2
        if period:
            pixels = np.pad(np.arange(length), (0, period - length), PAD_MODES[boundary])
            np.add.at(row, pixels, (first + window - 1 - np.arange(period)) // period)
            np.add.at(row, pixels, -((first - 1 - np.arange(period)) // period))
        else:
            row[:length] = 1
            ends = [length, length] if boundary == "constant" else [0, length - 1]
            np.add.at(row, ends, [-first, first + window - length])
    return counts


@each("boundary", BOUNDARIES)
@each("dtype", ["uint8", "float32"])
def test_a_box_of_any_size_costs_no_more_than_its_image(rng, boundary, dtype):
    x, size = rng.integers(0, 100, (9, 21)).astype(dtype), (10**7, 2**29 + 5)
    framed = np.pad(x.astype("i8"), (0, 1), constant_values=3)
    expected = coverage(9, size[0], boundary) @ framed @ coverage(21, size[1], boundary).T
    sums = tw.box_sum(x, size, "same", boundary, 3)
    assert (abs(sums - expected) <= (0 if dtype == "uint8" else 264 * 2**-24 * expected)).all()


@each("size", [(144, 1024), (200, 200), (40_000, 2), (2, 40_000)])
def test_long_box_sums_do_not_drift(size):
    x = np.full((size[0] + 3, size[1] + 3), 0.1, "f4")
    assert np.allclose(tw.box_sum(x, size), float(x[0, 0]) * np.prod(size), 264 * 2**-24, 0)


def test_bands_of_a_box_change_no_bit(rng, restore_threads):
    x = random(rng, (1500, 300))
    results = set()
    for threads in (1, 2, 7, 16):
        tw.set_num_threads(threads)
        results.add(tw.box_sum(x, 13, "full").tobytes() + tw.box_sum(x, (230, 9)).tobytes())
    assert len(results) == 1


@each("interpolation", INTERPOLATIONS)
@each("boundary", BOUNDARIES)
@each("dtype", ["uint8", *REALS])
def test_scattered_points(rng, interpolation, boundary, dtype):
    x = random(rng, (230, 240), dtype)
    points = random_points(rng, (9, 141), x.shape, "f8" if dtype == "float64" else "f4")
    points[0, :40] = np.round(points[0, :40])
    points[1, 1, 0] = points[8, 140, 1] = np.nan
    if dtype in REALS:
        x[::7, ::5] = np.nan
    check(tw.remap, x, points, interpolation, boundary, 2.5)


@each("interpolation", INTERPOLATIONS)
@each("distance", [0, 3 * 2**18, 3 * 2**21, -3 * 2**28, 3 * 2**40, -3 * 2**60])
@each("dtype", REALS)
def test_far_periods_repeat_the_image(rng, interpolation, distance, dtype):
    x = random(rng, (6, 12))
    far = (random_points(rng, (5, 9), x.shape, "f8") + 4 * distance).astype(dtype)
    near = np.mod(far.astype("f8"), 12)
    formulas.assert_right(
        tw.remap(x, far, interpolation, "wrap"), tw.remap, x, near, interpolation, "wrap"
    )


@each("interpolation", INTERPOLATIONS)
@each("layout", ["dense", "upside_down"])
def test_tiles_inside_across_and_beyond_the_edge(rng, interpolation, layout):
    x = laid_out(random(rng, (150, 170)), layout)
    matrix = turn(0.4, np.array([80, 70])) - [[0, 0, 30], [0, 0, 0]]
    warped = check(tw.warp_affine, x, matrix, (181, 333), True, interpolation, "constant", 0.1)
    points = tw.affine_grid(matrix, warped.shape)
    mapped = check(tw.remap, x, points.astype("f4"), interpolation, "constant", 0.1)
    beyond = ((points < -2.01) | (points > (171.01, 151.01))).any(-1)
    assert beyond.any()
    assert (warped[beyond] == np.float32(0.1)).all()
    assert (mapped[beyond] == np.float32(0.1)).all()


@each("layout", ["dense", "upside_down"])
@each("dtype", ["uint8", "uint16", "int16"])
def test_shrinking_narrow_integers(rng, dtype, layout):
    limits = np.iinfo(dtype)
    x = laid_out(rng.integers(limits.min, limits.max, (400, 1100), dtype, endpoint=True), layout)
    matrix = np.array([[7.3, 0.1, 0.6], [0.05, 8, 1.25]])
    check(tw.warp_affine, x, matrix, (50, 150), True)
    for end in range(1096, 1101):
        points = rng.uniform(0, (end - 1, 399), (9, 30, 2)).astype("f4")
        points[0, :2] = (end - 1.5, 398.5), (np.nan, 3)
        check(tw.remap, x, points)


@each("interpolation", INTERPOLATIONS)
@each("boundary", BOUNDARIES)
@each("shape, dtype", [((50, 211), "f4"), ((9, 6), "u1"), ((3, 2), "f8")])
def test_translations(rng, interpolation, boundary, shape, dtype):
    x = random(rng, shape, dtype)
    if x.dtype.kind == "f":
        x[1, 1] = np.nan
    for shift in [(0.25, -1.5), (-3, 0.75), (2, 1), (-700.5, 90.125)]:
        points = np.stack(np.indices(shape)[::-1], -1) - np.array(shift)
        for fill in (0, 0.1):
            moved = tw.warp_affine(
                x, np.column_stack([np.eye(2), shift]), None, False, interpolation, boundary, fill
            )
            formulas.assert_right(moved, tw.remap, x, points, interpolation, boundary, fill)


@each("channels", [3, 4, 40])
@each("dtype", ["uint8", "uint16", "float32"])
@each("cols", [16, 17, 50])
def test_channels_last(rng, channels, dtype, cols):
    x = np.moveaxis(random(rng, (2, 7, cols, channels), dtype), -1, 1)
    check(tw.weighted_sum, x, random(rng, (2, channels)))
    check(tw.box_sum, x[..., 1:, :], 3, "same", "reflect")
    check(tw.dot, x, x[0, 0])


@each("dtype", ["float32", "int16"])
def test_a_tall_box_over_several_blocks(rng, dtype, restore_threads):
    tw.set_num_threads(1)
    check(tw.box_sum, random(rng, (2, 500, 21), dtype), (203, 2), "full", "mirror")
