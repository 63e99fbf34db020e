"""Each subcommand passes its arrays and options on. tests/python checks the arithmetic itself."""

import csv
import io
import os
import re

import numpy as np
import pytest
import scipy.io
import scipy.signal
import tifffile
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from PIL import Image, ImageSequence
from scipy import ndimage

from peers import ROOT, assert_same, load, load_mat, public, save

FORMATS = ["npy", "mat", "tif", "fits", "h5", "zarr"]


@pytest.fixture
def images(tilewise, rng):
    """Whole numbers, so that sums are exact."""
    array = rng.integers(0, 256, (5, 9, 12)).astype("uint8")
    np.save("images.npy", array)
    return array


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_rows_and_columns_keep_their_meaning(tilewise, images, source, output):
    save(f"in.{source}", images)
    tilewise("convolve", f"in.{source}", "1 2 3; 4 5 6", "--mode", "same", "-o", f"out.{output}")
    result = load(f"out.{output}")
    assert result.dtype == np.float32
    assert_same(result, scipy.signal.convolve(images, [[[1, 2, 3], [4, 5, 6]]], "same"))


@pytest.mark.parametrize("output", FORMATS)
def test_bank(tilewise, images, rng, output):
    masks = rng.integers(-5, 5, (2, 3, 2))
    np.save("masks.npy", masks)
    message = tilewise.refusal("correlate", "images.npy", "masks.npy")
    assert "images (5,) and masks (2,)" in message
    assert "--bank" in message
    tilewise("correlate", "images.npy", "masks.npy", "--bank", "-o", f"out.{output}")
    expected = [[scipy.signal.correlate(image, mask) for mask in masks] for image in images]
    assert_same(load(f"out.{output}"), expected)
    assert_same(tilewise.read(f"out.{output}"), expected)


def test_a_bank_as_matlab_spells_it(tilewise, rng):
    x, k = rng.integers(0, 9, (6, 7, 4)), rng.integers(0, 9, (2, 3, 1, 5))
    scipy.io.savemat("in.mat", {"x": x, "k": k})
    tilewise("convolve", "in.mat:x", "in.mat:k", "-o", "out.mat:y")
    expected = scipy.signal.convolve(x[..., None], k)
    assert_same(load_mat("out.mat")["y"], expected)


def test_boundaries(tilewise, images):
    words = ["correlate", "images.npy", "1 2 3", "--mode", "same"]
    for option, value, peer in [
        ("--boundary", "mirror", {"mode": "mirror"}),
        ("--fill", "-7", {"mode": "constant", "cval": -7}),
    ]:
        expected = ndimage.correlate(images.astype(int), [[[1, 2, 3]]], **peer)
        assert_same(tilewise.array(*words, option, value), expected)


def test_weighted_sum(tilewise, images):
    weights = np.array([1, -2, 3, 0, 5])
    scipy.io.savemat("w.mat", {"row": weights, "column": weights[:, None]})
    np.save("w.npy", weights)
    for argument in ["1 -2 3 0 5", "1; -2; 3; 0; 5", "w.mat:row", "w.mat:column", "w.npy"]:
        result = tilewise.array("weighted-sum", "images.npy", argument)
        assert_same(result, np.tensordot(weights, images, 1))
    assert_same(tilewise.array("weighted-sum", "images.npy:1", "w.npy"), 7.0 * images[1])
    assert "K = 5" in tilewise.refusal("weighted-sum", "images.npy", "1 2")


def test_weighted_sum_along_another_axis(tilewise, rng):
    stack = rng.integers(0, 256, (2, 4, 6, 7, 3)).astype("uint8")
    tifffile.imwrite("colour.tif", stack, photometric="rgb")
    result = tilewise.array("weighted-sum", "colour.tif", "1 2 3 4", "--axis", 1)
    assert_same(result, np.einsum("tkyxc,k->tcyx", stack, [1, 2, 3, 4]))
    assert "--axis 1 to add its pages" in tilewise.refusal("weighted-sum", "colour.tif", "1 2 3 4")
    assert "0 to 2" in tilewise.refusal("weighted-sum", "colour.tif", "1", "--axis", 3)


def test_dot(tilewise, images):
    expected = np.einsum("ayx,byx->ab", images, images, dtype=int)
    assert_same(tilewise.array("dot", "images.npy", "images.npy", "--bank"), expected)
    assert_same(tilewise.array("dot", "images.npy:1", "images.npy:2"), expected[1, 2])
    assert_same(np.loadtxt(io.StringIO(tilewise("dot", "images.npy", "images.npy:0"))), expected[0])
    for output in FORMATS:
        tilewise("dot", "images.npy:1", "images.npy:2", "-o", f"one.{output}")
        assert load(f"one.{output}").item() == expected[1, 2]
    for output in ["out.mat", "out.tif"]:
        tilewise("dot", "images.npy", "images.npy", "--bank", "-o", output)
        assert_same(load(output).squeeze(), expected)


def test_match(tilewise, images):
    windows = sliding_window_view(images, (2, 2), (1, 2))
    result = tilewise.array("match", "images.npy", "1 2; 3 9", "--metric", "sad")
    assert_same(result, abs(windows - np.array([[1, 2], [3, 9]])).sum((-2, -1)))
    first = np.corrcoef(images[0, :2, :2].ravel(), [1, 2, 3, 9])[0, 1]
    assert tilewise.array("match", "images.npy", "1 2; 3 9")[0, 0, 0] == pytest.approx(first)


@pytest.mark.parametrize("output", ["out.npy", "out.mat", "out.tif", "out.mat --v7.3"])
def test_box_sums_stay_exact_integers(tilewise, rng, output):
    counts = rng.integers(-(2**31), 2**31, (2, 6, 7)).astype("int32")
    np.save("counts.npy", counts)
    tilewise("box-sum", "counts.npy", "--size", "2,3", "-o", *output.split())
    result = load(output.split()[0])
    assert result.dtype == np.int64
    assert_same(result, sliding_window_view(counts, (2, 3), (1, 2)).sum((-2, -1), dtype="int64"))


def test_gaussian(tilewise, images):
    options = ["--sigma", "1.5,0.7", "--order", "0,1", "--dtype", "float64"]
    expected = ndimage.gaussian_filter(images.astype(float), (0, 1.5, 0.7), (0, 0, 1))
    assert_allclose(tilewise.array("gaussian", "images.npy", *options), expected, atol=1e-10)


def test_box_mean(tilewise, images):
    options = ["--size", 3, "--mode", "same", "--boundary", "wrap", "--dtype", "float64"]
    expected = ndimage.uniform_filter(images.astype(float), (1, 3, 3), mode="wrap")
    assert_allclose(tilewise.array("box-mean", "images.npy", *options, "--threads", 1), expected)


@pytest.mark.parametrize("output", FORMATS)
def test_points_survive_every_format(tilewise, images, output):
    y, x = np.mgrid[:4, :6]
    grid = np.stack([x + 0.5 * y + 1, y + 0.25], -1)
    tilewise("affine-grid", "1 0.5 1; 0 1 0.25", "--shape", "4,6", "-o", f"grid.{output}")
    assert_same(load_mat("grid.mat")["result"] if output == "mat" else load(f"grid.{output}"), grid)
    expected = [ndimage.map_coordinates(i, grid.T[::-1], float, order=1).T for i in images]
    assert_same(tilewise.array("remap", "images.npy", f"grid.{output}"), expected)
    save("theirs.tif", grid)
    assert_same(tilewise.array("remap", "images.npy", "theirs.tif"), expected)


def test_warp_affine(tilewise, images):
    words = ["warp-affine", "images.npy", "1 0 2.2; 0 1 1", "--interpolation", "nearest"]
    assert_same(tilewise.array(*words, "--boundary", "wrap"), np.roll(images, (1, 2), (1, 2)))
    assert_same(tilewise.array(*words, "--inverse", "--shape", "3,4"), images[:, 1:4, 2:6])


def test_device_cuda(tilewise, images, monkeypatch):
    emulator = ROOT / "build/emulator"
    if "\ncuda:0: " not in tilewise("info"):
        if not (emulator / "libcuda.so.1").exists():
            pytest.skip("no GPU, and the emulator is not built")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(emulator))
        monkeypatch.setenv("LD_PRELOAD", str(emulator / "libnvrtc.so.13"))  # Before that of pip.
    assert "\ncuda:0: " in tilewise("info", env=os.environ)
    words = ["convolve", "images.npy", "1 2; 3 4", "--device", "cuda", "-o", "out.npy"]
    tilewise(*words, env=os.environ)
    assert_same(np.load("out.npy"), scipy.signal.convolve(images, [[[1, 2], [3, 4]]]))


def test_printed_results_read_back_exactly(tilewise, rng):
    assert tilewise("dot", "1e7", "3", "--dtype", "float32") == "30000000\n"
    array = rng.standard_normal((2, 3, 4))
    np.save("a.npy", array)
    blocks = tilewise("convolve", "a.npy", "1").split("\n\n")
    assert_same(np.stack([tilewise.read(block) for block in blocks]), array)


@pytest.mark.parametrize(
    "shape", [(1, 2, 3), (2, 3, 3), (2, 9, 9), (66, 1, 1), (3, 4, 1), (2, 3, 4, 3)]
)
def test_small_tiff_stacks_as_tifffile_and_pillow_read_them(tilewise, rng, shape):
    array = rng.random(shape, "float32")
    np.save("a.npy", array)
    tilewise("convolve", "a.npy", "1", "-o", "out.TIFF")
    assert_same(tifffile.imread("out.TIFF"), array)
    pages = [np.asarray(page) for page in ImageSequence.Iterator(Image.open("out.TIFF"))]
    assert_same(np.array(pages), array.reshape(-1, *shape[-2:]))
    assert_same(tilewise.read("out.TIFF"), array)


def test_empty_batch(tilewise):
    np.save("none.npy", np.zeros((0, 4, 5)))
    tilewise("box-sum", "none.npy", "--size", 2, "-o", "out.mat")
    assert load("out.mat").shape == (0, 3, 4)
    assert ".npy" in tilewise.refusal("box-sum", "none.npy", "--size", 2, "-o", "out.tif")


SHIFTS = np.array([[0, 0], [2, -1], [-3, 4]])


@pytest.fixture
def frames(tilewise, rng):
    scene = ndimage.gaussian_filter(rng.random((80, 96)), 1.5, mode="wrap")
    array = np.stack([np.roll(scene, shift, (1, 0)) for shift in SHIFTS])
    np.save("frames.npy", array)
    return array


def table(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    return {name: [row[name] for row in rows] for name in rows[0]}


def numbers(columns, *names):
    return np.array([columns[name] for name in names], float).T


def test_locate(tilewise, frames):
    np.save("templates.npy", [frames[0, 4:-4, 4:-4], np.ones((72, 88))])
    words = ["locate", "frames.npy", "templates.npy", "--bank", "--refine", "none"]
    found = table(tilewise(*words))
    assert list(found) == ["image_0", "image_1", "dx", "dy", "score", "status"]
    assert_same(numbers(found, "image_0", "image_1"), list(np.ndindex(3, 2)))
    assert found["status"] == ["ok", "undefined", "ok", "undefined", "edge", "undefined"]
    assert_same(numbers(found, "dx", "dy")[::2], SHIFTS)

    shift = tilewise.array(*words, "--status", "status.npy", "--score", "score.npy")
    assert_same(shift.reshape(6, 2), numbers(found, "dx", "dy"))
    assert_same(np.load("score.npy").reshape(6, 1), numbers(found, "score"))
    assert_same(np.load("status.npy"), [[0, 2], [0, 2], [1, 2]])
    tilewise(*words, "-o", "found.mat")
    assert_same(load_mat("found.mat")["shift"], shift.T[:, None])


def test_track(tilewise, frames):
    words = ["track", "frames.npy", "frames.npy:0", "--window", 24, "--search", 5, "--step", 20]
    tilewise(*words, "-o", "field.csv", "--aligned", "aligned.tif")
    with open("field.csv") as file:
        field = table(file.read())
    assert list(field) == ["image", "x", "y", "dx", "dy", "score", "status"]
    places = [(i, 17.5 + 20 * x, 17.5 + 20 * y) for i, y, x in np.ndindex(3, 3, 4)]
    assert_same(numbers(field, "image", "x", "y"), places)
    assert_allclose(numbers(field, "dx", "dy"), np.repeat(SHIFTS, 12, 0), atol=0.01)
    assert set(field["status"]) == {"ok"}
    assert abs(load("aligned.tif") - frames[0])[:, 5:-5, 5:-5].max() < 1e-3

    shift = tilewise.array(*words)
    assert_same(shift, numbers(field, "dx", "dy").reshape(3, 3, 4, 2))
    tilewise(*words, "-o", "field.mat")
    variables = load_mat("field.mat")
    assert_same(variables["shift"], np.moveaxis(shift, 0, -1))
    assert_same(variables["centres"], np.reshape(places, (3, 3, 4, 3))[0, ..., 1:])
    assert_same(variables["status"], np.zeros((3, 4, 3)))


def test_track_marks_outliers_unless_told_not_to(tilewise, frames):
    moved = frames[0].copy()
    moved[19:41, 35:57] = np.roll(moved, 3, 1)[19:41, 35:57]
    np.save("moved.npy", moved)
    words = ["track", "moved.npy", "frames.npy:0", "--window", 16, "--search", 5, "--step", 16]
    words += ["--refine", "gradient"]
    assert "outlier" in tilewise(*words)
    assert "outlier" not in tilewise(*words, "--no-validate")


def test_dtype_is_also_the_precision_of_a_measurement(tilewise, frames):
    image = (frames[0] * 255).astype("uint8")
    template = image[8:-8, 8:-8] // 4
    np.save("a.npy", image)
    np.save("b.npy", template)
    tilewise("locate", "a.npy", "b.npy", "--score", "score.npy", "--dtype", "float64")
    expected = np.corrcoef(image[8:-8, 8:-8].ravel(), template.ravel())[0, 1]
    assert np.load("score.npy") == pytest.approx(expected, abs=1e-12)


def test_track_pairs(tilewise, frames):
    shift = tilewise.array("track", "frames.npy", "--pairs")
    assert_allclose(
        shift, np.broadcast_to(np.diff(SHIFTS, axis=0)[:, None, None], shift.shape), atol=0.01
    )
    assert "reference is required" in tilewise.refusal("track", "frames.npy")
    assert "no reference" in tilewise.refusal("track", "frames.npy", "frames.npy:0", "--pairs")
    assert "two frames" in tilewise.refusal("track", "frames.npy:0", "--pairs")


def test_statuses_are_counted_unless_all_are_ok(tilewise, frames):
    np.save("templates.npy", [frames[0, 8:-8, 8:-8], np.ones((64, 80))])
    assert tilewise.attempt("locate", "frames.npy", "templates.npy:0").stderr == ""
    done = tilewise.attempt("locate", "frames.npy", "templates.npy", "--bank")
    assert (done.returncode, done.stderr) == (0, "tilewise: vectors: 3 ok, 3 undefined\n")


def test_plots(tilewise, frames, monkeypatch):
    if "TILEWISE_COMMAND" in os.environ:
        pytest.skip("it looks at the figures in this process")
    drawn, savefig = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda f, *a, **k: (drawn.append(f.axes[0]), savefig(f, *a, **k))
    )
    name = "$\\x{<&$.npy"  # As a formula, it would be an error.
    np.save(name, frames)
    tilewise("align", name, f"{name}:0", "--plot", "drift.svg")
    assert drawn[0].get_title() == name
    assert_allclose([line.get_ydata() for line in drawn[0].lines], SHIFTS.T, atol=0.02)
    words = ["track", f"{name}:1", f"{name}:0", "--plot", "field.png"]
    tilewise(*words)
    assert_allclose(drawn[1].collections[0].U, 2, atol=0.01)
    assert_allclose(drawn[1].collections[0].V, -1, atol=0.01)
    tilewise(*words, "--show", "speed")
    assert_allclose(drawn[2].collections[0].get_array(), 5**0.5, atol=0.01)
    assert Image.open("field.png").format == "PNG"


def test_align(tilewise, frames):
    words = ["align", "frames.npy", "frames.npy:0", "--model", "rigid"]
    matrices = tilewise.array(*words, "--aligned", "aligned.npy")
    assert_allclose(matrices, [np.c_[np.eye(2), -shift] for shift in SHIFTS], atol=0.02)
    assert abs(np.load("aligned.npy") - frames[0])[:, 5:-5, 5:-5].max() < 1e-3
    printed = table(tilewise(*words))
    assert_same(numbers(printed, "m00", "m01", "m02", "m10", "m11", "m12"), matrices.reshape(3, 6))
    assert "--aligned" in tilewise.refusal(*words, "-o", "aligned.tif")
    assert "two outputs" in tilewise.refusal(*words, "-o", "a.npy", "--aligned", "./a.npy")


def test_align_a_movie_and_stack_it(tilewise, frames):
    tilewise("align", "frames.npy", "-o", "matrices.npy", "--aligned", "aligned.npy")
    middle = frames[len(frames) // 2]
    assert abs(np.load("aligned.npy") - middle)[:, 9:-9, 9:-9].max() < 1e-2
    assert (
        abs(tilewise.array("stack", "frames.npy", "matrices.npy") - middle)[2:-2, 2:-2].max() < 1e-2
    )
    assert len(tilewise("align", "frames.npy").splitlines()) == 1 + len(frames)


@pytest.mark.parametrize("command", ["align", "track"])
def test_images_that_cannot_be_aligned_are_named_and_the_rest_are_kept(tilewise, frames, command):
    blank = np.zeros_like(frames[0])
    np.save("some.npy", [frames[1], blank, frames[2], blank])
    done = tilewise.attempt(command, "some.npy", "frames.npy:0", "--aligned", "aligned.tif")
    assert done.returncode == 2
    assert re.fullmatch(r"tilewise: .* 2 of 4 images .*: 1, 3\n", done.stderr)
    aligned = load("aligned.tif")
    assert np.isnan(aligned[1::2]).all()
    assert abs(aligned[::2] - frames[0])[:, 5:-5, 5:-5].max() < 1e-3


@public("seq_pc12/pc12-unreg.tif")
def test_align_a_drifting_cell(tilewise, path):
    """The expected drifts are scikit-image's."""
    drifts = [(0, 0), (0.09, -8.51), (-0.13, -13.68), (-0.85, -15.31), (0.31, -12.39)]
    assert_allclose(-tilewise.array("align", path, f"{path}:0")[..., 2], drifts, atol=0.7)
