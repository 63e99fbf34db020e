"""Bad files are refused, and output appears whole or not at all."""

import functools
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import scipy.io
import tifffile
from astropy.io import fits
from PIL import Image

from peers import assert_same, load, load_mat, save, save_mat_7_3
from tilewise._command import drafts

WRITERS = {
    "a.npy": np.save,
    "4.mat": lambda path, x: scipy.io.savemat(path, {"x": x[0]}, format="4"),
    "6.mat": lambda path, x: scipy.io.savemat(path, {"x": x}),
    "7.mat": lambda path, x: scipy.io.savemat(path, {"x": x}, do_compression=True),
    "73.mat": lambda path, x: save_mat_7_3(path, "x", x, "uint8"),
    "a.png": lambda path, x: Image.fromarray(x[0]).save(path),
    "a.bmp": lambda path, x: Image.fromarray(x[0]).save(path),
    "a.fits": lambda path, x: Path(path).write_bytes(
        fits.PrimaryHDU(x).header.tostring().encode() + x.tobytes()
    ),
    "a.h5": lambda path, x: save(path, x),
    "a.mrc": lambda path, x: mrcfile.write(path, x),
    "one.tif": lambda path, x: tifffile.imwrite(path, x[0]),
    "deflate.tif": lambda path, x: tifffile.imwrite(path, x, compression="deflate"),
    "imagej.tif": lambda path, x: tifffile.imwrite(path, x, imagej=True, truncate=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_files(tilewise, rng, name):
    WRITERS[name](name, rng.integers(0, 256, (2, 24, 24), "uint8"))
    whole = Path(name).read_bytes()
    for length in [*range(10, len(whole), len(whole) // 8), len(whole) - 1]:
        Path(name).write_bytes(whole[:length])
        message = tilewise.refusal("info", name)
        assert "truncated" in message or "damaged" in message


def test_tiff_cut_within_the_link_to_its_next_page(tilewise):
    tilewise("convolve", "[[1 2; 3 4], [5 6; 7 8], [9 0; 1 2]]", "1", "-o", "a.tif")
    with tifffile.TiffFile("a.tif") as file:
        page = file.pages[1]
        link = page.offset + 2 + 12 * len(page.tags)
    os.truncate("a.tif", link + 2)
    assert "truncated" in tilewise.unreadable("a.tif")


def test_bad_page(tilewise, rng):
    tifffile.imwrite("a.tif", rng.integers(0, 9, (5, 30, 30)), compression="deflate")
    with tifffile.TiffFile("a.tif") as file:
        offset = file.pages[4].dataoffsets[0]
    with open("a.tif", "r+b") as file:
        file.seek(offset + 50)
        file.write(bytes(50))
    Path("result.npy").write_text("old")
    assert "a.tif: page 4: its pixels are damaged" in tilewise.unreadable("a.tif")


@pytest.mark.parametrize("output", ["out.npy", "out.tif", "out.mat", "out.mat --v7.3", "out.h5"])
def test_no_room_for_the_output(tilewise, output):
    """A limit on file size fails writes as a full disk does."""
    words = ["affine-grid", "1 0 0; 0 1 0", "--shape", 40, "-o", *output.split()]
    tilewise(*words)
    size = os.path.getsize(output.split()[0])
    for room in [200, size - 1]:

        def limit(room=room):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        assert "cannot write" in tilewise.refusal(*words, preexec_fn=limit)


def test_no_room_for_what_is_printed(tilewise):
    with open("/dev/full", "w") as full:
        assert "No space" in tilewise.refusal("dot", "1", "1", stdout=full)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interruption(tilewise, number):
    np.lib.format.open_memmap("long.npy", "w+", "uint8", (100_000, 256, 256))  # A sparse file.
    Path("out.npy").write_text("old")
    words = [tilewise.path, "box-sum", "long.npy", "--size", "250", "-o", "out.npy"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as run:
        while run.poll() is None and not any(p.stat().st_size for p in Path().glob(".tilewise-*")):
            time.sleep(0.002)
        run.send_signal(number)
    assert run.returncode == -number
    assert sorted(os.listdir()) == ["long.npy", "out.npy"]
    assert Path("out.npy").read_text() == "old"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("out.png", "cannot hold float64 values; use .tif"),
        ("out.csv", "use .npy"),
        ("out", "extension"),
        ("out.mat:2x", "cannot name a variable"),
        ("missing/out.npy", "No such file"),
        ("folder.npy", "not an ordinary file"),
        ("folder.zarr", "not an ordinary file"),
        ("loop.npy", "symbolic links"),
    ],
)
def test_outputs_that_cannot_be(tilewise, output, cause):
    os.mkdir("folder.npy")
    os.mkdir("folder.zarr")
    os.symlink("loop.npy", "loop.npy")
    assert cause in tilewise.refusal("convolve", "1", "1", "-o", output)


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.mat:x", "a.fits", "a.h5:x", "a.zarr"])
def test_output_may_be_an_input(tilewise, rng, monkeypatch, name):
    """Windows replaces no file that is still open or mapped."""

    def put_in_place(draft, place, usual=drafts._put_in_place):
        assert str(place) not in Path("/proc/self/maps").read_text()
        assert place not in map(Path.resolve, Path("/proc/self/fd").iterdir())
        usual(draft, place)

    monkeypatch.setattr(drafts, "_IS_WINDOWS", True)
    monkeypatch.setattr(drafts, "_put_in_place", put_in_place)
    array = rng.random((2, 5, 6))
    path = name.split(":")[0]
    save(path, array)
    tilewise("convolve", name, "2", "-o", name)
    assert_same(load(path), 2 * array)


def test_other_variables_are_not_lost(tilewise):
    scipy.io.savemat("data.mat", {"counts": np.eye(2), "notes": "precious"})
    for source, output in [("data.mat:counts", "data.mat"), ("1", "data.mat:counts")]:
        assert "would lose" in tilewise.refusal("convolve", source, "1", "-o", output)
    tilewise("convolve", "1", "1", "-o", "data.mat")
    assert list(load_mat("data.mat")) == ["result"]


def test_a_file_that_was_read_in_part_is_not_replaced(tilewise, rng):
    for name in ["a.tif", "a.npy", "a.zarr"]:
        save(name, rng.random((5, 6, 7)))
        for part in [":0", ":1:4"]:
            assert "only a part" in tilewise.refusal("convolve", name + part, "2", "-o", name)
        tilewise("convolve", name, f"{name}:0", "-o", name)
    fits.HDUList([fits.PrimaryHDU(np.eye(2)), fits.ImageHDU(np.eye(2))]).writeto("a.fits")
    assert "only a part" in tilewise.refusal("convolve", "a.fits:primary", "2", "-o", "a.fits")
    save("a.h5", np.eye(2))
    assert "variable 'x'" in tilewise.refusal("convolve", "1", "2", "-o", "a.h5:y")


def test_a_missing_library_is_named(tilewise):
    save("a.tif", np.eye(2))
    Path("site/__pycache__").mkdir(parents=True)
    Path("site/tifffile.py").write_text("raise ModuleNotFoundError(name='tifffile')")
    env = os.environ | {"PYTHONPATH": f"site:{os.environ.get('PYTHONPATH', '')}"}
    assert "needs tifffile; pip install" in tilewise.refusal("info", "a.tif", env=env)


def test_links_are_followed(tilewise):
    os.mkdir("elsewhere")
    os.symlink("elsewhere/target", "Größe é.NPY")
    for value in [2, 3]:  # The target is missing, and then exists.
        tilewise("convolve", value, "1", "-o", "Größe é.NPY")
        assert os.path.islink("Größe é.NPY")
        assert np.load("elsewhere/target") == value


@pytest.mark.parametrize("name", ["out.npy", "out.tif", "out.mat"])
def test_permissions(tilewise, request, name):
    request.addfinalizer(functools.partial(os.umask, os.umask(0o027)))
    tilewise("convolve", "1", "1", "-o", name)
    assert os.stat(name).st_mode & 0o777 == 0o640
    os.chmod(name, 0o600)
    os.umask(0)
    tilewise("convolve", "1", "1", "-o", name)
    assert os.stat(name).st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_read_only_output_stays(tilewise):
    Path("out.npy").touch(0o444)
    assert "Permission denied" in tilewise.refusal("convolve", "1", "1", "-o", "out.npy")
