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

from bench import fronts, ladders, photos, pictures, sweep, verdicts, wide
from bench.case import Case
from bench.cpu import Cpu
from bench.formulas import WrongResult
from bench.measure import Job, make_job, measure_tilewise
from bench.peers import peers_of
from bench.report import PAGE, TABLES, write_report
from bench.suites import Suite
from bench.worker import Worker
from bench.workloads import WORKLOADS, Bar

ROOT = Path(__file__).parents[2]
SIZES = {"sum-frames": 2, "signal-255": 1, "depthwise-7": 1, "depthwise-31": 1, "search-256": 260}
SIZES |= {"track-field": 130, "align-movie": 2, "train-affine": 1}
SIZES |= {name: 1 for name in WORKLOADS if re.search("half|photo|flow|train-depthwise", name)}
SMALL = {name: each.sized(SIZES.get(name, 67)) for name, each in WORKLOADS.items()}
SWEEP = sweep.draw_cases(seed=0, least_bytes=20_000)


@pytest.fixture(scope="module")
def cpu():
    return Cpu()


@pytest.fixture(autouse=True)
def few_sampled_terms(monkeypatch):
    monkeypatch.setattr("bench.formulas.MOST_TERMS", 50_000)


def run_python(*arguments):
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True)


def check_with_peers(job):
    job.check()
    for peer in peers_of(job.case, "cpu"):
        is_at_hand = peer.function.startswith(("with_numpy", "with_scipy"))
        if is_at_hand and (found := job.checked_peer(peer)):
            assert found[1] < 1e-5, peer.name
        elif peer.function.startswith(("photos", "training", "motion.by_dis", "motion.align")):
            job.checked_peer(peer)


@pytest.mark.parametrize("name", SMALL)
def test_workload_and_its_peers_match_the_formula(cpu, name):
    check_with_peers(make_job(cpu, SMALL[name]))


@pytest.mark.parametrize("family", wide.FAMILIES)
def test_wide_sweep_and_its_peers_match_the_formulas(cpu, family):
    cases = [case for name, case in wide.draw_cases(0, 20_000, 48).items() if family in name]
    assert len(cases) == 12
    for case in cases:
        assert Case.parse(str(case)) == case
        check_with_peers(Job(cpu, case, is_quick=True))


def test_ladders_grow_by_at_most_a_quarter_and_pictures_match_the_formula(cpu):
    pytest.importorskip("skimage")
    for name, case in (ladders.cases(40) | pictures.cases(90)).items():
        assert Case.parse(str(case)) == case, name
        Job(cpu, case, is_quick=True).check()
    sizes = [int(name[5:]) for name in ladders.cases(40) if name.startswith("mask-")]
    assert sizes == [4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 41]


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
    job.check()
    result, right = job.result, float(job.result.flat[position])
    result.flat[position] = right + (1 + abs(right) / 100) * (-2 if right > 100 else 2)
    with pytest.raises(WrongResult, match="^1 of"):
        job.sample.check(result)


def test_check_of_gradients_takes_whole_positions_and_notices_a_wrong_one(cpu):
    job = make_job(cpu, Case.parse("gradients(remap(float32[2,9,9], flow(float32[9,9,2])))"))
    job.arrays[1][::2] = job.arrays[1][::2].round()
    job.check()
    job.leaves[1].register_hook(lambda gradient: 1.001 * gradient)
    with pytest.raises(WrongResult, match="a gradient is off by 0.10%"):
        job.check()


def test_photographs_and_their_peers_match_the_formulas(cpu, monkeypatch):
    monkeypatch.setattr(photos, "LAYERS", [(2, 9, 8, 3)])
    for case in photos.cases({"small": (64, 80)}).values():
        check_with_peers(Job(cpu, case, is_quick=True))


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
        ("convolve(float32[20,20], float32[12,12], mode='same')", 4 * (400 + 144 + 400), 400),
        ("gradients(remap(float32[2,4,4], float32[4,4,2]))", 4 * (3 * 64 + 2 * 32), 3 * 32 * 4),
        ("resize(uint8[8,8,3], shape=4, channel_axis=-1, dtype='uint8')", 192 + 48, 48),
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


@pytest.mark.parametrize(
    ("text", "met", "missed"),
    [("90%", 0.91, 0.89), ("1.1x", 1.2, 1), ("2.2 empty", 2, 2.3), ("1 ms", 9e-4, 2e-3)],
)
def test_bars(text, met, missed):
    assert Bar.parse(text).is_met_by(met)
    assert not Bar.parse(text).is_met_by(missed)


def invented(kind, seconds, **figures):
    """A suite's results, with `seconds(name)` for each row."""
    cases = Suite.named(kind, "cpu", 0).cases
    rows = [
        {"name": name, "case": str(case), "seconds": seconds(name), "peers": {}} | figures
        for name, case in cases.items()
    ]
    return {"kind": kind, "device": "cpu", "rows": rows, "planned": len(rows)}


def test_a_cliff_is_named():
    results = invented("cliffs", lambda name: 4e-3 if name in ("row-22", "row-27") else 1e-3)
    assert "1 of 11 ladders: `row` 4.0× (18 to 22: 1 ms to 4 ms)" in verdicts.sentence(results)


def test_a_picture_is_set_against_noise_and_the_direct_sum():
    times = {"noise": 1, "photograph": 2, "field": 2.5, "stars": 14, "direct": 10}
    text = verdicts.sentence(invented("pictures", lambda name: times[name.split("-")[1]]))
    assert re.search(r"2.50× its time on noise \(bar 3×: met.* 1.40× the direct .*missed", text)


def test_a_run_reaches_its_own_sections_of_the_pages(tmp_path):
    saved, rows = tmp_path / "results.json", ["match-50", "single-00", "row-1[02]$", "^box-00"]
    options = ["--suite", "all", "--device", "cpu", "--no-peers", "--plans", "--json", saved]
    run_python("-m", "bench", *rows, *options)
    suites = json.loads(saved.read_text())
    assert [each["kind"] for each in suites] == ["workloads", "cliffs", "sweep", "wide"]
    weighed = suites[1]["rows"][0]
    assert weighed["ways"][weighed["chosen"][0]]["seconds"] > 0
    assert weighed["best"] in weighed["ways"]

    for results in suites:
        results["rows"][0] |= {"peers": {"a rival": {"seconds": 1e-6}}, "lead": 0.5}
    pages = [shutil.copy(ROOT / "docs" / name, tmp_path / name) for name in (PAGE, TABLES)]
    own = re.compile("<!-- begin cpu (?:workloads|cliffs|sweep|wide) -->.*?<!-- end -->", re.S)
    rest = [own.split(page.read_text()) for page in pages]
    for results in suites:
        write_report(results, tmp_path)

    for page in pages:
        assert re.search(r"match-50 .* a rival \| 1 µs \| 0.50× \| 8×: missed", page.read_text())
    assert "Under 0.8× are 1 of `single`" in pages[0].read_text()
    assert [own.split(page.read_text()) for page in pages] == rest
    assert "match-50" in (tmp_path / "cpu-workloads.svg").read_text()


def test_every_front_end_is_timed_and_a_wrong_one_is_noticed(cpu, monkeypatch):
    pytest.importorskip("jax")
    pytest.importorskip("torch")
    monkeypatch.setattr(fronts.Cpu, "time", lambda *_: 1e-3)
    case = Case.parse("box_mean(float32[40,50], size=(3, 5), mode='same')")
    assert fronts.time_fronts(cpu, case)["cells"] == ["1 ms"] * 5
    monkeypatch.setitem(fronts.FRONTS, "cpu", {"Zeros": lambda *_: (lambda: 0, np.asarray)})
    with pytest.raises(WrongResult, match="Zeros differs"):
        fronts.time_fronts(cpu, case)


def test_demo(tmp_path):
    run_python("examples/demo.py", "--output", tmp_path / "demo.png")
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
