"""PNG, BMP and JPEG. PNG's pixels go through libpng, as Pillow narrows 16-bit colours to 8."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Labels, Source, of_array
from tilewise._types import Array

_MOST_BITS_IN_A_BYTE = 8 * 1032  # Deflate's best. JPEG and BMP's run lengths stay below it.


def _opened(path: str, bits: int = 1) -> Any:
    """With no pixel decoded yet."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # It would refuse large mosaics that are whole.
    image = Image.open(path, formats=["PNG", "BMP", "JPEG"])
    if image.width * image.height * bits > os.path.getsize(path) * _MOST_BITS_IN_A_BYTE:
        image.close()
        raise Failure(f"the file is damaged: it is too short for {image.size[::-1]} pixels")
    return image


def _as_source(pixels: Array, image: Any) -> Source:
    """A palette is compression, in any order that the encoder likes: the colours are the data."""
    pixels = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    if image.mode == "P" and np.ptp(np.reshape(image.getpalette(), (-1, 3)), axis=1).max() == 0:
        pixels = pixels[2:]
    if len(pixels) == 1:
        return of_array(pixels[0])
    return of_array(pixels, labels=Labels("" if image.mode == "CMYK" else "S"))


def read_picture(path: str) -> Source:
    from PIL import ImageOps

    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
    return _as_source(np.asarray(image.convert("RGB") if image.mode == "P" else image), image)


def read_png(path: str) -> Source:
    import imagecodecs

    contents = Path(path).read_bytes()
    if b"IEND\xaeB`\x82" not in contents:
        raise Failure("the file is truncated: its last chunk is missing")
    bits, is_grey = contents[24], contents[25] == 0
    with _opened(path, bits) as image:
        if image.is_animated:
            raise Failure("it is animated; save its frames as a TIFF or a folder")
        pixels = np.atleast_3d(imagecodecs.png_decode(contents))
        if is_grey and bits < 8:  # libpng stretches those to 8.
            pixels[..., 0] //= 255 // (2**bits - 1)
        return _as_source(pixels, image)


@contextlib.contextmanager
def write_png(path: str, parts: list[Part]) -> Iterator[Write]:
    import imagecodecs

    [part] = parts
    depth = np.dtype(part.dtype) if part.dtype in ("uint8", "uint16") else part.depth
    if depth is None or depth.kind == "f":
        raise Failure(f".png cannot hold {part.dtype} values; use .tif, .npy or .mat")
    is_interleaved = len(part.item) == 3
    is_colour = part.labels.axes.endswith("S" if part.batch[-1:] != (3,) else ("S", "C"))
    colours = part.item[-1] if is_interleaved else part.batch[-1] if is_colour else 1
    if (
        part.role != "image"
        or colours > 4
        or np.prod(part.shape) != colours * np.prod(part.item[:2])
    ):
        raise Failure(f".png holds one picture, and the result has shape {part.shape}; use .tif")
    pixels = np.empty((*part.item[:2], colours), np.uint8 if depth.itemsize == 1 else np.uint16)
    target = (pixels if is_interleaved else np.moveaxis(pixels, -1, 0)).reshape(part.shape)
    most = 256**pixels.itemsize - 1

    def write(key: Key, arrays: list[Array]) -> None:
        rounded = np.rint(arrays[0]) if arrays[0].dtype.kind == "f" else arrays[0]
        if not 0 <= float(rounded.min()) <= float(rounded.max()) <= most:
            raise Failure(
                f"values from {arrays[0].min():g} to {arrays[0].max():g} would clip, as it holds "
                f"0 to {most}; use .tif, or --dtype {pixels.dtype} to clip them"
            )
        target[key] = rounded

    yield write
    Path(path).write_bytes(imagecodecs.png_encode(pixels))
