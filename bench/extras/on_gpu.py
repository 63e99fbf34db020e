"""First calls, the host's time, latency from C++, scratch memory and host arrays, on a GPU."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.case import Case
from bench.cpu import Cpu
from bench.extras import finding, findings_of
from bench.machine import Ceilings, Machine, Run
from bench.measure import Job, check_peer, make_job
from bench.peers import peers_of
from bench.summary import Row
from bench.worker import Worker
from bench.workloads import WORKLOADS

LATENCY_PROGRAM = Path(os.environ.get("TILEWISE_LATENCY_PROGRAM", "build/bench/latency"))
CALLS_IN_A_BURST = 100  # Few enough for the launch queue, so that the host never waits.
LEAST_SCRATCH_ALLOWED = 16 << 20
PCIE_COPY_BYTES = 256 << 20


def first_call(worker: Worker, _: Ceilings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        for state, limit in ("empty cache", 1), ("next process", 0.05):
            worker.stop()
            yield from findings_of(state, worker.call(_first_calls, cache, state, limit))
        worker.stop()


def _first_calls(gpu: Machine, cache: str, state: str, limit: float) -> dict[str, Any]:
    os.environ["CUDA_CACHE_PATH"] = cache  # CUDA has not started yet in this process.
    times = {}
    for name, workload in WORKLOADS.items():
        job = make_job(gpu, workload.case("cuda"))
        gpu.synchronize()
        start = time.perf_counter()
        job.run()
        times[name] = time.perf_counter() - start
    opening, *later = times
    motion = [name for name in later if WORKLOADS[name].case("cuda").finds_shifts]
    slowest = max(set(later) - set(motion), key=times.__getitem__)
    slowest_motion = max(motion, key=times.__getitem__)
    chosen = {
        f"the process's first call ({opening})": times[opening],
        "the median workload": statistics.median(times.values()),
        f"the slowest later one of the other operations ({slowest})": times[slowest],
        f"the slowest of `locate` and `track` ({slowest_motion})": times[slowest_motion],
    }
    return {
        "findings": [
            finding(f"{state}, {what}", seconds, "allowed", limit, 1)
            for what, seconds in chosen.items()
        ]
    }


def call_time(worker: Worker, _: Ceilings) -> Iterator[Row]:
    yield from findings_of("the host's time", worker.call(_call_time))


def _call_time(gpu: Machine) -> dict[str, Any]:
    def host_seconds(run: Run) -> float:
        bursts = []
        for _ in range(51):
            gpu.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS_IN_A_BURST):
                run()
            bursts.append(time.perf_counter() - start)
        return statistics.median(bursts) / CALLS_IN_A_BURST

    jobs = {
        "`convolve`, 50 images 8×8, 4 masks": make_job(gpu, WORKLOADS["conv-8"].sized(50)),
        "`match`, match-50": make_job(gpu, WORKLOADS["match-50"].case("cuda")),
    }
    images, masks = next(iter(jobs.values())).arrays
    conv2d, weight = gpu.xp.nn.functional.conv2d, masks[:, None]
    theirs = host_seconds(lambda: conv2d(images, weight, padding=2))
    return {
        "findings": [
            finding(what, host_seconds(job.call), "PyTorch conv2d", theirs, 1)
            for what, job in jobs.items()
        ]
    }


def latency(_worker: Worker, _ceilings: Ceilings) -> Iterator[Row]:
    try:
        done = subprocess.run([LATENCY_PROGRAM], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        yield {"what": "match-50", "error": f"{error}; build the CMake target `latency`"}
        return
    if done.returncode:
        yield {"what": "match-50", "error": f"status {done.returncode}: {done.stderr.strip()}"}
        return
    figures = json.loads(done.stdout)
    for statistic, most in ("median", 1.5), ("99.9th percentile", None):
        what = f"match-50, {statistic} ({figures['allocations']} allocations in all)"
        ours, empty = figures["match"][statistic], figures["empty"][statistic]
        yield finding(what, ours, "an empty kernel", empty, most)


def scratch(worker: Worker, _: Ceilings) -> Iterator[Row]:
    for name in WORKLOADS:
        yield from findings_of(name, worker.call(_scratch, name))


def _scratch(gpu: Machine, name: str) -> dict[str, Any]:
    """With PyTorch arrays, tilewise takes its scratch from PyTorch's allocator."""
    job, cuda = make_job(gpu, WORKLOADS[name].case("cuda")), gpu.xp.cuda
    cuda.reset_peak_memory_stats()
    job.run()
    held = cuda.max_memory_allocated() - cuda.memory_allocated()
    case = job.case
    usual = 2 * case.result.nbytes if case.saves_arithmetic else case.bytes_moved / 10
    if case.with_gradients:  # The result and the gradients are no scratch.
        operands = sum(each.nbytes for each in case.operands)
        held, usual = held - case.result.nbytes - operands, 2 * operands
    allowed = max(usual, LEAST_SCRATCH_ALLOWED)
    return {"findings": [finding(name, held, "allowed", allowed, 1, "bytes")]}


def host_arrays(worker: Worker, _: Ceilings) -> Iterator[Row]:
    for name in "conv-16", "match-piv":
        yield from findings_of(name, worker.call(_host_arrays, name))


def _host_arrays(gpu: Machine, name: str) -> dict[str, Any]:
    cpu, case = Cpu(), WORKLOADS[name].case("cuda")
    job = make_job(cpu, case)
    job.sample.check(job.call(device="cuda"))
    ours = cpu.time(lambda: job.call(device="cuda"))
    peer, round_trip = _pytorch_round_trip(gpu, job)
    into_out = cpu.time(lambda: job.call(device="cuda", out=job.out))
    link = _pcie_floor(gpu, case)
    return {
        "findings": [
            finding(name, ours, f"PyTorch's upload, {peer}, download", cpu.time(round_trip), 0.5),
            finding(name, ours, *link, 1.3),
            finding(f"{name}, into `out`", into_out, *link, 1.3),
            finding(name, ours, f"tilewise on {cpu.threads} CPU threads", cpu.time(job.run)),
        ]
    }


def _pytorch_round_trip(gpu: Machine, job: Job) -> tuple[str, Run]:
    """Takes the fastest eager peer: beside the copies, torch.compile could save about 1%."""
    on_host = [gpu.xp.from_numpy(array) for array in job.arrays]
    on_gpu = [array.to(gpu.device) for array in on_host]
    runs = {
        peer.name: run
        for peer in peers_of(job.case, "cuda")
        if peer.function.startswith("with_torch.") and (run := peer.prepare(job.case, on_gpu))
    }
    fastest = min(runs, key=lambda name: gpu.time(runs[name]))

    def round_trip() -> Any:
        for target, source in zip(on_gpu, on_host, strict=True):
            target.copy_(source)
        return runs[fastest]().cpu()

    check_peer(job, round_trip())
    return fastest, round_trip


def _pcie_floor(gpu: Machine, case: Case) -> tuple[str, float]:
    """The link carries both directions at once, so the longer of the two is the floor."""
    on_gpu = gpu.random(PCIE_COPY_BYTES, "uint8", 0)
    pinned = on_gpu.cpu().pin_memory()
    up = PCIE_COPY_BYTES / gpu.time(lambda: on_gpu.copy_(pinned, non_blocking=True))
    down = PCIE_COPY_BYTES / gpu.time(lambda: pinned.copy_(on_gpu, non_blocking=True))
    result = case.result.nbytes
    seconds = max((case.bytes_moved - result) / up, result / down)
    return f"PCIe at {up / 1e9:.0f} GB/s up and {down / 1e9:.0f} down", seconds
