"""Measures a list of cases, and gives each a row of figures that JSON can hold."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench.case import Case
from bench.machine import Ceilings
from bench.measure import (
    compile_kernels,
    compile_peer,
    measure_cpu_floor,
    measure_peer,
    measure_tilewise,
    release_gpu_memory,
)
from bench.peers import Peer, peers_of
from bench.summary import Row, fastest_peer
from bench.threads import usable_cores
from bench.worker import Task, Worker

SECONDS_FOR_TILEWISE = 20
SECONDS_FOR_A_PEER = 40
SECONDS_TO_COMPILE_A_PEER = 80


def measure_rows(
    worker: Worker, ceilings: Ceilings, cases: dict[str, Case], with_peers: bool
) -> Iterator[Row]:
    peers = {name: peers_of(case, worker.device) * with_peers for name, case in cases.items()}
    if worker.device != "cpu":
        _call_and_release(
            worker, compile_kernels, list(cases.values()), timeout=20 + len(cases) / 4
        )
    compiled = [(name, peer) for name in cases for peer in peers[name] if peer.is_compiled]
    with ExitStack() as stack:
        count = min(len(compiled), usable_cores())
        compilers = [stack.enter_context(Worker(worker.device)) for _ in range(count)]
        # Compiled code stays in the process that compiled it, so that process also times it.
        owners = {task: compilers[i % count] for i, task in enumerate(compiled)}
        failures = _compile_side_by_side(cases, owners)
        for name, case in cases.items():
            row = {"name": name, "case": str(case), "floor_seconds": ceilings.floor(case)}
            if worker.device == "cpu":
                row |= worker.call(measure_cpu_floor, case, ceilings)
            row |= worker.call(measure_tilewise, case, timeout=SECONDS_FOR_TILEWISE)
            results = {
                peer.name: failures.get((name, peer))
                or _call_and_release(
                    owners.get((name, peer), worker),
                    measure_peer,
                    case,
                    peer,
                    timeout=SECONDS_FOR_A_PEER,
                )
                for peer in peers[name]
            }
            row["peers"] = {peer: result for peer, result in results.items() if result}
            yield row | _figures(row, ceilings)


def _call_and_release(worker: Worker, task: Task, *arguments: object, timeout: float) -> Row:
    result = worker.call(task, *arguments, timeout=timeout)
    if worker.device != "cpu":
        worker.call(release_gpu_memory)
    return result


def _figures(row: Row, ceilings: Ceilings) -> dict[str, float]:
    if "seconds" not in row:
        return {}
    figures = {"share": row["floor_seconds"] / row["seconds"]}
    if ceilings.empty_kernel_seconds:
        figures["launches"] = row["seconds"] / ceilings.empty_kernel_seconds
    if peer := fastest_peer(row):
        figures["lead"] = peer[1] / row["seconds"]
    return figures


def _compile_side_by_side(
    cases: dict[str, Case], owners: dict[tuple[str, Peer], Worker]
) -> dict[tuple[str, Peer], Row]:
    """Gives the errors. Nothing is timed meanwhile."""
    results = {}

    def compile_share(worker: Worker) -> None:
        for (name, peer), owner in owners.items():
            if owner is worker:
                results[name, peer] = _call_and_release(
                    worker, compile_peer, cases[name], peer, timeout=SECONDS_TO_COMPILE_A_PEER
                )

    if owners:
        start, workers = time.perf_counter(), set(owners.values())
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(compile_share, workers))
        print(f"(torch.compile took {time.perf_counter() - start:.0f} s)", flush=True)
    return {task: result for task, result in results.items() if result}
