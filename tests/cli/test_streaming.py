"""Arrays of several chunks, which are 64 MiB of input and result together."""

import os
import pty
import re
import resource
import subprocess

import numpy as np
import pytest
import tifffile

from peers import assert_same, load
from tilewise._command import stream

LIMIT = 300 << 20
SHAPE = (200, 1024, 1024)  # 400 MiB of uint16.


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))


@pytest.fixture(params=["stack.npy", "fortran.npy", "stack.tif", "imagej.tif"])
def large(request, tilewise, rng):
    """A sparse file beyond the limit, and its only pixels that are not zero: [:, 5:7, 7:10]."""
    name = request.param
    if name.endswith(".npy"):
        stack = np.lib.format.open_memmap(name, "w+", "uint16", SHAPE, name == "fortran.npy")
    else:
        imagej = name == "imagej.tif"
        stack = tifffile.memmap(name, shape=SHAPE, dtype="uint16", imagej=imagej, truncate=imagej)
    stack[:, 5:7, 7:10] = patch = rng.integers(0, 65536, (len(stack), 2, 3))
    stack.flush()
    return name, patch


def test_stack_beyond_the_memory_limit(tilewise, large):
    name, patch = large
    options = ["--inverse", "--shape", "2,3", "--threads", 2, "-o", "out.tif"]
    tilewise("warp-affine", name, "1 0 7; 0 1 5", *options, preexec_fn=limit_memory)
    assert_same(load("out.tif"), patch)


@pytest.mark.parametrize("large", ["stack.tif"], indirect=True)
def test_weighted_sum_along_a_stack_beyond_the_limit(tilewise, large, rng):
    name, patch = large
    weights = rng.integers(-100, 100, (2, len(patch)))
    np.save("weights.npy", weights)
    options = ["--threads", 2, "-o", "out.npy"]
    tilewise("weighted-sum", name, "weights.npy", *options, preexec_fn=limit_memory)
    expected = np.zeros((2, *SHAPE[1:]), "float32")
    expected[:, 5:7, 7:10] = np.tensordot(weights, patch, 1)
    assert_same(np.load("out.npy"), expected)


@pytest.mark.parametrize("output", ["out.npy", "out.tif", "out.mat", "out.zarr"])
def test_chunks_within_a_bank(tilewise, rng, monkeypatch, output):
    """One image's results exceed a chunk, so both operands' axes are split."""
    monkeypatch.setattr(stream, "CHUNK_BYTES", 1 << 16)
    images, gains = rng.integers(0, 256, (2, 16, 16), "uint8"), np.arange(67, dtype="float32")
    np.save("images.npy", images)
    np.save("gains.npy", gains[:, None, None])
    tilewise("convolve", "images.npy", "gains.npy", "--bank", "-o", output)
    assert_same(load(output), images[:, None] * gains[:, None, None])


def test_table_of_several_chunks(tilewise, rng, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 1 << 15)
    np.save("a.npy", rng.integers(0, 256, (7, 90, 90), "uint8"))
    lines = tilewise("track", "a.npy", "a.npy:0", "--step", 40).splitlines()
    places = [[i, 24.5 + 40 * x, 24.5 + 40 * y] for i, y, x in np.ndindex(7, 2, 2)]
    assert_same(np.loadtxt(lines[1:], delimiter=",", usecols=(0, 1, 2)), places)


@pytest.mark.parametrize("large", ["stack.npy"], indirect=True)
def test_progress_on_a_terminal(tilewise, large):
    """Elsewhere there is none: every other test finds standard error empty."""
    screen, terminal = pty.openpty()
    words = ["weighted-sum", large[0], " ".join("1" * SHAPE[0]), "-o", "out.npy"]
    subprocess.run([tilewise.path, *words], stderr=terminal, check=True)
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    percents = [int(number) for number in re.findall(rb"\r\[#* *\] +(\d+)%", shown)]
    assert len(percents) > 3
    assert percents == sorted(percents)
    assert percents[-1] == 100
    assert shown.endswith(b" \r$")
