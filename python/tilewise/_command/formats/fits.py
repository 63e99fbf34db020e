"""FITS. Rows are in the file's order, as in astropy, and BSCALE and BZERO are applied."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.formats.plain import filling
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Labels, Source, choose, require, shape_of
from tilewise._types import Array

_BLOCK = 2880
_OF_THE_VALUES = ("BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX", "EXTNAME", "EXTVER")


def read(path: str, variable: str) -> Source:
    from astropy.io import fits

    units = fits.open(os.path.abspath(path), memmap=False, lazy_load_hdus=False)
    images = {}
    for number, each in enumerate(units):
        if each.is_image and each.shape:
            images[each.name if each.name and each.name not in images else f"HDU{number}"] = each
    wanted = variable if variable in images else variable.upper()
    image = images[choose(images, wanted, path)]
    place = image.fileinfo()
    is_compressed = isinstance(image, fits.CompImageHDU)
    require(path, place["datLoc"], place["datSpan"] if is_compressed else image.size)

    header = image.header.copy(strip=True)
    for key in _OF_THE_VALUES:
        header.remove(key, ignore_missing=True)
    steps = [header.get(f"CDELT{axis}") for axis in "21"]
    sizes = [abs(step) for step in steps if isinstance(step, int | float)]
    labels = Labels.of({"pixel_size": sizes, "unit": header.get("CUNIT1")}, image.shape)

    def read_piece(key: Key) -> Array:
        return np.reshape(image.section[key], shape_of(key))

    dtype = read_piece((slice(0, 1),) * len(image.shape)).dtype
    is_whole = sum(each.size > 0 for each in units) == 1
    labels = dataclasses.replace(labels, header=header)
    return Source(image.shape, dtype, read_piece, labels, is_whole=is_whole, has_any_shape=True)


@contextlib.contextmanager
def write(path: str, parts: list[Part]) -> Iterator[Write]:
    from astropy.io import fits

    [part] = parts
    labels = part.labels
    if part.dtype not in ("uint8", "uint16", "int16", "int32", "int64", "float32", "float64"):
        raise Failure(f".fits cannot hold {part.dtype} values; use .tif, .npy or .h5")
    values = np.broadcast_to(np.zeros((), part.dtype), part.shape or (1,))
    unit = fits.PrimaryHDU(values, labels.header)
    if labels.pixel_size and not labels.header:
        name = labels.unit.replace("µ", "u").encode("unicode_escape").decode()
        for axis, step in zip("21", labels.pixel_size, strict=True):
            unit.header.update({f"CDELT{axis}": step, f"CUNIT{axis}": name})
    unit.verify("silentfix+ignore")
    with open(path, "wb") as file:
        offset = file.write(unit.header.tostring().encode("ascii"))
        file.truncate(offset + math.ceil(values.nbytes / _BLOCK) * _BLOCK)
    with filling(path, [offset], parts, ">") as write_values:
        # FITS has no uint16, but int16 and the BZERO of 32768 that astropy has noted.
        is_offset = part.dtype == "uint16"
        yield lambda key, arrays: write_values(key, [arrays[0] ^ 0x8000] if is_offset else arrays)
