"""A tiny call's cost, thread scaling, growth with size, and memory, on the CPU."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tilewise
from bench.case import Case
from bench.cpu import Cpu
from bench.extras import finding, findings_of
from bench.machine import Ceilings
from bench.measure import Job
from bench.summary import Row
from bench.worker import Worker
from bench.workloads import WORKLOADS

SCRATCH_BYTES_A_THREAD = 4 << 20


def call_time(worker: Worker, _: Ceilings) -> Iterator[Row]:
    yield from findings_of("a tiny call", worker.call(_call_time))


def _call_time(cpu: Cpu) -> dict[str, Any]:
    from scipy.signal import convolve2d

    job = Job(cpu, Case.parse("convolve(float32[8,8], float32[3,3])"))
    job.check()
    ours, theirs = cpu.time(job.run), cpu.time(lambda: convolve2d(*job.arrays))
    return {"findings": [finding("an 8×8 image, a 3×3 mask", ours, "SciPy convolve2d", theirs, 1)]}


def scaling(worker: Worker, _: Ceilings) -> Iterator[Row]:
    for name in "conv-32", "match-piv", "conv-large":
        yield from findings_of(name, worker.call(_scaling, name))


def _scaling(cpu: Cpu, name: str) -> dict[str, Any]:
    job = Job(cpu, WORKLOADS[name].tenfold())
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
    def time_and_floor(case: Case) -> tuple[float, float]:
        job = Job(cpu, case)
        job.check()
        return cpu.time(job.run), cpu.floor(case, ceilings)

    small, small_floor = time_and_floor(WORKLOADS[name].case("cpu"))
    large, large_floor = time_and_floor(WORKLOADS[name].tenfold())
    factor = large_floor / small_floor
    against = f"{factor:.1f} × the usual size's"
    return {"findings": [finding(name, large, against, factor * small, 1)]}


def scratch(worker: Worker, _: Ceilings) -> Iterator[Row]:
    for name in WORKLOADS:
        worker.stop()  # Threads keep their scratch, so only a process's first call shows it.
        yield from findings_of(name, worker.call(_scratch, name))


def _scratch(cpu: Cpu, name: str) -> dict[str, Any]:
    def peak_resident_bytes() -> int:
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kibibytes) << 10

    job = Job(cpu, WORKLOADS[name].tenfold())
    job.out[...] = 0
    Path("/proc/self/clear_refs").write_text("5")  # Lowers the recorded peak to the present size.
    before = peak_resident_bytes()
    job.call(out=job.out)
    grown, allowed = peak_resident_bytes() - before, SCRATCH_BYTES_A_THREAD * cpu.threads
    return {"findings": [finding(name, grown, "4 MiB a thread", allowed, 1, "bytes")]}
