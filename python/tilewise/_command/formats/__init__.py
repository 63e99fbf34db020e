"""Chooses a file's format. Each is read and written by its own library, imported when needed."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from tilewise._command.failure import Failure
from tilewise._command.formats import containers, fits, mat, pictures, plain, text, tiff
from tilewise._command.part import Part, Write
from tilewise._command.source import Source, of_array
from tilewise._command.written import parse_table

_ONE_ARRAY = {
    b"\x93NUMPY": plain.read_npy,
    b"\x89PNG": pictures.read_png,
    b"\xff\xd8\xff": pictures.read_picture,
    b"BM": pictures.read_picture,
    **dict.fromkeys([b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"], tiff.read),
}
_VARIABLES = {b"MATLAB": mat.read, b"\x89HDF": containers.read_hdf5, b"SIMPLE  =": fits.read}
_REFUSED = {
    b"PK": "it is a ZIP archive, such as .npz or .xlsx; unzip it, or save it as CSV",
    b"\x1f\x8b": "it is compressed with gzip; gunzip it",
    b"GIF8": "it is a GIF; convert it to PNG or TIFF",
    b"RIFF": "it is an AVI or WebP file; convert it to TIFF, or to a folder of PNG frames",
    b"CDF": "it is a classic netCDF file; convert it to netCDF-4, which is HDF5",
    **dict.fromkeys(
        [b"# Created by Octave", b"Octave-1-"],
        "it is in Octave's own format; save it with the option -v7",
    ),
}
_WRITERS = {
    ".npy": plain.write_npy,
    ".png": pictures.write_png,
    ".csv": text.write_csv,
    ".zarr": containers.write_zarr,
    **dict.fromkeys([".tif", ".tiff"], tiff.write),
    **dict.fromkeys([".fits", ".fit"], fits.write),
    **dict.fromkeys([".h5", ".hdf5"], containers.write_hdf5),
}


def extension(path: str) -> str:
    return Path(path).suffix.lower()


def is_zarr(path: str) -> bool:
    return any(Path(path, name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def read(path: str, variable: str) -> Source:
    """The contents decide where a format has a signature, since extensions come in any form."""
    if os.path.isdir(path):
        return containers.read_zarr(path, variable)
    with open(path, "rb") as file:
        start = file.read(1024)
    if not start:
        raise Failure("the file is empty")
    for signature, read_variable in _VARIABLES.items():
        if start.startswith(signature):
            return read_variable(path, variable)
    for signature, cause in _REFUSED.items():
        if start.startswith(signature):
            raise Failure(cause)
    kind = extension(path)
    reader = next((each for key, each in _ONE_ARRAY.items() if start.startswith(key)), None)
    if reader is None:
        if kind == ".mat":
            return mat.read(path, variable)
        if kind in (".h5", ".hdf5"):  # Its signature may follow a block of the user's.
            return containers.read_hdf5(path, variable)
        if start[208:211] == b"MAP" or kind in (".mrc", ".mrcs"):
            reader = plain.read_mrc
        elif kind in (".csv", ".tsv", ".txt", ".dat"):
            reader = _read_text
        else:
            raise Failure(
                f"its format ({kind or 'no extension'}) is not .npy, .mat, TIFF, PNG, BMP, JPEG, "
                "FITS, HDF5, MRC, Zarr or CSV, or its start is damaged"
            )
    if variable:
        raise Failure(
            f"only a .mat file has variables, such as '{variable}', or HDF5, FITS or Zarr"
        )
    return reader(path)


def _read_text(path: str) -> Source:
    return of_array(parse_table(Path(path).read_bytes()))


def holds_several(path: str) -> bool:
    return extension(path) in (".mat", ".csv", ".h5", ".hdf5", ".zarr")


def variables(path: str) -> list[str]:
    """What writing over a file would replace."""
    kind = extension(path)
    if kind == ".mat":
        return mat.variables(path)
    return containers.variables(path) if kind in (".h5", ".hdf5", ".zarr") else []


def writer(
    path: str, draft: str, parts: list[Part], mat_7_3: bool
) -> AbstractContextManager[Write]:
    """It refuses at once what its format cannot hold."""
    kind = extension(path)
    if kind == ".mat":
        return mat.write(draft, parts, mat_7_3)
    if kind in (".jpg", ".jpeg", ".bmp"):
        cause = (
            "is only read" if parts[0].dtype == "uint8" else f"cannot hold {parts[0].dtype} values"
        )
        raise Failure(f"{kind} {cause}; use .tif, .npy, .mat or .png")
    if kind not in _WRITERS:
        raise Failure(f"its extension must choose a format: .mat, {', '.join(_WRITERS)}")
    if parts[0].role == "matrices" and kind in (".tif", ".tiff", ".png"):
        raise Failure("-o takes the matrices, as .npy, .mat or .csv; for the images pass --aligned")
    return _WRITERS[kind](draft, parts)
