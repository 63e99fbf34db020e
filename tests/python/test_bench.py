"""The benchmark at a small scale, and the demo. No test here asserts a speed."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench import sweep
from bench.case import Case
from bench.cpu import Cpu
from bench.formulas import WrongResult
from bench.measure import Job, check_peer, measure_tilewise
from bench.peers import peers_of
from bench.report import write_report
from bench.worker import Worker
from bench.workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
SMALL = {name: each.sized(2 if name == "sum-frames" else 67) for name, each in WORKLOADS.items()}
SWEEP = sweep.draw_cases(seed=0, least_bytes=20_000)


@pytest.fixture(scope="module")
def cpu():
    return Cpu()


@pytest.fixture(autouse=True)
def few_sampled_terms(monkeypatch):
    monkeypatch.setattr("bench.formulas.MOST_TERMS", 50_000)


def run_python(*arguments):
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True)


@pytest.mark.parametrize("name", SMALL)
def test_workload_and_its_numpy_and_scipy_peers_match_the_formula(cpu, name):
    job = Job(cpu, SMALL[name])
    job.check()
    for peer in peers_of(job.case, "cpu"):
        is_at_hand = peer.function.startswith(("with_numpy", "with_scipy"))
        if is_at_hand and (run := peer.prepare(job.case, job.arrays)):
            assert check_peer(job, run()) < 1e-5, peer.name


@pytest.mark.parametrize("family", sweep.FAMILIES)
def test_sweep_matches_the_formulas_and_its_text_reproduces_it(cpu, family):
    cases = [case for case in SWEEP.values() if case.family == family]
    assert len(cases) == 20
    for case in cases:
        assert Case.parse(str(case)) == case
        Job(cpu, case).check()


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("position", [0, -1])
def test_check_notices_one_wrong_output(cpu, name, position):
    job = Job(cpu, SMALL[name])
    result = job.run()
    result.flat[position] += 1 + abs(result.flat[position]) / 100
    with pytest.raises(WrongResult, match="^1 of"):
        job.sample.check(result)


def test_check_notices_an_unwritten_output_outside_its_sample(cpu):
    job = Job(cpu, WORKLOADS["box-float"].sized(500))
    result = job.run()
    is_written = np.ones(result.shape, bool)
    is_written[250, 250] = False
    job.call = lambda out: np.copyto(out, result, where=is_written)
    with pytest.raises(WrongResult, match="not written"):
        job.check()


@pytest.mark.parametrize(
    ("text", "bytes_moved", "multiply_adds"),
    [
        ("convolve(float32[10,1,8,8], float32[4,3,3])", 4 * (640 + 36 + 4000), 40 * 64 * 9),
        ("convolve(uint8[4,4], float32[3,3], mode='same')", 16 + 4 * (9 + 16), 10 * 10),
        ("box_sum(int16[6,6], size=5)", 2 * 36 + 8 * 4, 4),
        ("match(windows(float64[2,2,4,4], 1), float64[2,2])", 8 * (25 + 4 + 36), 36 * 4),
    ],
)
def test_costs(text, bytes_moved, multiply_adds):
    case = Case.parse(text)
    assert (case.bytes_moved, case.multiply_adds) == (bytes_moved, multiply_adds)


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_row_that_fails_or_dies_does_not_stop_the_next():
    with Worker("cpu") as worker:
        too_large = Case.parse("match(float32[4,4], float32[5,5])")
        assert "ValueError" in worker.call(measure_tilewise, too_large)["error"]
        assert "ended" in worker.call(die)["error"]
        assert worker.call(measure_tilewise, SMALL["conv-8"])["seconds"] > 0


def test_a_run_reaches_its_own_section_of_the_page(tmp_path):
    saved, page = tmp_path / "results.json", tmp_path / "performance.md"
    run_python("-m", "bench", "match-50", "--device", "cpu", "--no-peers", "--json", saved)
    results = json.loads(saved.read_text())
    results["rows"][0] |= {"peers": {"a rival": {"seconds": 1e-6}}, "lead": 0.5}
    shutil.copy(ROOT / "docs/performance.md", page)
    section = re.compile("<!-- begin cpu workloads -->.*?<!-- end -->", re.DOTALL)
    rest = section.split(page.read_text())

    write_report(results, page)

    assert re.search(r"match-50 .* a rival \| 1 µs \| 0.50× \| 8×: missed", page.read_text())
    assert section.split(page.read_text()) == rest
    assert "match-50" in (tmp_path / "cpu-workloads.svg").read_text()


def test_demo(tmp_path):
    run_python("examples/demo.py", "--output", tmp_path / "demo.png")
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
