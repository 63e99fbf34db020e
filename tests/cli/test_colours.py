"""Photographs: colours wherever a file has them, and results of narrow types."""

import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from peers import assert_same, load, load_mat


@pytest.fixture
def photo(tilewise, rng):
    array = rng.integers(0, 256, (36, 44, 3), "uint8")
    Image.fromarray(array).save("a.png")
    np.save("a.npy", array)
    return array


def assert_rounded(result, exact):
    assert result.shape == exact.shape
    assert abs(result - np.clip(exact, 0, 255)).max() < 0.501


def picture(path):
    with Image.open(path) as image:
        assert image.mode == "RGB"
        return np.asarray(image)


@pytest.mark.parametrize("output", ["b.png", "b.png --dtype uint8", "b.tif --dtype uint8"])
@pytest.mark.parametrize(
    "source", ["a.png", "a.jpg", "a.png --channel-axis 0", "a.npy --channel-axis -1"]
)
def test_a_photograph_stays_one(tilewise, photo, source, output):
    if source == "a.jpg":
        Image.fromarray(photo).save(source)
        photo = picture(source)
    source, *words = [*source.split(), "-o", *output.split()]
    tilewise("gaussian", source, "--sigma", 1.5, *words)
    assert_rounded(picture(output[:5]), ndimage.gaussian_filter(photo * 1.0, (1.5, 1.5, 0)))
    tilewise("warp-affine", source, "1 0 2; 0 1 -3", "--boundary", "wrap", *words)
    assert_same(picture(output[:5]), np.roll(photo, (-3, 2), (0, 1)))


def test_resize_perspective_and_spline(tilewise, photo):
    tilewise("resize", "a.png", "--shape", "20,60", "-o", "b.png")
    planes = [Image.fromarray(np.float32(photo[..., i])) for i in range(3)]
    assert_rounded(
        picture("b.png"), np.dstack([p.resize((60, 20), Image.BILINEAR) for p in planes])
    )
    sharp = tilewise.array("resize", "a.png", "--shape", "12,44", "--no-antialias")
    assert_allclose(sharp, np.moveaxis(photo[1::3], -1, 0), atol=1e-3)

    y, x = np.indices(photo.shape[:2])
    points = (y + 1) / (0.01 * x + 1), x / (0.01 * x + 1)
    planes = [
        ndimage.map_coordinates(p * 1.0, points, mode="mirror") for p in photo.transpose(2, 0, 1)
    ]
    words = ["a.png", "1 0 0; 0 1 1; 0.01 0 1", "--inverse", "--interpolation", "spline"]
    tilewise("warp-perspective", *words, "--boundary", "mirror", "--dtype", "uint8", "-o", "b.png")
    assert_rounded(picture("b.png"), np.dstack(planes))
    assert "warp_perspective" in tilewise.refusal("warp-affine", *words)


def test_colours_that_may_come_last_need_a_word(tilewise, photo):
    words = ["box-sum", "a.npy", "--size", "1,2"]
    assert "--channel-axis -1 if" in tilewise.refusal(*words)
    assert "just before the rows" in tilewise.refusal(*words, "--channel-axis", 1)
    assert "just before the rows" in tilewise.refusal(*words, "--channel-axis", 5)
    wide = photo.astype(int)
    assert_same(tilewise.array(*words, "--channel-axis", "none"), wide[..., 1:] + wide[..., :-1])
    tilewise(*words, "--channel-axis", 2, "-o", "b.mat")
    assert_same(load_mat("b.mat")["result"], wide[:, 1:] + wide[:, :-1])
    scipy.io.savemat("a.mat", {"x": photo})
    assert tilewise.array("box-sum", "a.mat", "--size", 1).shape == (3, 36, 44)


def test_colour_pages_share_their_matrix(tilewise, photo):
    pages = np.stack([photo, photo[::-1]])
    tifffile.imwrite("a.tif", pages)
    np.save("m.npy", [[[1, 0, 2], [0, 1, 0]], [[1, 0, 0], [0, 1, 5]]])
    words = ["warp-affine", "a.tif", "m.npy", "--boundary", "wrap", "--dtype", "uint8"]
    expected = np.moveaxis([np.roll(pages[0], 2, 1), np.roll(pages[1], 5, 0)], -1, 1)
    tilewise(*words, "-o", "b.tif")
    assert_same(tilewise.read("b.tif"), expected)
    assert_same(picture("b.tif"), np.roll(photo, 2, 1))
    gains = tilewise.array("convolve", "a.tif", "[[[1]], [[2]], [[3]]]")
    assert_same(gains, np.moveaxis(pages * [1, 2, 3], -1, 1))


def test_colours_survive_a_tiff_of_floats_but_inks_are_no_colours(tilewise, photo):
    tilewise("convolve", "a.png", "1", "-o", "b.tif")
    tilewise("convolve", "b.tif", "1", "--dtype", "uint8", "-o", "b.png")
    assert_same(picture("b.png"), photo)
    Image.fromarray(photo).convert("CMYK").save("a.jpg")
    assert "one picture" in tilewise.refusal("convolve", "a.jpg", "1", "-o", "b.png")


def test_dtype_asks_for_clipping(tilewise, photo):
    words = ["convolve", "a.png", "1.5", "-o", "b.png"]
    assert "or --dtype uint8" in tilewise.refusal(*words)
    tilewise(*words, "--dtype", "uint8")
    assert_rounded(picture("b.png"), 1.5 * photo)


@pytest.mark.parametrize("output", ["npy", "mat", "tif", "fits", "h5", "zarr"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float16"])
def test_narrow_results(tilewise, dtype, output):
    words = ["convolve", "[-2.5 3.5; 300 40000]", "1", "--dtype", dtype, "-o", f"b.{output}"]
    if dtype == "float16" and output in ("mat", "fits"):
        assert "cannot hold float16" in tilewise.refusal(*words)
        return
    tilewise(*words)
    expected = np.array([[-2.5, 3.5], [300, 40000]])
    if dtype != "float16":
        expected = np.rint(expected).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert load(f"b.{output}").dtype == dtype
    assert_same(load(f"b.{output}"), expected)


def test_a_sum_in_runs_is_rounded_once(tilewise, photo, monkeypatch):
    monkeypatch.setattr("tilewise._command.stream.CHUNK_BYTES", photo.nbytes)
    np.save("a.npy", [photo] * 3)
    words = ["weighted-sum", "a.npy", "5 -4.1 0.3", "--channel-axis", -1, "--dtype", "uint8"]
    assert_rounded(tilewise.array(*words), 1.2 * photo)
