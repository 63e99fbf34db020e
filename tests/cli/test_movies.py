"""`align` without a reference and `stack`, whose calls see all frames at once."""

import resource

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from scipy import ndimage

from peers import load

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


def test_colours_are_not_taken_for_frames(tilewise, movie):
    colour = np.stack([movie, 2 * movie, 3 * movie], -1)
    tifffile.imwrite("colour.tif", colour, photometric="rgb")
    np.save("m.npy", MATRICES)
    assert "colours" in tilewise.refusal("align", "colour.tif")
    assert "--axis 0" in tilewise.refusal("stack", "colour.tif", "m.npy")
    mean = tilewise.array("stack", "colour.tif", "m.npy", "--axis", 0)
    assert_allclose(mean, np.moveaxis(colour[2], -1, 0), atol=1e-12)


def test_a_movie_beyond_the_memory_limit(tilewise, rng):
    """Big-endian, so that it cannot be used where it lies."""
    limit, shape = 300 << 20, (640, 256, 256)
    movie = np.lib.format.open_memmap("movie.npy", "w+", ">f8", shape)
    scene = ndimage.gaussian_filter(rng.random(shape[1:]), 1.5, mode="wrap")
    for i in range(len(SHIFTS)):
        movie[i::5] = np.roll(scene, SHIFTS[i], (1, 0))
    movie.flush()
    options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))}
    words = ["--threads", 2, "-o"]
    tilewise("align", "movie.npy", "--aligned", "steady.npy", *words, "m.npy", **options)
    middle = movie[320, 8:-8, 8:-8]
    for frame in np.load("steady.npy", "r"):
        assert abs(frame[8:-8, 8:-8] - middle).max() < 2e-3
    tilewise("stack", "movie.npy", "m.npy", *words, "mean.npy", **options)
    assert_allclose(load("mean.npy")[8:-8, 8:-8], middle, atol=2e-3)
