"""Pictures, the sciences' containers, series of frames, and the labels that travel with pixels."""

import os

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image

from peers import assert_same, load


@pytest.fixture
def stack(tilewise, rng):
    return rng.integers(0, 256, (12, 6, 7)).astype("uint8")


@pytest.mark.parametrize("name", ["a.bmp", "a.jpg"])
def test_pictures(tilewise, stack, name):
    Image.fromarray(stack[0]).save(name)
    assert_same(tilewise.read(name), Image.open(name).convert("L"))
    Image.fromarray(np.dstack(stack[:3])).save(name)
    assert_same(tilewise.read(name), np.moveaxis(np.asarray(Image.open(name)), -1, 0))


def test_a_photograph_is_upright(tilewise, stack):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(stack[0]).save("a.jpg", exif=exif)
    assert_same(tilewise.read("a.jpg"), np.rot90(np.asarray(Image.open("a.jpg")), -1))


def test_fits_is_scaled_as_its_header_says(tilewise, stack):
    counts = stack.astype("uint16") * 257
    scaled = fits.ImageHDU(stack.astype("int16"), name="SCI")
    scaled.header.update(BSCALE=0.5, BZERO=100)
    packed = fits.CompImageHDU(counts, name="PACKED")
    fits.HDUList([fits.PrimaryHDU(counts), scaled, packed]).writeto("a.fits")
    assert "(PRIMARY, SCI, PACKED); pick one" in tilewise.unreadable("a.fits")
    assert tilewise("info", "a.fits:PRIMARY") == "(12, 6, 7) uint16\n"
    assert_same(tilewise.read("a.fits:PRIMARY"), counts)
    assert_same(tilewise.read("a.fits:sci:3"), stack[3] * 0.5 + 100)
    assert_same(tilewise.read("a.fits:packed:1:9:3"), counts[1:9:3])
    tilewise("convolve", "a.fits:sci", "1", "-o", "b.fits")
    assert_same(load("b.fits"), stack * 0.5 + 100)


def test_parts_of_hdf5_and_zarr(tilewise, stack):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("scan/0", data=stack.astype(">u2"), compression="gzip")
        file.create_dataset("promised", (10**6, 10**6), "f8", chunks=(9, 9))
        file.create_dataset("begun", (10**5, 10**5), "f8", chunks=(9, 9))[0, 0] = 1
        file["latest"] = h5py.SoftLink("/scan/0")
    group = zarr.open_group("a.zarr")
    group["scan/0"], group["dark"] = stack, stack[0]
    for name in ["a.h5", "a.zarr"]:
        assert "scan/0); pick one" in tilewise.unreadable(name)
        assert_same(tilewise.read(f"{name}:scan/0:2:10:2"), stack[2:10:2])
    assert "would lose" in tilewise.refusal("convolve", "a.zarr/dark", "1", "-o", "a.zarr")
    assert "holds no values" in tilewise.unreadable("a.h5:promised")
    assert "holds only 1 of its chunks" in tilewise.unreadable("a.h5:begun")
    zarr.create_array("b.zarr", shape=(10**12, 6, 7), dtype="u1", chunks=(1, 6, 7))[0] = 1
    assert "holds only 1 of its chunks" in tilewise.unreadable("b.zarr")
    assert_same(tilewise.read("a.h5:latest"), stack)


def test_gaps_read_as_fill_but_a_recording_that_broke_off_is_refused(tilewise, stack):
    stack[3:6] = stack[9:] = 0
    with h5py.File("a.h5", "w") as file:
        for name, options in {"cut": {}, "sparse": {"fillvalue": 0}}.items():
            dataset = file.create_dataset(name, stack.shape, "u1", chunks=(3, 6, 7), **options)
            dataset[:3], dataset[6:9] = stack[:3], stack[6:9]
    assert "only 9 of the 12 pages" in tilewise.refusal("info", "a.h5:cut")
    assert_same(tilewise.read("a.h5:cut:0:9:"), stack[:9])
    assert_same(tilewise.read("a.h5:sparse"), stack)

    array = zarr.create_array("a.zarr", shape=stack.shape, dtype="u1", chunks=(3, 6, 7))
    assert "holds no values" in tilewise.unreadable("a.zarr")
    array[:] = stack
    assert_same(tilewise.read("a.zarr"), stack)
    os.truncate("a.zarr/c/2/0/0", 20)
    assert "truncated or damaged" in tilewise.unreadable("a.zarr")
    tilewise("convolve", "0", "1", "-o", "zero.zarr")
    assert tilewise.read("zero.zarr") == 0


@pytest.mark.parametrize("name", ["out.h5", "out.zarr"])
def test_containers_hold_all_that_is_measured(tilewise, rng, name):
    np.save("a.npy", rng.random((2, 64, 64)))
    words = ["track", "a.npy", "a.npy"]
    tilewise(*words, "-o", name)
    found = h5py.File(name) if name == "out.h5" else zarr.open(name)
    assert {"centres", "score", "shift", "status"} <= set(found)
    assert_same(found["shift"][...], tilewise.array(*words))
    assert_same(found["centres"][...], [[[24.5, 24.5]]])


def test_mrc(tilewise, stack):
    mrcfile.write("a.mrc", stack.astype("int16"), voxel_size=(1.5, 2, 4))
    tilewise("convolve", "a.mrc", "1", "-o", "a.h5")
    assert_same(load("a.h5"), stack)
    assert_same(h5py.File("a.h5")["result"].attrs["pixel_size"], [2, 1.5])


def test_frames_come_in_natural_order(tilewise, stack):
    os.mkdir("run [1]")
    for number, frame in enumerate(stack):
        Image.fromarray(frame).save(f"run [1]/f{number}.png")
        Image.fromarray(frame).save(f"{number}.bmp")
    open("run [1]/notes.txt", "w").close()
    for argument in ["run [1]", "run [1]/", "run*/f*.png", "*.bmp", "%d.bmp"]:
        assert_same(tilewise.read(argument), stack)
    assert_same(tilewise.read("*.bmp:2:10:2"), stack[2:10:2])
    assert "no file matches" in tilewise.unreadable("g*.png")
    Image.fromarray(stack[0].T).save("12.bmp")
    assert "12.bmp is (7, 6) uint8" in tilewise.unreadable("*.bmp")
    Image.fromarray(stack[0]).save("run [1]/mask.tif")
    assert ".png and .tif files" in tilewise.unreadable("run [1]")


def test_ranges_of_pages(tilewise, stack):
    deep = stack.reshape(3, 2, 2, 6, 7)
    np.save("a.npy", stack)
    np.save("deep.npy", deep)
    for argument, expected in {
        "a.npy:2:10": stack[2:10],
        "a.npy:::5": stack[::5],
        "a.npy:9:": stack[9:],
        "deep.npy:0:1:1": deep[0, 1, 1],
        "deep.npy:0:3:2:": deep[0:3:2],
    }.items():
        assert_same(tilewise.read(argument), expected)
    for faulty in [":5:2", ":0:5:0", ":-1:5"]:
        assert "no range" in tilewise.unreadable("a.npy" + faulty)


@pytest.fixture
def hyperstack(stack):
    noted = {"axes": "TZYX", "unit": "\\u00B5m", "spacing": 3.0, "finterval": 0.5}
    array = stack.reshape(4, 3, 6, 7)
    tifffile.imwrite("a.tif", array, imagej=True, resolution=(4, 2), metadata=noted)
    return array


def described(path):
    with tifffile.TiffFile(path) as file:
        noted = file.imagej_metadata or file.shaped_metadata[0]
        scale = [noted.get(name) for name in ("unit", "spacing", "finterval")]
        return file.series[0].axes, file.pages[0].resolution, *scale


@pytest.mark.parametrize("between", ["b.tif", "b.tif --dtype float64", "b.h5", "b.zarr"])
def test_a_hyperstack_keeps_its_axes_and_scale(tilewise, hyperstack, between):
    tilewise("convolve", "a.tif", "2", "-o", *between.split())
    tilewise("convolve", between.split()[0], "1", "--dtype", "float32", "-o", "c.tif")
    assert described("c.tif") == described("a.tif")
    assert_same(load("c.tif"), 2.0 * hyperstack)


def test_labels_that_no_longer_hold_are_dropped(tilewise, hyperstack):
    for words, expected in {
        "convolve a.tif:1 1": ("ZYX", (4, 2), "\\u00B5m", 3, None),
        "convolve a.tif:0:4:2 1": ("TZYX", (4, 2), "\\u00B5m", 3, 1),
        "weighted-sum a.tif 1,1,1": ("TYX", (4, 2), "\\u00B5m", None, 0.5),
        "resize a.tif --shape 3,28": ("TZYX", (16, 1), "\\u00B5m", 3, 0.5),
        "warp-affine a.tif 2,0,0;0,2,0": ("TZYX", (1, 1), None, None, 0.5),
    }.items():
        tilewise(*words.split(), "-o", "b.tif")
        assert described("b.tif") == expected, words


def test_omes_pixel_size(tilewise, stack):
    noted = {"axes": "TYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.ome.tif", stack, metadata=noted)
    tilewise("convolve", "a.ome.tif", "1", "-o", "b.tif")
    assert described("b.tif")[1:3] == ((4, 2), "µm")


def test_a_unit_stays_text(tilewise, stack):
    unit = "m\nslices=2\n'"
    zarr.save_array("a.zarr", stack, attributes={"axes": "TYX", "pixel_size": [1, 2], "unit": unit})
    tilewise("convolve", "a.zarr", "1", "-o", "b.tif")
    assert described("b.tif")[0] == "TYX"
    tilewise("convolve", "b.tif", "1", "-o", "c.zarr")
    assert zarr.open("c.zarr").attrs["unit"] == unit
    tilewise("convolve", "b.tif", "1", "-o", "c.fits")
    assert fits.getval("c.fits", "CUNIT1") == "m\\nslices=2\\n'"


def test_the_sky_stays_where_it_was(tilewise, stack):
    sky = WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crpix, sky.wcs.cdelt = ["RA---TAN", "DEC--TAN"], [3, 2], [-0.1, 0.1]
    fits.writeto("a.fits", stack[0], sky.to_header(), checksum=True)
    tilewise("box-mean", "a.fits", "--size", "3,5", "-o", "b.fits")
    moved = WCS(fits.getheader("b.fits"))
    np.testing.assert_allclose(moved.all_pix2world(0, 0, 0), sky.all_pix2world(2, 1, 0))
    tilewise("warp-affine", "a.fits", "1 0 2; 0 1 0", "-o", "b.fits")
    assert "CRPIX1" not in fits.getheader("b.fits")


@pytest.mark.parametrize(
    "scale",
    [
        {},
        {"CDELT1": -0.1, "CDELT2": 0.2, "CROTA2": 30},
        {"CDELT1": -0.1, "CDELT2": 0.2, "PC1_2": 0.3, "PC2_1": -0.2},
        {"CD1_1": -0.1, "CD1_2": 0.02, "CD2_1": 0.03, "CD2_2": 0.1},
    ],
    ids=len,
)
def test_the_sky_follows_a_resize(tilewise, stack, scale):
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 3, "CRPIX2": 2})
    header.update(scale)
    fits.writeto("a.fits", stack[0], header)
    tilewise("resize", "a.fits", "--shape", "3,28", "-o", "b.fits")
    corners = np.array([[0, 0], [1, 0], [1, 1]])
    before = WCS(header).all_pix2world(corners * (7, 6) - 0.5, 0)
    after = WCS(fits.getheader("b.fits")).all_pix2world(corners * (28, 3) - 0.5, 0)
    np.testing.assert_allclose(after, before)
