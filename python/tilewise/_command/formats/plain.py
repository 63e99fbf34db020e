"""Formats that are a header and then the values in order: .npy and MRC."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Labels, Source, of_bytes
from tilewise._types import Array


@contextlib.contextmanager
def filling(
    path: str, offsets: Sequence[int], parts: list[Part], order: str = "="
) -> Iterator[Write]:
    """Write each part's values from its offset on, in a file whose library has made the rest."""
    ends = list(offsets)

    def write(key: Key, arrays: list[Array]) -> None:
        for i, (part, array) in enumerate(zip(parts, arrays, strict=True)):
            if array.size:
                file.seek(ends[i])
                file.write(np.ascontiguousarray(array, array.dtype.newbyteorder(order)).data)
                ends[i] += array.nbytes * part.has_batch

    with open(path, "r+b") as file:
        yield write


def read_npy(path: str) -> Source:
    npy: Any = np.lib.format
    with open(path, "rb") as file:
        major, _ = npy.read_magic(file)
        if major > 3:
            raise Failure(f"it is in version {major} of .npy; save it in versions 1 to 3")
        # Version 3 differs from 2 only in how it spells the fields of a struct.
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        offset = file.tell()
        file.seek(0)
        if not dtype.names and file.read(offset).count(b"shape") > 1:  # NumPy takes the last.
            raise Failure("the file is damaged: the shape in its header is repeated")
    source = of_bytes(path, offset, shape, dtype, "F" if is_fortran else "C")
    return source.but(has_any_shape=True)


@contextlib.contextmanager
def write_npy(path: str, parts: list[Part]) -> Iterator[Write]:
    npy: Any = np.lib.format
    header = {"descr": np.dtype(parts[0].dtype).str, "fortran_order": False}
    with open(path, "wb") as file:
        npy.write_array_header_1_0(file, header | {"shape": parts[0].shape})
        offset = file.tell()
    with filling(path, [offset], parts) as write:
        yield write


def read_mrc(path: str) -> Source:
    import mrcfile

    with mrcfile.open(path, header_only=True) as file:
        header, voxel = file.header, file.voxel_size
        axes = "ZYX" if header.ispg else "TYX"
        shape = mrcfile.utils.data_shape_from_header(header)
        dtype = mrcfile.utils.data_dtype_from_header(header)
        source = of_bytes(path, header.nbytes + int(header.nsymbt), shape, dtype)
    steps = {"pixel_size": (float(voxel.y), float(voxel.x)), "spacing": float(voxel.z)}
    unit = "angstrom" if voxel.x > 0 else ""
    return source.but(labels=Labels.of({"axes": axes, "unit": unit, **steps}, shape))
