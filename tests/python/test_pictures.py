"""Colours that come last, and results of narrow types, in every operation."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import formulas
import tilewise as tw
from devices import run_python
from formulas import BOUNDARIES, MODES
from samples import (
    OPERATIONS,
    TYPES,
    arguments,
    every,
    laid_out,
    random,
    random_homographies,
    random_matrices,
    random_points,
)

COLOURED = [each for each in OPERATIONS if each not in (tw.dot, tw.affine_grid)]
NARROW = ["uint8", "uint16", "int16", "float16"]
PHOTO = {"channel_axis": -1, "dtype": "uint8"}
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


@every(operation=COLOURED, axis=[-1, -2, -3, 0], emulated=False)
def test_the_colours_stay_where_they_were(device, rng, operation, axis):
    images, other = arguments(operation, rng, (3, 2), (4, 1))
    images = np.moveaxis(images, 0, axis).copy()
    assert device.check(operation, images, other, channel_axis=axis).flags.c_contiguous


@every(operation=OPERATIONS, dtype=NARROW, emulated=False)
def test_narrow_results(device, rng, operation, dtype):
    first, other = arguments(operation, rng)
    first *= 200 if dtype == "uint8" else 3000
    result = device.check(operation, first, other, dtype=dtype)
    out = device.put(laid_out(np.zeros_like(result), "stepped"))
    moved = [device.put(a) if isinstance(a, np.ndarray) else a for a in (first, other)]
    assert operation(*moved, out=out, **device.keywords) is out
    assert_array_equal(device.get(out), result)


@every(dtype=NARROW, real=["f4", "f8"], emulated=False)
def test_rounding(device, rng, dtype, real):
    halves = np.arange(0x7C01, dtype="u2").view("f2").astype("f8")
    ties = np.concatenate([np.arange(-20, 300) + 0.5, (halves[1:-1:7] + halves[:-2:7]) / 2])
    edges = [np.nan, np.inf, 1e30, 3e9, 65535.5, 65520, 65519.99, 32767.5, 32768.5, 1e-30]
    ties = np.concatenate([ties, edges]).astype(real)
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    images = rng.permuted(np.stack([values, -values]), axis=1)
    with np.errstate(all="ignore"):
        if dtype == "float16":
            expected = images.astype(dtype)
        else:
            limits = np.iinfo(dtype)
            expected = np.clip(np.rint(np.nan_to_num(images)), limits.min, limits.max)
    assert_array_equal(device.run(tw.correlate, images, [[1]], dtype=dtype), expected)
    assert_array_equal(device.run(tw.weighted_sum, images[None], [1], dtype=dtype), expected)


@pytest.mark.parametrize("real", ["float32", "float64"])
@pytest.mark.large  # PyTorch takes seconds to import.
def test_bfloat16(device, rng, real):
    torch = pytest.importorskip("torch")
    values = np.concatenate([np.arange(256, 520), random(rng, 200) * 1e5, [np.inf, np.nan]])
    images = torch.tensor(values[None]).to(getattr(torch, real))
    result = tw.resize(
        images, images.shape, dtype=torch.bfloat16, device="cuda" if device.uses_gpu else None
    )
    torch.testing.assert_close(result, images.bfloat16(), rtol=0, atol=0, equal_nan=True)


def test_numpy_has_bfloat16_through_ml_dtypes():
    call = "import tilewise\ntry: print(tilewise.resize([[257, 259]], (1, 2), dtype='bfloat16'))\n"
    call += "except TypeError as error: print(error)"
    assert run_python(call).startswith(
        "resize: dtype is bfloat16, which NumPy lacks; import ml_dtypes"
    )
    pytest.importorskip("ml_dtypes")
    assert tw.resize([[257, 259]], (1, 2), dtype="bfloat16").tolist() == [[256, 260]]


@every(boundary=BOUNDARIES, channels=[1, 2, 3, 4, 19], emulated=False)
def test_filters_of_photos(device, rng, boundary, channels):
    photos = random(rng, (2, 21, 150, channels), "uint8")
    options = {"mode": MODES[channels % 3], "boundary": boundary, "fill": 7, **PHOTO}
    device.check(tw.convolve, photos, random(rng, (2, 3, 4)), **options)
    device.check(tw.box_mean, photos, (3, 5), **options)


@every(boundary=BOUNDARIES, dtype=["uint8", "int16", "float32"], emulated=False)
@pytest.mark.large
def test_filters_of_several_tiles(device, rng, boundary, dtype):
    photo = random(rng, (140, 1100, 3), "uint8")
    options = {"boundary": boundary, "fill": 2.5, "channel_axis": -1, "dtype": dtype}
    device.check(tw.correlate, photo, SOBEL, "same", **options)
    device.check(tw.gaussian, photo[:, :300], (1, 3.5), **options)


@every(size=[(1, 2), (2, 2), (5, 5), (6, 6), (8, 14), (12, 12), (30, 40)], emulated=False)
def test_means_of_bytes_round_their_ties_to_even(device, rng, size):
    photo = random(rng, (50, 70, 3), "uint8")
    photo[:20, :20] = 255
    sums = formulas.box_sum(np.moveaxis(photo, -1, 0), size).values
    expected = np.moveaxis(np.rint(sums / np.prod(size)), 0, -1)
    assert_array_equal(device.run(tw.box_mean, photo, size, **PHOTO), expected)


@every(scale=[1, 2, 1 / 16, 1 / 64, 17, 0], dtype=["uint8", "int16"], emulated=False)
def test_whole_weights_give_exact_sums(device, rng, scale, dtype):
    photo, limits = random(rng, (40, 130, 3), "uint8"), np.iinfo(dtype)
    for mask in SOBEL, np.outer([1, 2, 1], [1, 2, 1]), np.outer([1, 2, 0, -2, 1], [1, 3, 3, 1]):
        sums = formulas.correlate(np.moveaxis(photo, -1, 0), mask * scale, fill=9).values
        expected = np.clip(np.rint(np.moveaxis(sums, 0, -1)), limits.min, limits.max)
        result = device.run(tw.correlate, photo, mask * scale, fill=9, channel_axis=-1, dtype=dtype)
        assert_array_equal(result, expected)


@every(boundary=BOUNDARIES, dtype=["uint8", "float16", "float32"], channels=[1, 3], emulated=False)
def test_filters_of_rows_that_are_whole_packs(device, rng, boundary, dtype, channels):
    photos, masks = random(rng, (3, 19, 104, channels), "uint8"), random(rng, (3, 4, 5))
    device.check(
        tw.convolve, photos, masks, "same", boundary, channels - 1, channel_axis=-1, dtype=dtype
    )


@pytest.mark.emulated
def test_each_kernel_of_pictures(device, rng):
    photo, size = random(rng, (21, 40, 3), "uint8"), (21, 40)
    device.check(tw.convolve, photo, random(rng, (3, 4)), "same", "mirror", **PHOTO)
    device.check(tw.convolve, photo, random(rng, (3, 4)), "full", "wrap", **PHOTO)
    device.check(tw.convolve, random(rng, (5, 9, 6)), random(rng, (3, 3)), channel_axis=-1)
    device.check(tw.box_mean, photo, 3, "same", "reflect", **PHOTO)
    device.check(tw.resize, photo, (9, 50), "cubic", **PHOTO)
    device.check(tw.warp_perspective, photo, random_homographies(rng, (), size), **PHOTO)
    device.check(tw.remap, random(rng, (5, 8, 9)), random_points(rng, (4, 7), (8, 9)), "spline")


def test_a_nan_stays_in_its_colour_and_its_windows(device, rng):
    images = random(rng, (20, 60, 3))
    images[7, 9, 1] = np.nan
    result = device.check(tw.correlate, images, SOBEL, "same", channel_axis=-1)
    assert np.isnan(result).sum((0, 1)).tolist() == [0, 9, 0]


@every(
    boundary=BOUNDARIES,
    channels=[3, 16, 41],
    mask=[(3, 3), (2, 5), (7, 7), (11, 13)],
    emulated=False,
)
def test_depthwise_filters_with_the_channels_last(device, rng, boundary, channels, mask):
    real = "f8" if channels == 16 else "f4"
    images = np.moveaxis(random(rng, (2, 9, 27, channels), real), -1, 1)
    masks = random(rng, (channels, *mask))
    out = device.put(np.moveaxis(np.zeros((2, 9, 27, channels), real), -1, 1))
    options = "same", boundary, channels % 2 * 1.5
    tw.convolve(device.put(images), masks, *options, out=out, **device.keywords)
    formulas.assert_right(device.get(out), tw.convolve, images, masks, *options)


@every(
    operation=[tw.correlate, tw.gaussian, tw.warp_affine, tw.resize],
    layout=["reversed", "cropped", "batch_last"],
    emulated=False,
)
def test_colours_with_any_strides(device, rng, operation, layout):
    photo = laid_out(random(rng, (2, 23, 37, 3), "uint8"), layout)
    device.check(operation, photo, arguments(operation, rng, (), ())[1], **PHOTO)


@every(
    interpolation=["nearest", "linear", "cubic"],
    boundary=BOUNDARIES,
    channels=[1, 3, 4, 11],
    emulated=False,
)
def test_warps_of_photos(device, rng, interpolation, boundary, channels):
    photos = random(rng, (2, 45, 70, channels), "uint8")
    options = {"interpolation": interpolation, "boundary": boundary, "fill": 9, **PHOTO}
    device.check(tw.warp_affine, photos, random_matrices(rng, (2,), (45, 70)), (35, 41), **options)


@every(dtype=["uint8", "int16", "int32", "float32"], channels=[1, 3, 4], emulated=False)
def test_nearest_copies_whole_pixels(device, rng, dtype, channels):
    photos = random(rng, (2, 150, 300, channels), dtype)
    matrix = [[0.9, 0.1, -6], [-0.1, 0.9, 20]]
    indices = np.arange(150.0 * 300).reshape(150, 300)
    for boundary, fill in ("constant", 7), ("constant", 0), ("mirror", 0), ("wrap", 0):
        options = {"interpolation": "nearest", "boundary": boundary}
        taken = tw.warp_affine(indices, matrix, fill=-1, **options).astype(int)
        expected = np.where(taken[..., None] < 0, fill, photos.reshape(2, -1, channels)[:, taken])
        call = partial(device.run, tw.warp_affine, fill=fill, dtype=dtype, **options)
        assert_array_equal(call(photos, matrix, channel_axis=-1), expected)
        planes = np.ascontiguousarray(np.moveaxis(photos, -1, 1))
        assert_array_equal(call(planes, matrix), np.moveaxis(expected, -1, 1))


@every(channels=[3, 4], dtype=["uint8", "float32"], images=["uint8", "uint16"], emulated=False)
def test_remapping_photos(device, rng, channels, dtype, images):
    photo = random(rng, (70, 150, channels), images)
    points = np.stack(np.meshgrid(np.arange(-3, 140) * 1.1, np.arange(40) * 1.5), -1)
    points = (points + random(rng, points.shape) * (np.arange(143) % 2)[:, None]).astype("f4")
    points[35, 100] = np.nan
    device.check(tw.remap, photo, points, channel_axis=-1, dtype=dtype)


@every(operation=[tw.remap, tw.warp_affine], planes=[3, 21], emulated=False)
def test_planes_that_share_their_positions(device, rng, operation, planes):
    images, size = random(rng, (2, planes, 40, 45)), (40, 45)
    where = (
        random_points(rng, (2, 1, *size), size)
        if operation is tw.remap
        else random_matrices(rng, (2, 1), size)
    )
    device.check(operation, images, where, boundary="mirror")


@every(
    dtype=TYPES,
    operation=[tw.remap, tw.warp_affine, tw.warp_perspective, tw.resize],
    emulated=False,
)
def test_nearest_keeps_labels(device, rng, dtype, operation):
    size = 30, 40
    labels = rng.integers(0, 256, (*size, np.dtype(dtype).itemsize), "u1").view(dtype)[..., 0]
    labels = random(rng, size, dtype) if labels.dtype.kind in "bf" else labels
    where = {
        tw.remap: np.where(rng.random((*size, 1)) < 0.1, np.nan, random_points(rng, size, size)),
        tw.warp_affine: random_matrices(rng, (), size),
        tw.warp_perspective: random_homographies(rng, (), size),
        tw.resize: (17, 55),
    }[operation]

    def fill(value):
        return {} if operation is tw.resize else {"fill": value}

    indices = np.arange(1200.0).reshape(size)
    taken = operation(indices, where, interpolation="nearest", **fill(1200))
    expected = np.append(labels, np.array([1, np.nan if dtype[0] == "f" else 0], dtype))
    result = device.run(operation, labels, where, interpolation="nearest", dtype=dtype, **fill(1))
    assert result.dtype == dtype
    assert_array_equal(result, expected[np.nan_to_num(taken, nan=1201).astype(int)])
    if np.dtype(dtype).name in ("int32", "int64"):
        with pytest.raises(TypeError, match=f"dtype is {dtype}"):
            operation(labels, where, dtype=dtype)


@pytest.mark.large
def test_a_large_strided_photo_comes_in_bands(device, rng):
    photo = random(rng, (40, 50, 3), "uint8")
    for operation, other in (
        (tw.resize, [(900, 1000)]),
        (tw.warp_perspective, [np.diag([20, 22, 1]), (900, 1000)]),
    ):
        out = device.put(np.zeros((900, 1001, 3), "f4"))[:, 1:]
        operation(device.put(photo), *other, channel_axis=-1, out=out, **device.keywords)
        assert_array_equal(device.get(out), device.run(operation, photo, *other, channel_axis=-1))


@every(operation=COLOURED, emulated=False)
def test_a_shape_like_a_photos_is_ambiguous(rng, operation):
    other = {tw.match: np.eye(2), tw.weighted_sum: np.ones(32), tw.box_sum: 2, tw.box_mean: 2}
    other = other.get(operation, arguments(operation, rng, (), ())[1])
    for shape in (32, 32, 3), (2, 32, 128, 4):
        with pytest.raises(ValueError, match=r"ambiguous.*channel_axis=-1.*channel_axis=None"):
            operation(np.ones(shape), other)
    images = random(rng, (32, 32, 3))
    formulas.assert_right(operation(images, other, channel_axis=None), operation, images, other)
    for shape in (32, 31, 3), (32, 129, 3), (32, 32, 5):
        operation(np.ones(shape), other)


def test_bad_channel_axes():
    photo = np.ones((8, 9, 3))
    for images, axis, exception, words in [
        (photo, 3, ValueError, "channel_axis is 3, but images has shape"),
        (photo, -(2**70), ValueError, "with only 3 axes"),
        (photo[0], -1, ValueError, "needs at least 3 axes.*channel_axis"),
        (photo, True, TypeError, "channel_axis must be an integer or None"),
        (photo, 1.0, TypeError, "channel_axis must be an integer"),
    ]:
        with pytest.raises(exception, match=words):
            tw.gaussian(images, 1, channel_axis=axis)
    with pytest.raises(ValueError, match="as if its colours came last"):
        tw.match(photo, photo[:5, :5], channel_axis=-1)
    assert tw.gaussian(photo[..., :0], 1, channel_axis=-1).shape == (8, 9, 0)


def test_channels_last_gives_channels_last(rng):
    torch = pytest.importorskip("torch")
    planar = torch.tensor(random(rng, (2, 20, 9, 11)))
    images = planar.contiguous(memory_format=torch.channels_last)
    for call in [
        lambda x: tw.correlate(x, planar[0, :, :3, :3], "same"),
        lambda x: tw.resize(x, (5, 13), channel_axis=1),
        lambda x: tw.warp_affine(x, random_matrices(np.random.default_rng(0), (20,), (9, 11))),
    ]:
        result, expected = call(images), call(planar)
        assert result.is_contiguous(memory_format=torch.channels_last)
        assert expected.is_contiguous()
        torch.testing.assert_close(result, expected)
