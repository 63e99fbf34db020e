"""Measures the cases of suites, and gives each a row of figures that JSON can hold."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench import plans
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
from bench.peers import Peer
from bench.suites import Suite
from bench.summary import Row, fastest_peer
from bench.threads import usable_cores
from bench.worker import Worker

SECONDS_FOR_TILEWISE = 20
SECONDS_FOR_A_PEER = 20
SECONDS_TO_COMPILE_A_PEER = 80
HOPELESS = 20  # A way that is thought so many times slower than the chosen one is not tried.


class Rows(ExitStack):
    """Holds the processes that measure rows."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device
        self.worker = self.enter_context(Worker(device))
        self._watched = self.enter_context(Worker(device, {plans.VARIABLE: ""}))
        # Compiled code and FFT plans stay in the process that made them, which so also times them.
        self._owners: dict[tuple[Case, Peer], Worker] = {}
        self._failures: dict[tuple[Case, Peer], Row] = {}

    def compile_ahead(self, suites: list[Suite], seconds: float) -> None:
        """Uses every core while nothing is timed. Kernels left over compile in their first call."""
        if self.device == "cpu":
            return
        deadline = time.monotonic() + seconds
        pairs = ((suite, name) for suite in suites for name in suite.cases)
        tasks = [(s.cases[name], p) for s, name in pairs for p in s.peers(name) if p.starts_slowly]
        waiting = deque(sorted(tasks, key=lambda task: not task[1].is_compiled))
        cases = [case for suite in suites for case in suite.cases.values()]

        def compile_ours() -> None:
            self.worker.call(compile_kernels, cases, deadline, timeout=seconds + 30)
            self.worker.call(release_gpu_memory)

        def compile_theirs(worker: Worker) -> None:
            while waiting and time.monotonic() < deadline:
                task = waiting.popleft()
                self._owners[task] = worker
                if error := worker.call(compile_peer, *task, timeout=SECONDS_TO_COMPILE_A_PEER):
                    self._failures[task] = error
                worker.call(release_gpu_memory)

        count = min(len(tasks), max(usable_cores() * 3 // 4, 1))
        compilers = [self.enter_context(Worker(self.device)) for _ in range(count)]
        with ThreadPoolExecutor(count + 1) as pool:
            ours = pool.submit(compile_ours)
            list(pool.map(compile_theirs, compilers))
            ours.result()
        for task in waiting:
            if task[1].is_compiled:
                self._failures[task] = {"error": "there was no time to compile it"}

    def measure(self, suite: Suite, name: str, ceilings: Ceilings, with_ways: bool) -> Row:
        case, worker = suite.cases[name], self.worker
        row = {"name": name, "case": str(case), "floor_seconds": ceilings.floor(case)}
        if self.device == "cpu" and not suite.is_quick:
            row |= worker.call(measure_cpu_floor, case, ceilings)
        if name.endswith("-direct"):
            row |= self._watched.call(plans.measure_direct, case, timeout=SECONDS_FOR_TILEWISE)
        else:
            row |= worker.call(measure_tilewise, case, suite.is_quick, timeout=SECONDS_FOR_TILEWISE)
        results = {p.name: self._measure_peer(case, p, suite.is_quick) for p in suite.peers(name)}
        row["peers"] = {peer: result for peer, result in results.items() if result}
        if self.device != "cpu" and results:
            worker.call(release_gpu_memory)
        if with_ways:
            row |= self._measure_ways(case)
        return row | _figures(row, ceilings)

    def _measure_peer(self, case: Case, peer: Peer, is_quick: bool) -> Row:
        if failure := self._failures.get((case, peer)):
            return failure
        worker = self._owners.get((case, peer), self.worker)
        result = worker.call(measure_peer, case, peer, is_quick, timeout=SECONDS_FOR_A_PEER)
        if worker is not self.worker:
            worker.call(release_gpu_memory)
        return result

    def _measure_ways(self, case: Case) -> Row:
        """`regret` is the time of the library's own choice over that of the best forced way."""
        listed = self._watched.call(plans.list_ways, case, timeout=SECONDS_FOR_TILEWISE)
        if not listed.get("chosen"):
            return {}
        estimates = listed["estimates"]
        most = HOPELESS * max(estimates[name] for name in listed["chosen"])
        ways = {
            name: {"estimate": estimates.get(name)}
            | self._watched.call(plans.measure_way, case, name, timeout=SECONDS_FOR_TILEWISE)
            for name in ["", *(name for name in estimates if estimates[name] <= most)]
        }
        unforced = ways.pop("")
        found = {"chosen": listed["chosen"], "ways": ways}
        times = {name: way["seconds"] for name, way in ways.items() if "seconds" in way}
        if not times or "seconds" not in unforced:
            return found
        best = min(times, key=times.__getitem__)
        return found | {"best": best, "regret": unforced["seconds"] / times[best]}


def _figures(row: Row, ceilings: Ceilings) -> dict[str, float]:
    if "seconds" not in row:
        return {}
    figures = {"share": row["floor_seconds"] / row["seconds"]}
    if ceilings.empty_kernel_seconds:
        figures["launches"] = row["seconds"] / ceilings.empty_kernel_seconds
    if peer := fastest_peer(row):
        figures["lead"] = peer[1] / row["seconds"]
    return figures
