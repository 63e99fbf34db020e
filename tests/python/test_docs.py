"""The examples of the docstrings and of the manual.

A page's Python blocks run in order and share their names. A comment such as
`<!-- needs: gpu torch -->` on the line before a block names what it cannot run without.
"""

import doctest
import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:^<!-- needs: ([^>]*) -->\n)?^```python\n(.*?)^```", re.M | re.S)
PAGES = [
    p for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if "```python" in p.read_text()
]
COMING_FROM = ROOT / "docs/coming-from.md"


def is_here(need):
    return tw.info().gpus if need == "gpu" else importlib.util.find_spec(need.split(".")[0])


def run_blocks(text):
    """The names that the blocks define, and whether all of them could run."""
    names, complete = {"__name__": "__main__"}, True
    for needs, code in BLOCK.findall(text):
        if all(map(is_here, needs.split())):
            exec(code, names)
        else:
            complete = False
    return names, complete


@pytest.mark.parametrize("name", [n for n in tw.__all__ if n[0].islower()])
def test_docstrings(name):
    (examples,) = doctest.DocTestFinder().find(getattr(tw, name), globs=vars(tw).copy())
    results = doctest.DocTestRunner(verbose=False).run(examples)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch, restore_threads):
    monkeypatch.chdir(tmp_path)
    names, complete = run_blocks(page.read_text())
    assert len(names) > 2 or not complete


@pytest.mark.parametrize("library", ["SciPy", "OpenCV", "Pillow", "scikit-image", "PyTorch"])
def test_their_calls_equal_ours(library):
    introduction, *sections = COMING_FROM.read_text().split("\n## ")
    (section,) = (text for text in sections if text.startswith(library))
    names, complete = run_blocks(introduction + section)
    if not complete:
        pytest.skip(f"{library} is not installed")
    pairs = re.findall(r"^\| `(.*)` \| `(tw\..*)` \|$", section, re.M)
    assert len(pairs) == section.count("\n| ") - 1
    for theirs, ours in pairs:
        expected, result = (np.asarray(eval(call, names)) for call in (theirs, ours))
        assert result.shape == expected.shape, ours
        slack = 1 if result.dtype == np.uint8 else 1e-4
        np.testing.assert_allclose(
            result.astype(float), expected, rtol=1e-4, atol=slack, err_msg=ours
        )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("h", "w"), [(3, 5), (2, 3), (3, 4), (4, 6)])
def test_where_pytorch_puts_same(rng, h, w):
    torch = pytest.importorskip("torch")
    image, mask = torch.tensor(rng.random((1, 9, 11))), torch.tensor(rng.random((h, w)))
    theirs = torch.nn.functional.conv2d(image, mask[None, None], padding="same")
    assert theirs.allclose(tw.correlate(image, mask)[:, h // 2 :, w // 2 :][:, :9, :11])
    ours = tw.correlate(image, mask, "same")[:, 1 - h % 2 :, 1 - w % 2 :]
    assert theirs[:, : ours.shape[1], : ours.shape[2]].allclose(ours)


def test_the_cpp_page_quotes_the_examples():
    page = (ROOT / "docs/cpp.md").read_text()
    quotes = re.findall(r"^From \[(examples/[^]]*)\].*?```cpp\n(.*?)```", page, re.M | re.S)
    assert len(quotes) == page.count("```cpp")
    for path, code in quotes:
        assert " ".join(code.split()) in " ".join((ROOT / path).read_text().split())
