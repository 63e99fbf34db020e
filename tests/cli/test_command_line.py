"""Written-out matrices, names of files, options, help and the manual."""

import contextlib
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import tifffile
from PIL import Image

from peers import ROOT, assert_same
from tilewise import _core
from tilewise._command.failure import Failure
from tilewise._command.written import parse_matrix, parse_table

SUBCOMMANDS = [n.replace("_", "-") for n in _core.signatures if n not in ("windows", "points")]
SUBCOMMANDS.append("info")


@pytest.mark.parametrize(
    "text",
    [
        "-0.5 2 30; 4 -5 6",
        "-.5,2,30;4,-5,6;",
        "[-0.5, +2, 3e1; 4., -5, 60E-1]",
        "[[-0.5, 2, 30], [4, -5, 6],]",
        "[[-0.5  2.  30. ]\n [ 4.  -5.   6. ]]",
        "((-0.5, 2, 30), (4, -5, 6))",
        "[-0.5 2 30]; [4 -5 6]",
        "[ -0.5 2 30;\n  4 -5 6;\n];",
        "\ufeff-0.5\t2\t30\r\n4\t-5\t6\r\n\r\n",
        "\u22120.5\u00a02 30; 4 \u20135 6",
        "-1/2 2 30; 4 -5 12/2",
        "[-1/2 2 30; 4 -5 12 / 2]",
        "[-1 4 60; 8 -10 12] / 2",
    ],
)
def test_matrices_as_people_type_them(tilewise, text):
    assert_same(tilewise.read(text), [[-0.5, 2, 30], [4, -5, 6]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", [[7]]),
        ("[1 2]", [[1, 2]]),
        ("1; 2", [[1], [2]]),
        ("1/4", [[0.25]]),
        ("[0,5; 1,5]", [[0, 5], [1, 5]]),
        ("[[1], [2]]", [[1], [2]]),
        ("NaN 1", [[np.nan, 1]]),
        ("-inf", [[-np.inf]]),
        ("[[1 2; 3 4], [5 6; 7 8]]", [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]),
        ("[[[1, 2]], [[3, 4]]]", [[[1, 2]], [[3, 4]]]),
    ],
)
def test_shapes_of_written_matrices(tilewise, text, expected):
    Path("7").touch()
    assert_same(tilewise.read(text), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3; 4 5", "ragged: row 2 has a length of 2, and row 1 of 3"),
        ("[[1, 2], [3]]", "ragged"),
        ("0,5 0,25", "comma"),
        ("1,000", "comma"),
        ("0,25;0,5;0,25", "ambiguous"),
        ("0,5", "ambiguous"),
        ("1 2 1 / 4", "ambiguous"),
        ("1 2 1; 2 4 2; 1 2 1/16", "ambiguous"),
        ("1;2;3\n4;5;6", "semicolons and line breaks"),
        ("1,,2", "missing"),
        ("1 2;; 3 4", "row 2 is empty"),
        ("1 - 2", '"-" is not a real number'),
        ("1 2i", '"2i" is not a real number'),
        ("1e999", "range"),
        ("[1 2", "']' is missing"),
        ("[1 2]'", "not expected"),
        ("[]", "empty"),
        ("", "empty"),
        ("[" * 5000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_matrices(tilewise, text, cause):
    assert cause in tilewise.unreadable(text)


def test_any_matrix_reads_back_and_any_text_is_read_or_refused(rng):
    for _ in range(300):
        shape = rng.integers(1, 5, 2)
        matrix = (rng.standard_normal(shape) * 10.0 ** rng.integers(-30, 30, shape)).tolist()
        gap, end = rng.choice([" ", ", ", "\t", "  "]), rng.choice([";", "\n", " ;\r\n"])
        text = "[" + end.join(gap.join(map(repr, row)) for row in matrix) + "]"
        assert_same(parse_matrix(text), matrix)
        assert_same(parse_matrix(str(matrix)), matrix)
    for _ in range(5000):
        text = "".join(rng.choice(list('0123 0 1,;\n\t[]()/.-e"#'), rng.integers(12)))
        for parse, given in [(parse_matrix, text), (parse_table, text.encode())]:
            with contextlib.suppress(Failure):
                assert parse(given).dtype == np.float64


@pytest.mark.parametrize(
    "contents",
    [
        b"0.25,-2,3\n4,5,6\n",
        b"\xef\xbb\xbf0,25;-2;3\r\n4;5;6\r\n;;\r\n",
        b'"0,25","-2","3"\n"4","5","6"',
        b"# Gr\xf6\xdfe; a title\nsep=;\n0.25;-2;3;\n4;5;6;\n",
        b"0.25,-2,3,,\r4,5,6,,\r,,,,\r",
        b"0.25; -2; 3\n4; 5; 6",
        b"  2.5e-01  -2   3\n  4 5 6\n",
        b"0.25 -2 3; 4 5 6",
        "0,25\t-2\t3\r\n4\t5\t6".encode("utf-16"),
    ],
)
def test_text_files_as_spreadsheets_save_them(tilewise, contents):
    Path("mask.csv").write_bytes(contents)
    assert_same(tilewise.read("mask.csv"), [[0.25, -2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", '"a" is not a real number'),
        ("1;;3\n4;5;6", "row 1 has an empty cell"),
        ("1,000;2\n3;4", "thousands"),
        ("0,25\n0,5\n0,25", "ambiguous"),
        ("1;2\n3", "ragged"),
        ("# Only a title", "empty"),
    ],
)
def test_faulty_text_files(tilewise, text, cause):
    Path("mask.csv").write_text(text)
    assert cause in tilewise.unreadable("mask.csv")


@pytest.mark.parametrize(
    "name", ["Größe é.NPY", "12:30:00.npy", "2024", "[1].npy", "no extension", "wrong.tif", "{}%s"]
)
def test_names_of_files(tilewise, name):
    with open(name, "wb") as file:
        np.save(file, np.eye(2)[None])
    assert_same(tilewise.read(f"{name}:0"), np.eye(2))


def test_files_that_are_no_arrays(tilewise):
    np.savez("a.npz", np.eye(2))
    np.save("a.npy", np.zeros((3, 2, 2)))
    Image.new("L", (4, 4)).save("photo.png", "GIF")
    Path("scan.nd2").write_bytes(bytes(20))
    Path("octave.mat").write_text("# Created by Octave 7.3.0\n# name: x\n")
    Path("notes.mat").write_text("1 2 3\n" * 50)
    Path("empty.tif").touch()
    os.mkfifo("pipe.npy")
    os.mkdir("folder")
    for argument, cause in {
        "1_missing.tif": "1_missing.tif: cannot read it: No such file",
        "line\nbreak.npy": "No such file",
        "a.npz": "unzip",
        "a.npy:x": "only a .mat file has variables",
        "a.npy:3": "from 0 to 2",
        "photo.png": "GIF",
        "scan.nd2": "(.nd2) is not",
        "octave.mat": "-v7",
        "notes.mat": "not a MATLAB file",
        "empty.tif": "empty",
        "pipe.npy": "pipe",
        "folder": "a folder",
    }.items():
        assert cause in tilewise.unreadable(argument)


@pytest.mark.parametrize("size", [["2,3"], ["2x3"], ["(2, 3)"], ["2", "3"]])
def test_sizes(tilewise, size):
    assert tilewise("box_sum", "--size", *size, "1 2 3; 4 5 6") == "21\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "subcommand"),
        ("blur 1", "blur"),
        ("convolve 1", "masks is required; see tilewise convolve --help"),
        ("convolve 1 1 --size 3", "--size"),
        ("convolve 1 1 --mode half", "'full', 'same', 'valid'"),
        ("convolve 1 1,2 --mode valid", "does not fit"),
        ("convolve 1 1 --fill x", "--fill"),
        ("convolve 1 1 --dtype int8", "float32"),
        ("locate 1 1 --dtype uint8", "float32 or float64"),
        ("convolve 1 1 --device cuda:99", "convolve: "),
        ("convolve 1 1 --threads 0", "at least 1"),
        ("box-sum 1", "--size is required"),
        ("box-sum 1 --size 2.5", "ROWS,COLUMNS"),
        ("gaussian 1 --sigma -2", "sigma is -2"),
        ("gaussian 1 --sigma wide", "ROWS,COLUMNS"),
        ("box-sum 1 --size 0", "at least 1"),
        ("affine-grid 1,0,0;0,1,0 --shape 100000000", "bytes"),
    ],
)
def test_faulty_command_lines(tilewise, words, cause):
    assert cause in tilewise.refusal(*words.split())


def test_info(tilewise):
    version = tilewise("--version").split()[1]
    assert re.match(rf"version: {version}\nSIMD target: \w+\nthreads: \d+\n.+", tilewise("info"))


@pytest.fixture
def shell(tilewise, rng):
    """Runs a line among the files that the examples name."""
    scene = scipy.ndimage.gaussian_filter(rng.random((96, 128)), 1.5, mode="wrap") * 255
    frames = np.stack([np.roll(scene, (i, -i), (0, 1)) for i in range(5)]).astype("uint8")
    tifffile.imwrite("frames.tif", frames)
    Image.fromarray(frames[0]).save("a.png")
    Image.fromarray(frames[2]).save("b.png")
    scipy.io.savemat("data.mat", {"counts": frames[0], "exposure": 2.0})
    np.save("masks.npy", rng.random((4, 3, 3)))
    np.save("patch.npy", frames[0, 8:-8, 8:-8])
    np.save("points.npy", rng.random((6, 7, 2)) * 90)

    def run(line):
        program, *words = shlex.split(line)
        if program == "tilewise":
            return tilewise(*words)
        return subprocess.check_output([program, *words], text=True)

    return run


def test_every_operation_is_a_subcommand(tilewise):
    listing = tilewise("--help").split("Subcommands:\n")[1].split("\n\n")[0]
    assert re.findall(r"^  (\S+)", listing, re.M) == SUBCOMMANDS


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_the_example_in_the_help(tilewise, shell, name):
    example = tilewise(name, "--help").split("Example:\n")[1].strip()
    assert example.startswith(f"tilewise {name} ")
    before = set(os.listdir())
    assert shell(example) or set(os.listdir()) > before


def test_the_manuals_examples(shell):
    """Lines that start with $ run, and print the lines that follow them."""
    manual = (ROOT / "docs/command.md").read_text()
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", manual, re.M | re.S))
    examples = re.findall(r"^\$ (.*)\n((?:(?!\$).*\n)*)", blocks, re.M)
    assert len(examples) > 5
    for script, printed in examples:
        assert shell(script) == printed, script
