"""A tiny call's cost, thread scaling, growth with size, and memory, on the CPU."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tilewise
from bench.case import Case
from bench.cpu import Cpu
from bench.extras import finding, findings_of
from bench.machine import Ceilings
from bench.measure import make_job
from bench.summary import Row
from bench.worker import Worker
from bench.workloads import WORKLOADS

SCRATCH_BYTES_A_THREAD = 4 << 20
RECYCLED_BYTES = 128 << 20  # Up to this, a warm call gets no new pages.


def call_time(worker: Worker, _: Ceilings) -> Iterator[Row]:
    yield from findings_of("a tiny call", worker.call(_call_time))


def _call_time(cpu: Cpu) -> dict[str, Any]:
    from scipy.signal import convolve2d

    job = make_job(cpu, Case.parse("convolve(float32[8,8], float32[3,3])"))
    job.check()
    ours, theirs = cpu.time(job.run), cpu.time(lambda: convolve2d(*job.arrays))
    return {"findings": [finding("an 8×8 image, a 3×3 mask", ours, "SciPy convolve2d", theirs, 1)]}


def scaling(worker: Worker, _: Ceilings) -> Iterator[Row]:
    for name in "conv-32", "match-piv", "conv-large":
        yield from findings_of(name, worker.call(_scaling, name))


def _scaling(cpu: Cpu, name: str) -> dict[str, Any]:
    job = make_job(cpu, WORKLOADS[name].tenfold())
    times = {}
    for threads in [1 << i for i in range((cpu.threads - 1).bit_length())] + [cpu.threads]:
        tilewise.set_num_threads(threads)
        job.check()
        times[threads] = cpu.time(job.run)
    alone = times.pop(1)
    return {
        "findings": [
            finding(f"{name}, {threads} threads", seconds, f"1 thread ÷ {threads}", alone / threads)
            for threads, seconds in times.items()
        ]
    }


def growth(worker: Worker, ceilings: Ceilings) -> Iterator[Row]:
    for name in WORKLOADS:
        yield from findings_of(name, worker.call(_growth, name, ceilings))


def _growth(cpu: Cpu, name: str, ceilings: Ceilings) -> dict[str, Any]:
    """Takes the work and the result's pages apart. Allocators recycle pages up to sizes of their
    own, so in whole calls tilewise and the floor would start to pay for them at different sizes."""
    jobs = [
        make_job(cpu, case) for case in (WORKLOADS[name].case("cpu"), WORKLOADS[name].tenfold())
    ]
    for job in jobs:
        job.check()
    runs = [partial(job.call, out=job.out) for job in jobs] + [jobs[1].run]
    # In turns, or a passing disturbance would fall on one size alone.
    small, large, whole = np.min([[cpu.time(run) for run in runs] for _ in range(2)], 0).tolist()
    small_floor, large_floor = (cpu.floor_into_out(job.case, ceilings) for job in jobs)
    factor = large_floor / small_floor
    findings = [finding(name, large, f"{factor:.1f} × the usual size's", factor * small, 1)]
    if (size := jobs[1].case.result.nbytes) > RECYCLED_BYTES:
        allowed = large + cpu.new_pages(size)
        findings += [finding(f"{name}, allocating", whole, "`out` + NumPy's new pages", allowed, 1)]
    return {"findings": findings}


def scratch(worker: Worker, _: Ceilings) -> Iterator[Row]:
    for name in WORKLOADS:
        worker.stop()  # Threads keep their scratch, so only a process's first call shows it.
        yield from findings_of(name, worker.call(_scratch, name))


def _scratch(cpu: Cpu, name: str) -> dict[str, Any]:
    def peak_resident_bytes() -> int:
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kibibytes) << 10

    job = make_job(cpu, WORKLOADS[name].tenfold())
    job.out[...] = 0
    Path("/proc/self/clear_refs").write_text("5")  # Lowers the recorded peak to the present size.
    before = peak_resident_bytes()
    job.call(out=job.out)
    grown, allowed = peak_resident_bytes() - before, SCRATCH_BYTES_A_THREAD * cpu.threads
    return {"findings": [finding(name, grown, "4 MiB a thread", allowed, 1, "bytes")]}
