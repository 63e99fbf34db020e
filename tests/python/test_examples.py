"""The Python examples, on their own data and on files."""

import importlib
import re
import sys

import numpy as np
import pytest
from skimage import io

import tilewise as tw


# A stack of three frames must not be taken for one image in colour.
@pytest.mark.parametrize("with_files", [False, True])
@pytest.mark.parametrize(
    ("name", "make_files", "report"),
    [
        ("wavefront_sensor", lambda m: m.made_up(26, 8, 3), r"steepest slope is (1\.9|2\.0)"),
        ("piv", lambda m: m.made_up(), r"(9[89]|100)% of .* longest is (5\.9|6\.[0-2])"),
        ("align_and_stack", lambda m: [m.made_up(3)], r"^(3|12) of \1 frames"),
    ],
    ids=["wavefront_sensor", "piv", "align_and_stack"],
)
def test_example(name, make_files, report, with_files, tmp_path, monkeypatch, capsys):
    example = importlib.import_module(f"examples.{name}")
    files = []
    for number, image in enumerate(make_files(example) if with_files else []):
        files.append(str(tmp_path / f"{number}.tif"))
        io.imsave(files[-1], image, check_contrast=False)
    monkeypatch.setattr(sys, "argv", [name, *files, "-o", str(tmp_path / "picture.png")])
    example.main()
    assert re.search(report, capsys.readouterr().out)
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_agrees_with_its_peers(tmp_path, monkeypatch, capsys):
    from examples import demo

    monkeypatch.setattr(demo, "timed", lambda call: (call(), 1.0))  # Once is enough here.
    monkeypatch.setattr(sys, "argv", ["demo", "-o", str(tmp_path / "demo.png")])
    demo.main()  # It exits if a result differs.
    assert capsys.readouterr().out.count("relative difference") == 6
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_blur_and_a_motion_are_learnt(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    from examples import learn_blur_and_motion

    monkeypatch.setattr(sys, "argv", ["learn", "--steps", "200", "-o", str(tmp_path / "a.png")])
    learn_blur_and_motion.main()
    turn, x, y, _, error = map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out))
    assert np.allclose([turn, x, y], [2, 3.5, -2.25], atol=0.1)
    assert error < 0.006  # The noise is 0.005.
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_the_second_pass_of_piv_is_closer_to_the_flow():
    from examples import piv

    def error(centres, shift):
        x, y = np.moveaxis(centres - 192, -1, 0)
        swirl = 0.14 * np.exp(-(x**2 + y**2) / 100**2)
        return np.sqrt(np.nanmean((shift - np.stack([-swirl * y, swirl * x], -1)) ** 2))

    first, second = piv.made_up()
    field = tw.track(second, first)
    assert error(*piv.two_passes(first, second, 32, 8)) < 0.5 * error(field.centres, field.shift)
