"""Other programs' readers and writers, in the command's order of axes, and the public data."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from astropy.io import fits

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("TILEWISE_DATA", ROOT.parent / "shared/data"))
MISSING = pytest.mark.skip(reason=f"no public data in {DATA}")


def public(*patterns):
    """Parametrises a test's `path` with the public files that match."""
    paths = [path for pattern in patterns for path in sorted(DATA.glob(pattern))]
    cases = [pytest.param(path, id=path.name) for path in paths]
    return pytest.mark.parametrize("path", cases or [pytest.param(None, marks=MISSING)])


def assert_same(result, expected):
    assert result.shape == np.shape(expected)
    np.testing.assert_array_equal(result, expected)


def to_matlab(array):
    """[B, A, rows, columns] as rows × columns × A × B."""
    return np.swapaxes(array, -1, -2).T


def from_matlab(array):
    return np.swapaxes(array.T, -1, -2)


def load_mat(path):
    """The variables as MATLAB has them."""
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return {name: file[name][()].T for name in file}
    return {k: v for k, v in scipy.io.loadmat(path).items() if not k.startswith("__")}


def save_mat_7_3(path, name, array, matlab_class):
    with h5py.File(path, "w", userblock_size=512) as file:
        data = file.create_dataset(name, data=array.T, compression="gzip")
        text = h5py.h5t.C_S1.copy()  # MATLAB's kind of string, which h5py's `attrs` does not write.
        text.set_size(len(matlab_class))
        label = h5py.h5a.create(data.id, b"MATLAB_class", text, h5py.h5s.create(h5py.h5s.SCALAR))
        label.write(np.array(matlab_class, "S"), mtype=text)
        if matlab_class == "logical":
            data.attrs["MATLAB_int_decode"] = np.int32(1)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save(path, array):
    if path.endswith(".npy"):
        np.save(path, array)
    elif path.endswith(".mat"):
        scipy.io.savemat(path, {"x": to_matlab(array)})
    elif path.endswith(".fits"):
        fits.writeto(path, array)
    elif path.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file["x"] = array
    elif path.endswith(".zarr"):
        zarr.save_array(path, array)
    else:
        tifffile.imwrite(path, array, photometric="minisblack")


def load(path):
    if path.endswith(".npy"):
        return np.load(path)
    if path.endswith(".mat"):
        (array,) = load_mat(path).values()
        return from_matlab(array)
    if path.endswith(".fits"):
        return fits.getdata(path).astype(fits.getdata(path).dtype.name)
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            (array,) = file.values()
            return array[()]
    if path.endswith(".zarr"):
        return zarr.open(path)[...]
    return tifffile.imread(path)
