"""The Python examples, on their own data and on files."""

import importlib
import re
import sys

import numpy as np
import pytest
from skimage import io


# A stack of three frames must not be taken for one image in colour.
@pytest.mark.parametrize("with_files", [False, True])
@pytest.mark.parametrize(
    ("name", "make_files", "report"),
    [
        ("wavefront_sensor", lambda m: m.made_up(26, 8, 3), r"steepest slope is (1\.9|2\.0)"),
        ("piv", lambda m: m.made_up(), r"(9[89]|100)% of .* longest is (5\.9|6\.[0-2])"),
        ("strain", lambda m: m.made_up(), r"9\d% of .* is 0\.02[5-9]. at most and 0\.010"),
        ("align_and_stack", lambda m: [m.made_up(3)], r"^(3|12) of \1 frames"),
    ],
    ids=["wavefront_sensor", "piv", "strain", "align_and_stack"],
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
    assert capsys.readouterr().out.count("relative difference") == 9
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
