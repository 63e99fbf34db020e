import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from peers import assert_same, from_matlab, load_mat, public, save_mat_7_3

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def sample(rng, dtype, shape=(2, 3, 4, 5)):
    return rng.integers(-100, 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "float16", "float32", "float64"])
def test_npy_types_in_both_byte_orders(tilewise, rng, dtype):
    for order in "<>":
        array = sample(rng, np.dtype(dtype).newbyteorder(order))
        np.save("a.npy", array)
        assert_same(tilewise.read("a.npy"), array.astype(float))
    assert tilewise("info", "a.npy") == f"(2, 3, 4, 5) {dtype}\n"


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("shape", [(4, 5), (2, 3, 4, 5), (0, 4, 5), (1, 7, 1)])
def test_npy_versions_in_fortran_order(tilewise, rng, version, shape):
    array = np.asfortranarray(sample(rng, ">i2", shape))
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, array, (version, 0))
    assert_same(tilewise.read("a.npy"), array)


def test_one_page_of_a_long_fortran_stack(tilewise, rng):
    array = np.asfortranarray(sample(rng, "f8", (1000, 2, 3, 4)))
    np.save("a.npy", array)
    assert_same(tilewise.read("a.npy:998"), array[998])
    assert_same(tilewise.read("a.npy:5:1"), array[5, 1])


def write_npy(header, data=bytes(range(6))):
    Path("a.npy").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header.encode() + data)


def test_npy_header_of_another_writer(tilewise):
    write_npy('{"shape":(2L,3L),"fortran_order":False,"descr":"u1"}\n')
    assert_same(tilewise.read("a.npy"), [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("(2, 4)", "truncated"),
        ("(1000000, 1000000)", "truncated"),
        ("(4294967296, 4294967296)", "more than any file holds"),
        ("(-2, -3)", "damaged"),
        ("(2, 3), 'shape': (3, 2)", "repeated"),
    ],
)
def test_npy_header_that_lies(tilewise, shape, cause):
    write_npy(f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}")
    assert cause in tilewise.unreadable("a.npy")


@pytest.mark.parametrize(
    ("dtype", "cause"),
    [("c8", "complex"), ("O", "objects"), ("U3", "text"), ("M8[s]", "dates"), ("f4,f4", "struct")],
)
def test_npy_of_other_things(tilewise, dtype, cause):
    np.save("a.npy", np.zeros((2, 2), dtype))
    assert cause in tilewise.unreadable("a.npy")


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, "float32", "float64"])
def test_mat_classes(tilewise, rng, dtype):
    array = sample(rng, dtype)
    matlab_class = {"bool": "logical", "float32": "single", "float64": "double"}.get(dtype, dtype)
    scipy.io.savemat("6.mat", {"x": array})
    scipy.io.savemat("7.mat", {"x": array}, do_compression=True)
    save_mat_7_3("73.mat", "x", array.astype("u1" if dtype == "bool" else dtype), matlab_class)
    for path in ["6.mat", "7.mat", "73.mat"]:
        assert_same(tilewise.read(path), from_matlab(array).astype(float))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_mat_version_4(tilewise, rng, dtype):
    array = sample(rng, dtype, (3, 4))
    scipy.io.savemat("a.MAT", {"x": array, "y": array.T}, format="4", appendmat=False)
    assert_same(tilewise.read("a.MAT:y"), array.T)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"field": 1.0}, "struct"),
        (np.array([[1, "a"]], object), "cell"),
        (scipy.sparse.eye(3, format="csc"), "sparse"),
        (np.eye(2) * 1j, "complex"),
        ("words", "text"),
    ],
)
def test_mat_of_other_things(tilewise, value, cause):
    scipy.io.savemat("a.mat", {"other": value, "x": np.eye(2)})
    assert cause in tilewise.unreadable("a.mat:other")
    assert_same(tilewise.read("a.mat:x"), np.eye(2))


def test_mat_variables_are_listed(tilewise, rng):
    frames = sample(rng, "f8", (4, 5, 3))
    scipy.io.savemat("a.mat", {"frames": frames, "dark": np.eye(2)})
    assert "(frames, dark); pick one, as in a.mat:frames" in tilewise.unreadable("a.mat")
    assert "no variable 'flat', only frames, dark" in tilewise.unreadable("a.mat:flat")
    assert_same(tilewise.read("a.mat:frames:2"), frames[:, :, 2])


@pytest.mark.parametrize("claimed_rows", [5, 2**31 - 1])
def test_mat_header_that_lies(tilewise, claimed_rows):
    scipy.io.savemat("a.mat", {"x": np.ones((3, 4)), "y": np.ones((9, 9))})
    whole = Path("a.mat").read_bytes()
    sides = np.int32([3, 4]).tobytes()
    Path("a.mat").write_bytes(whole.replace(sides, np.int32([claimed_rows, 4]).tobytes(), 1))
    assert "damaged" in tilewise.unreadable("a.mat:x")


def test_mat_that_inflates_to_too_little(tilewise):
    scipy.io.savemat("a.mat", {"x": np.ones((30, 40))})
    whole = Path("a.mat").read_bytes()
    body = zlib.compress(whole[128:-8])
    Path("a.mat").write_bytes(whole[:128] + np.int32([15, len(body)]).tobytes() + body)
    assert "does not hold the 1200 values" in tilewise.unreadable("a.mat")


def test_mat_with_a_damaged_byte(tilewise, rng):
    scipy.io.savemat("a.mat", {"x": rng.random((40, 40))}, do_compression=True)
    whole = bytearray(Path("a.mat").read_bytes())
    whole[5000] ^= 4
    Path("a.mat").write_bytes(whole)
    assert "damaged" in tilewise.unreadable("a.mat")


def test_no_flipped_bit_changes_a_compressed_mat(tilewise, rng):
    array = rng.integers(0, 9, (12, 12)).astype(float)
    scipy.io.savemat("a.mat", {"x": array}, do_compression=True)
    whole = Path("a.mat").read_bytes()
    for at in range(128, len(whole)):
        Path("b.mat").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        if tilewise.attempt("info", "b.mat").returncode != 1:
            assert_same(tilewise.read("b.mat"), array)


@pytest.mark.parametrize(("at", "byte", "cause"), [(145, 8, "complex"), (177, 64, "damaged")])
def test_mat_with_a_damaged_tag(tilewise, at, byte, cause):
    scipy.io.savemat("a.mat", {"x": np.eye(2), "y": np.eye(2)})
    whole = bytearray(Path("a.mat").read_bytes())
    whole[at] = byte
    Path("a.mat").write_bytes(whole)
    assert cause in tilewise.unreadable("a.mat:x")


def test_mat_with_an_object_beside_the_array(tilewise):
    """A string or a table has flags and a name, but no sides."""
    scipy.io.savemat("a.mat", {"x": np.eye(2)})
    texts = b"".join(np.int16([1, 4]).tobytes() + text for text in [b"note", b"MCOS", b"name"])
    body = np.int32([6, 8, 17, 0]).tobytes() + texts + np.int32([14, 0]).tobytes()
    with open("a.mat", "ab") as file:
        file.write(np.int32([14, len(body)]).tobytes() + body)
    assert_same(tilewise.read("a.mat:x"), np.eye(2))
    assert "would lose" in tilewise.refusal("convolve", "a.mat:x", "1", "-o", "a.mat:x")


@public("formats/mat/*.mat")
def test_public_mat_files(tilewise, path):
    for name, array in load_mat(path).items():
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
            assert_same(tilewise.read(f"{path}:{name}"), from_matlab(array))
        else:
            assert f"'{name}' is " in tilewise.unreadable(f"{path}:{name}")
