"""MATLAB's files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py.

An array rows × columns × A × B is [B, A, rows, columns] here: with the batch axes reversed, pages
keep their order, and arrays that expand in MATLAB broadcast.
"""

import contextlib
import io
import math
import os
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.formats.containers import of_dataset, reserve
from tilewise._command.formats.plain import filling
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Source, choose, of_array, require
from tilewise._types import Array

_HEADER_BYTES = 128
_TAG_BYTES = 8
_OBJECT = "(an object)"
_COMPRESSED = 15
_TYPES_OF_NUMBERS = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)
_IS_COMPLEX = 0x800
_MOST_BYTES_IN_VERSION_5 = 2**31 - 1024
_CLASSES = {"double": "float64", "single": "float32", "logical": "uint8"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_OTHERS = {
    "struct": "a struct; save one of its fields",
    "cell": "a cell array; save cat(3, c{:})",
    "sparse": "sparse; save full(x)",
    "char": "text (char); save numbers",
    "complex": "complex; save real(x), imag(x) or abs(x)",
}


def _header(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEADER_BYTES)


def _is_7_3(path: str) -> bool:
    return _header(path)[124:] in (b"\0\2IM", b"\2\0MI")


def variables(path: str) -> list[str]:
    """What starts with # or __ is MATLAB's own store for cells and objects."""
    if _is_7_3(path):
        import h5py

        with h5py.File(path) as file:
            return [name for name in file if not name.startswith("#")]
    return [name for name, _, _ in _listing(path) if not name.startswith("__")]


def _listing(path: str) -> Any:
    import scipy.io

    if _header(path).startswith(b"MATLAB"):
        return [_described(path, offset, length) for _, offset, length in _elements(path)]
    try:
        return scipy.io.whosmat(path, appendmat=False)
    except Exception as error:
        raise Failure(
            "it is not a MATLAB file, or is damaged; in Octave, save with the option -v7"
        ) from error


def _described(path: str, offset: int, length: int) -> Any:
    """One variable at a time, as SciPy cannot list a file that holds a string or a table."""
    import scipy.io

    with open(path, "rb") as file:
        file.seek(offset - _TAG_BYTES)
        start = file.read(_TAG_BYTES + min(length, 1 << 16))
    try:
        return scipy.io.whosmat(io.BytesIO(_header(path) + start))[0]
    except TypeError as error:
        if "NoneType" not in str(error):  # An object has no sides.
            raise
        return _OBJECT, (), "object"


def read(path: str, variable: str) -> Source:
    names = variables(path)
    name = choose((each for each in names if each != _OBJECT), variable, path)
    stored = (_read_7_3 if _is_7_3(path) else _read_older)(path, name)
    return stored.moved(-1, -2).but(is_whole=len(names) == 1)


def _check_class(name: str, kind: str) -> None:
    if kind not in _CLASSES:
        what = _OTHERS.get(kind, "an object or a function; save a numeric array")
        raise Failure(f"'{name}' is {what} instead")


def _read_7_3(path: str, name: str) -> Source:
    import h5py

    array = h5py.File(path)[name]
    kind = np.asarray(array.attrs.get("MATLAB_class", ""), str).item()
    _check_class(name, "sparse" if "MATLAB_sparse" in array.attrs else kind)
    _check_class(name, "complex" if array.dtype.names else kind)
    if array.attrs.get("MATLAB_empty"):  # Its values are then its sides.
        return of_array(np.empty(array[()][::-1], _CLASSES[kind]))
    return of_dataset(array)


def _read_older(path: str, name: str) -> Source:
    import scipy.io

    listing = _listing(path)
    number = [each[0] for each in listing].index(name)
    _, shape, kind = listing[number]
    _check_class(name, kind)
    if not _header(path).startswith(b"MATLAB"):
        require(path, 0, math.prod(shape))
    elif (element := _elements(path)[number])[0] == _COMPRESSED:
        _check_sum(path, *element[1:])
    else:
        _check_values(path, name, element[1])
    try:
        array = scipy.io.loadmat(path, appendmat=False, variable_names=[name])[name]
    except (OSError, TypeError, ValueError) as error:
        raise Failure(
            f"the file is damaged: '{name}' does not hold the {math.prod(shape)} values it claims"
        ) from error
    _check_class(name, kind if isinstance(array, np.ndarray) else "sparse")
    _check_class(name, "complex" if array.dtype.kind == "c" else kind)
    return of_array(array.astype(_CLASSES[kind], copy=False).T)


def _elements(path: str) -> list[tuple[int, int, int]]:
    """Each variable's type, offset and length, which must lie within the file."""
    require(path, 0, _HEADER_BYTES)
    tag = struct.Struct(">II" if _header(path).endswith(b"MI") else "<II")
    elements, at = [], _HEADER_BYTES
    with open(path, "rb") as file:
        while at < os.path.getsize(path):
            file.seek(at)
            kind, length = tag.unpack(file.read(_TAG_BYTES))
            require(path, at + _TAG_BYTES, length)
            elements.append((kind, at + _TAG_BYTES, length))
            at += _TAG_BYTES + length
    return elements


def _check_values(path: str, name: str, offset: int) -> None:
    """SciPy crashes on an unknown type of values, or on imaginary parts that are not there."""
    word = np.dtype(">u4" if _header(path).endswith(b"MI") else "<u4")
    words = np.fromfile(path, word, count=256, offset=offset).tolist()
    _check_class(name, "complex" if words[2] & _IS_COMPLEX else "double")
    at = 0
    for _ in ("flags", "sides", "name"):  # One of up to 4 bytes has its length in the type's word.
        at += 2 if words[at] >> 16 else 2 + (words[at + 1] + 7) // 8 * 2
    if words[at] & 0xFFFF not in _TYPES_OF_NUMBERS:
        raise Failure(f"the file is damaged: the values of '{name}' have no known type")


def _check_sum(path: str, offset: int, length: int) -> None:
    """SciPy stops inflating once it has the values, which may be before their checksum."""
    inflater = zlib.decompressobj()
    with open(path, "rb") as file:
        file.seek(offset)
        for done in range(0, length, 1 << 16):
            inflater.decompress(file.read(min(1 << 16, length - done)))
    if not inflater.eof:
        raise Failure("the file is damaged: a compressed variable ends before its checksum")


@contextlib.contextmanager
def write(path: str, parts: list[Part], as_7_3: bool) -> Iterator[Write]:
    for part in parts:
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", part.name, re.A):
            rule = "use a letter, then letters, digits and _"
            raise Failure(f"MATLAB cannot name a variable '{part.name}'; {rule}")
        if part.dtype == "float16":
            raise Failure(".mat cannot hold float16 values; use .tif, .npy or .h5")
        as_7_3 |= math.prod(part.shape) * np.dtype(part.dtype).itemsize > _MOST_BYTES_IN_VERSION_5

    def stored(part: Part, array: Array) -> Array:
        """With the axes of an item reversed: MATLAB's array, transposed."""
        pages = array.reshape(array.shape[: len(part.batch)] + part.page)
        return pages.transpose(*range(len(part.batch)), *range(-1, -len(part.page) - 1, -1))

    with (_write_7_3 if as_7_3 else _write_5)(path, parts) as write_stored:
        yield lambda key, arrays: write_stored(key, list(map(stored, parts, arrays)))


@contextlib.contextmanager
def _write_5(path: str, parts: list[Part]) -> Iterator[Write]:
    import scipy.io

    whole = {part.name: np.empty(part.batch + part.page[::-1], part.dtype) for part in parts}

    def collect(key: Key, arrays: list[Array]) -> None:
        for part, array in zip(parts, arrays, strict=True):
            whole[part.name][part.place(key)] = array

    yield collect
    scipy.io.savemat(path, {name: array.T for name, array in whole.items()}, appendmat=False)


@contextlib.contextmanager
def _write_7_3(path: str, parts: list[Part]) -> Iterator[Write]:
    import h5py

    offsets = []
    with h5py.File(path, "w", userblock_size=512) as file:
        for part in parts:
            shape = part.batch + part.page[::-1]
            if math.prod(shape):
                dataset = reserve(file, part.name, shape, part.dtype)
            else:
                dataset = file.create_dataset(part.name, data=np.array(shape[::-1], np.uint64))
                dataset.attrs["MATLAB_empty"] = np.uint8(1)
            offsets.append(dataset.id.get_offset())
            # MATLAB's kind of string, which `attrs` does not write.
            kind = {"float64": "double", "float32": "single"}.get(part.dtype, part.dtype)
            text = h5py.h5t.C_S1.copy()
            text.set_size(len(kind))
            scalar = h5py.h5s.create(h5py.h5s.SCALAR)
            label = h5py.h5a.create(dataset.id, b"MATLAB_class", text, scalar)
            label.write(np.array(kind, "S"), mtype=text)
    with open(path, "r+b") as start:
        start.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM")
    with filling(path, offsets, parts) as write_values:
        yield write_values
