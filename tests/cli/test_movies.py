"""`align` without a reference and `stack`, whose results depend on all frames."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from scipy import ndimage

import tilewise as library
from peers import assert_same, load
from tilewise._command import stream

SHIFTS = np.array([[2, -1], [-3, 4], [0, 0], [1, 1], [4, 0]])
MATRICES = [np.c_[np.eye(2), -shift] for shift in SHIFTS]


@pytest.fixture
def movie(tilewise, rng):
    scene = ndimage.gaussian_filter(rng.random((80, 96)), 1.5, mode="wrap")
    array = np.stack([np.roll(scene, shift, (1, 0)) for shift in SHIFTS])
    tifffile.imwrite("movie.tif", array)
    return array


def test_align_and_stack(tilewise, movie):
    tilewise("align", "movie.tif", "-o", "m.mat", "--aligned", "steady.tif", "--score", "s.npy")
    assert_allclose(load("m.mat"), MATRICES, atol=0.02)
    assert_allclose(load("s.npy"), np.ones(5), atol=0.02)
    assert abs(load("steady.tif") - movie[2])[:, 5:-5, 5:-5].max() < 2e-3
    np.save("m.npy", MATRICES)
    assert_allclose(tilewise.array("stack", "movie.tif", "m.npy"), movie[2], atol=1e-12)
    only_one = tilewise.array("stack", "movie.tif", "1 0 0; 0 1 0", "--weights", "0 1 0 0 0")
    assert_allclose(only_one, movie[1], atol=1e-12)


@pytest.mark.parametrize("frames_in_a_chunk", [2, 99])
def test_colours_are_not_taken_for_frames(tilewise, movie, monkeypatch, frames_in_a_chunk):
    monkeypatch.setattr(stream, "CHUNK_BYTES", frames_in_a_chunk * 6 * movie[0].nbytes)
    colour = np.stack([movie, 2 * movie, 3 * movie], -1)
    tifffile.imwrite("colour.tif", colour, photometric="rgb")
    np.save("colour.npy", colour)
    np.save("m.npy", MATRICES)
    assert "colours" in tilewise.refusal("align", "colour.tif:0")
    for source in "colour.tif", "colour.npy --channel-axis -1":
        name, *words = source.split()
        tilewise("align", name, *words, "-o", "m.csv", "--aligned", "steady.tif")
        assert_allclose(tilewise.read("m.csv"), MATRICES, atol=0.02)
        steady = np.moveaxis(tilewise.read("steady.tif"), 1, -1)
        assert abs(steady - colour[2])[:, 5:-5, 5:-5].max() < 6e-3
    for words in [], ["--axis", 0]:
        mean = tilewise.array("stack", "colour.tif", "m.npy", *words)
        assert_allclose(mean, np.moveaxis(colour[2], -1, 0), atol=1e-12)
    words = ["align", "colour.tif:0", "colour.tif:2"]
    assert_allclose(tilewise.array(*words), [MATRICES[0]] * 3, atol=0.02)
    assert_allclose(tilewise.array(*words, "--channel-axis", 0), MATRICES[0], atol=0.02)


def test_stack_reads_the_table_that_align_writes(tilewise, movie):
    np.save("two.npy", [movie, movie[::-1]])
    for name in "movie.tif", "two.npy":
        tilewise("align", name, "-o", "m.csv")
        assert_same(tilewise.read("m.csv"), tilewise.array("align", name))
        assert abs(tilewise.array("stack", name, "m.csv") - movie[2])[..., 2:-2, 2:-2].max() < 2e-3
    clean, matrices = Path("m.csv").read_text(), tilewise.read("m.csv")
    Path("m.csv").write_text(clean.replace(",", ";").replace(".", ","), "utf-8-sig", newline="\r\n")
    assert_same(tilewise.read("m.csv"), matrices)
    heading, first, second, *rest = clean.splitlines()
    for lines in [heading, second, *rest], [heading, second, first, *rest]:
        Path("m.csv").write_text("\n".join(lines))
        assert "order of their images" in tilewise.unreadable("m.csv")


@pytest.mark.parametrize("frames_in_a_chunk", [1, 2, 3])
def test_runs_of_frames_give_what_the_whole_movie_does(
    tilewise, movie, rng, monkeypatch, frames_in_a_chunk
):
    movie[:, 30:40, 30:40] = np.where(rng.random((5, 10, 10)) < 0.6, np.nan, 1)
    matrices = np.add(MATRICES, rng.uniform(-0.02, 0.02, (5, 2, 3)))
    matrices[3], weights = np.nan, rng.random((2, 5))
    mask = np.ones(movie.shape[1:], bool)
    mask[30:40, 30:40] = False
    for name, array in {"a": movie, "m": matrices, "w": weights, "mask": mask}.items():
        np.save(name, array)
    monkeypatch.setattr(stream, "CHUNK_BYTES", int((frames_in_a_chunk + 1.5) * movie[0].nbytes))
    assert_allclose(tilewise.array("align", "a.npy", "--mask", "mask.npy"), MATRICES, atol=0.02)
    for words, expected in {
        "m.npy": library.stack(movie, matrices),
        "m.npy --weights w.npy": library.stack(movie, matrices, weights),
        "m.npy:0 --interpolation linear": library.stack(movie, matrices[0], None, "linear"),
    }.items():
        assert np.isnan(expected).any()
        assert_allclose(tilewise.array("stack", "a.npy", *words.split()), expected, atol=1e-12)


def test_a_movie_beyond_the_memory_limit(tilewise, rng):
    """A folder of links to five frames. Resident memory also counts what is mapped."""
    scene = ndimage.gaussian_filter(rng.random((256, 256)), 1.5, mode="wrap")
    os.mkdir("movie")
    for i, shift in enumerate(SHIFTS):
        np.save(f"{i}.npy", np.roll(scene, shift, (1, 0)))
    for i in range(605):
        os.link(f"{i % 5}.npy", f"movie/{i}.npy")
    for words in "align movie -o m.csv", "stack movie m.csv --interpolation linear -o mean.npy":
        assert tilewise.peak_memory(*words.split()) < 605 * scene.nbytes * 0.8
    assert_allclose(tilewise.read("m.csv"), MATRICES * 121, atol=0.02)
    assert_allclose(load("mean.npy")[1:-1, 1:-1], scene[1:-1, 1:-1], atol=2e-3)
