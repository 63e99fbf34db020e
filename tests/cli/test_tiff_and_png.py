import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from peers import assert_same, public


def pixels(rng, shape, dtype="uint8"):
    return rng.integers(-128, 128, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "f2", "f4", "f8"])
def test_tiff_types_in_both_byte_orders(tilewise, rng, dtype):
    stack = pixels(rng, (2, 5, 7), dtype)
    for order in "<>":
        tifffile.imwrite("a.tif", stack, byteorder=order, metadata=None)
        assert_same(tilewise.read("a.tif"), stack)


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize(
    "layout",
    [
        {"rowsperstrip": 8},
        {"tile": (16, 32), "bigtiff": True},
        {"compression": "lzw", "predictor": True, "byteorder": ">"},
        {"compression": "deflate", "tile": (32, 16)},
        {"compression": "packbits"},
    ],
    ids=str,
)
def test_colours_become_a_batch_axis(tilewise, rng, layout, planes):
    stack = pixels(rng, (2, 3, 37, 41), "uint16")
    stored = np.moveaxis(stack, 1, -1) if planes == "contig" else stack
    tifffile.imwrite("a.tif", stored, photometric="rgb", planarconfig=planes, **layout)
    assert_same(tilewise.read("a.tif"), stack)
    assert_same(tilewise.read("a.tif:1:2"), stack[1, 2])


@pytest.mark.parametrize("order", "<>")
def test_pages_between_their_directories(tilewise, rng, order):
    """The third's description breaks their even spacing."""
    stack = pixels(rng, (7, 5, 3), "float32")
    with tifffile.TiffWriter("a.tif", byteorder=order) as file:
        for i, page in enumerate(stack):
            file.write(page, metadata=None, description="long" * 99 if i == 2 else None)
    assert_same(tilewise.read("a.tif"), stack)
    assert_same(tilewise.read("a.tif:2::2"), stack[2::2])


def test_jpeg_in_tiff_gives_rgb(tilewise):
    y, x = np.mgrid[:37, :41]
    tifffile.imwrite("a.tif", np.dstack([5 * x, 6 * y, x + y]).astype("u1"), compression="jpeg")
    expected = np.moveaxis(tifffile.imread("a.tif"), -1, 0)
    np.testing.assert_allclose(tilewise.read("a.tif"), expected, atol=2)


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_packed_tiff_is_not_rescaled(tilewise, rng, bits):
    image = rng.integers(0, 2**bits, (5, 7)).astype("u1" if bits < 8 else "u2")
    tifffile.imwrite("a.tif", image, bitspersample=bits)
    assert_same(tilewise.read("a.tif"), image)


def test_a_tiffs_lookup_table_is_only_for_display(tilewise, rng):
    image = pixels(rng, (5, 7))
    tifffile.imwrite("palette.tif", image, colormap=pixels(rng, (3, 256), "uint16"))
    tifffile.imwrite("white.tif", image, photometric="miniswhite")
    assert_same(tilewise.read("palette.tif"), image)
    assert_same(tilewise.read("white.tif"), image)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_as_viewers_show_it(tilewise, rng, orientation):
    stored = Image.fromarray(pixels(rng, (5, 7, 3)))
    tifffile.imwrite("a.tif", np.asarray(stored), extratags=[(274, "H", 1, orientation)])
    stored.getexif()[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(stored))
    assert_same(tilewise.read("a.tif"), np.moveaxis(shown, -1, 0))


def test_thumbnails_are_not_pages(tilewise, rng):
    stack = pixels(rng, (2, 8, 10), "uint16")
    with tifffile.TiffWriter("a.tif") as file:
        for image in stack:
            file.write(pixels(rng, (2, 2, 3)), subfiletype=1, metadata=None)
            file.write(image, subifds=1, metadata=None)
            file.write(image[::2, ::2], subfiletype=1, metadata=None)
    assert_same(tilewise.read("a.tif"), stack)


def test_a_thumbnail_alone_is_the_image(tilewise, rng):
    image = pixels(rng, (8, 10))
    tifffile.imwrite("a.tif", image, subfiletype=1)
    assert_same(tilewise.read("a.tif"), image)
    with tifffile.TiffWriter("raw.tif") as file:
        file.write(image[:2, :2], subfiletype=1, subifds=1)
        file.write(image)
    assert "thumbnail" in tilewise.unreadable("raw.tif")


def test_volumes_in_one_page(tilewise):
    tifffile.imwrite("sgi.tif", np.zeros((5, 16, 16), "u1"), volumetric=True, tile=(16, 16))
    tifffile.imwrite("a.stk", np.zeros((6, 7), "u1"), extratags=[(33629, "2I", 2, (1, 1, 1, 1))])
    assert "volume" in tilewise.unreadable("sgi.tif")
    assert "MetaMorph" in tilewise.unreadable("a.stk")


@pytest.mark.parametrize("one_directory", [False, True])
@pytest.mark.parametrize("shape", [(5, 6, 7), (4, 5, 2, 6, 7)])
@pytest.mark.parametrize("imagej", [False, True])
def test_hyperstacks_keep_their_axes(tilewise, rng, imagej, shape, one_directory):
    """ImageJ's files beyond 4 GB have one directory, and are big-endian as all of its files."""
    stack = pixels(rng, shape, "uint16")
    tifffile.imwrite("a.tif", stack, imagej=imagej, truncate=one_directory, byteorder=">")
    assert_same(tilewise.read("a.tif"), stack)


def test_imagej_colour_stack_with_one_directory(tilewise, rng):
    stack = pixels(rng, (5, 6, 7, 3))
    tifffile.imwrite("a.tif", stack, imagej=True, truncate=True)
    assert_same(tilewise.read("a.tif"), np.moveaxis(stack, -1, 1))


def test_tifffiles_stacks_with_one_directory(tilewise, rng):
    stack = pixels(rng, (5, 6, 7))
    tifffile.imwrite("a.tif", stack[..., None], truncate=True)
    assert_same(tilewise.read("a.tif"), stack)
    with tifffile.TiffWriter("a.tif") as file:
        for _ in range(2):
            file.write(stack, truncate=True)
    assert "several stacks" in tilewise.unreadable("a.tif")


def test_stale_description(tilewise, rng):
    stack = pixels(rng, (2, 6, 7))
    tifffile.imwrite("a.tif", stack, description="ImageJ=1.54\nimages=9\nslices=9\n", metadata=None)
    assert_same(tilewise.read("a.tif"), stack)


def test_imagej_in_another_order(tilewise, rng):
    description = "ImageJ=1.54\nimages=24\nchannels=2\nslices=3\nframes=4\norder=zct\n"
    tifffile.imwrite("a.tif", pixels(rng, (24, 6, 7)), description=description, metadata=None)
    assert tifffile.imread("a.tif").shape == (4, 2, 3, 6, 7)
    assert_same(tilewise.read("a.tif"), tifffile.imread("a.tif"))


@pytest.mark.parametrize(
    "description", ["ImageJ=1.54\nimages=9\nslices=9\n", '{"shape": [9, 6, 7]}']
)
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_one_page_that_kept_a_stacks_description(tilewise, rng, description, compression):
    image = pixels(rng, (6, 7))
    Image.fromarray(image).save("a.tif", description=description, compression=compression)
    assert_same(tilewise.read("a.tif"), image)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"compression": "deflate"}], ids=str)
def test_zeroed_tail(tilewise, rng, options):
    tifffile.imwrite("a.tif", pixels(rng, (6, 30, 30)), **options)
    whole = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    assert "damaged" in tilewise.unreadable("a.tif")


@pytest.mark.parametrize(("shape", "dtype"), [((5, 6), "uint8"), ((6, 5), "float32")])
def test_unequal_pages(tilewise, shape, dtype):
    tifffile.imwrite("a.tif", np.zeros((6, 5), "uint8"))
    tifffile.imwrite("a.tif", np.zeros(shape, dtype), append=True)
    assert f"page 0 is (6, 5) uint8 and page 1 is {shape} {dtype}" in tilewise.unreadable("a.tif")


def test_complex_tiff(tilewise):
    tifffile.imwrite("a.tif", np.zeros((5, 6), "complex64"))
    assert "complex" in tilewise.unreadable("a.tif")


@pytest.mark.parametrize("compression", [None, "deflate"])
def test_tiff_header_that_lies(tilewise, compression):
    tifffile.imwrite("a.tif", np.zeros((5, 6), "uint8"), compression=compression)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(500_000)
    message = tilewise.unreadable("a.tif")
    assert "truncated" in message or "damaged" in message


@public("formats/tiff/*.tif*", "seq_pc12/*.tif")
def test_public_tiff_files(tilewise, path):
    with tifffile.TiffFile(path) as file:
        expected, axes = file.asarray(), file.series[0].axes
    assert_same(tilewise.read(path), np.moveaxis(expected, -1, -3) if axes[-1] == "S" else expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png(tilewise, rng, channels, dtype):
    image = pixels(rng, (5, 7, channels), dtype)
    Path("a.png").write_bytes(imagecodecs.png_encode(image))
    assert_same(tilewise.read("a.png"), np.moveaxis(image, -1, 0).squeeze())


@pytest.mark.parametrize("channels", [1, 3])
def test_a_pngs_palette_is_only_compression(tilewise, rng, channels):
    palette, indices = pixels(rng, (4, channels)), pixels(rng, (5, 7)) % 4
    image = Image.fromarray(indices)
    image.putpalette(np.broadcast_to(palette, (4, 3)).tobytes())
    image.save("a.png", bits=2)
    colours = np.moveaxis(palette[indices], -1, 0)
    assert_same(tilewise.read("a.png"), colours.squeeze())
    image.save("a.png", bits=2, transparency=0)
    assert_same(tilewise.read("a.png"), [*colours, 255 * (indices != 0)])


def test_a_transparent_grey_is_one_more_colour(tilewise):
    Image.fromarray(np.uint8([[1, 7]])).save("a.png", transparency=7)
    assert_same(tilewise.read("a.png"), [[[1, 7]], [[255, 0]]])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_png_to_png_keeps_its_depth(tilewise, rng, shape, dtype):
    image = pixels(rng, shape, dtype)
    Path("a.png").write_bytes(imagecodecs.png_encode(image))
    tilewise("convolve", "a.png", "0.75", "-o", "b.png")
    result = imagecodecs.png_decode(Path("b.png").read_bytes())
    assert result.dtype == dtype
    assert_same(result, np.rint(0.75 * image))
    for gain in ["2", "-1", "nan"]:
        assert "would clip" in tilewise.refusal("convolve", "a.png", gain, "-o", "b.png")


def test_pages_are_not_taken_for_a_pngs_colours(tilewise, rng):
    np.save("a.npy", pixels(rng, (3, 5, 7)))
    assert "one picture" in tilewise.refusal("convolve", "a.npy", "1", "-o", "b.png")


def test_png_header_that_lies(tilewise):
    whole = imagecodecs.png_encode(np.zeros((2, 2), "uint8"))
    header = b"IHDR" + np.array([10**5, 10**5], ">u4").tobytes() + whole[24:29]
    Path("a.png").write_bytes(
        whole[:12] + header + zlib.crc32(header).to_bytes(4, "big") + whole[33:]
    )
    assert "too short" in tilewise.unreadable("a.png")


def test_animated_png(tilewise, rng):
    first, second = map(Image.fromarray, pixels(rng, (2, 5, 7)))
    first.save("a.png", save_all=True, append_images=[second])
    assert "animated" in tilewise.unreadable("a.png")


def test_png_with_a_damaged_byte(tilewise, rng):
    whole = bytearray(imagecodecs.png_encode(pixels(rng, (20, 20))))
    whole[200] ^= 4
    Path("a.png").write_bytes(whole)
    assert "damaged" in tilewise.unreadable("a.png")


@public("formats/png/*.png")
def test_public_png_files(tilewise, path):
    image, bits = Image.open(path), int(path.stem[-2:])
    if bits == 16:  # Pillow drops the low byte of colours.
        expected = imagecodecs.png_decode(path.read_bytes())
    elif image.mode == "L":  # Pillow stretches 2 and 4 bits to 8.
        expected = np.asarray(image) // (255 // (2**bits - 1))
    else:
        expected = np.asarray(image.convert("RGB") if image.mode == "P" else image)
    assert_same(tilewise.read(path), np.moveaxis(np.atleast_3d(expected), -1, 0).squeeze())
