"""Measures the cases of suites, and gives each a row of figures that JSON can hold."""

import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from threading import Lock

from bench import plans
from bench.case import Case
from bench.machine import Ceilings
from bench.measure import (
    measure_cpu_floor,
    measure_peer,
    measure_tilewise,
    rehearse,
    release_gpu_memory,
)
from bench.peers import Peer
from bench.results import describe, loaded_versions
from bench.suites import Suite
from bench.summary import Row, fastest_peer
from bench.threads import usable_cores
from bench.worker import Task, Worker

SECONDS_A_TASK = 20
SECONDS_TO_REHEARSE = 90
MOST_WORKERS = 16  # Each holds gigabytes on the card.
HOPELESS = 20  # A way that is thought so many times slower than the chosen one is not tried.
# Roughly the host's seconds for a first call, which share the workers out among the libraries.
FIRST_CALL_SECONDS = defaultdict(lambda: 0.4, {"torch.compile": 10, "CuPy": 1, "tilewise": 1})

Call = tuple[Case, Peer | None]  # With no peer, it is tilewise's.


class Rows(ExitStack):
    """Holds the processes that measure rows."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device
        self.worker = self.enter_context(Worker(device))
        self._watched = self.enter_context(Worker(device, {plans.VARIABLE: ""}))
        # Compiled code and FFT plans stay in the process that made them, which so also times them.
        self._owners: dict[Call, Worker | None] = {}  # None if the peer has no way.

    def rehearse(self, suites: list[Suite], seconds: float) -> Counter[str]:
        """Makes a GPU's first calls on every core, and gives the seconds of each library.

        A worker keeps to one library, which is slow to load, while that has calls left. A call that
        fails here, perhaps for want of memory, is made again when it is measured.
        """
        deadline, spent = time.monotonic() + seconds, Counter[str]()
        if self.device == "cpu":
            return spent
        queues = _queues(suites)
        libraries, lock = dict[Worker, str](), Lock()

        def backlog(library: str) -> float:
            workers = list(libraries.values()).count(library)
            return sum(map(len, queues[library])) * FIRST_CALL_SECONDS[library] / (workers + 0.5)

        def next_calls(worker: Worker) -> list[Call]:
            with lock:
                if not queues.get(libraries.get(worker, "")):
                    libraries[worker] = max(queues, key=backlog)
                queue = queues[libraries[worker]]
                return queue.popleft() if queue and time.monotonic() < deadline else []

        def serve(worker: Worker) -> None:
            if worker is self.worker:
                libraries[worker] = "CuPy"
                worker.call(describe, timeout=SECONDS_TO_REHEARSE)
            for call in chain.from_iterable(iter(lambda: next_calls(worker), [])):
                start = time.monotonic()
                found = self._run(worker, rehearse, *call, timeout=SECONDS_TO_REHEARSE)
                self._owners[call] = None if found.get("declines") else worker
                spent[libraries[worker]] += time.monotonic() - start

        def serve_direct() -> None:
            for name, case in chain.from_iterable(suite.cases.items() for suite in suites):
                if name.endswith("-direct"):
                    self._run(
                        self._watched, plans.measure_direct, case, timeout=SECONDS_TO_REHEARSE
                    )

        count = min(sum(map(len, queues.values())), usable_cores(), MOST_WORKERS)
        workers = [
            self.worker,
            *(self.enter_context(Worker(self.device)) for _ in range(count - 1)),
        ]
        with ThreadPoolExecutor(count + 1) as pool:
            pool.submit(serve_direct)
            list(pool.map(serve, workers))
        return spent

    def measure(self, suite: Suite, name: str, ceilings: Ceilings, with_ways: bool) -> Row:
        case = suite.cases[name]
        row = {"name": name, "case": str(case), "floor_seconds": ceilings.floor(case)}
        if self.device == "cpu" and not suite.is_quick:
            row |= self.worker.call(measure_cpu_floor, case, ceilings)
        if name.endswith("-direct"):
            row |= self._run(self._watched, plans.measure_direct, case)
        else:
            worker = self._owners.get((case, None)) or self.worker
            row |= self._run(worker, measure_tilewise, case, suite.is_quick)
        results = {p.name: self._measure_peer(case, p, suite.is_quick) for p in suite.peers(name)}
        row["peers"] = {peer: result for peer, result in results.items() if result}
        if with_ways:
            row |= self._measure_ways(case)
        return row | _figures(row, ceilings)

    def versions(self) -> dict[str, str]:
        """Of the libraries that the workers have loaded."""
        running = [
            each for each in {self.worker, *self._owners.values()} if each and each.is_running
        ]
        return dict(sorted(pair for each in running for pair in each.call(loaded_versions).items()))

    def _run(
        self, worker: Worker, task: Task, *arguments: object, timeout: float = SECONDS_A_TASK
    ) -> Row:
        result = worker.call(task, *arguments, timeout=timeout)
        if self.device != "cpu" and worker.is_running:
            worker.call(release_gpu_memory)
        return result

    def _measure_peer(self, case: Case, peer: Peer, is_quick: bool) -> Row:
        if peer.is_compiled and (case, peer) not in self._owners:
            return {"error": "there was no time to compile it"}
        worker = self._owners.get((case, peer), self.worker)
        return self._run(worker, measure_peer, case, peer, is_quick) if worker else {}

    def _measure_ways(self, case: Case) -> Row:
        """`regret` is the time of the library's own choice over that of the best forced way."""
        listed = self._watched.call(plans.list_ways, case, timeout=SECONDS_A_TASK)
        if not listed.get("chosen"):
            return {}
        estimates = listed["estimates"]
        most = HOPELESS * max(estimates[name] for name in listed["chosen"])
        ways = {
            name: {"estimate": estimates.get(name)}
            | self._watched.call(plans.measure_way, case, name, timeout=SECONDS_A_TASK)
            for name in ["", *(name for name in estimates if estimates[name] <= most)]
        }
        unforced = ways.pop("")
        found = {"chosen": listed["chosen"], "ways": ways}
        times = {name: way["seconds"] for name, way in ways.items() if "seconds" in way}
        if not times or "seconds" not in unforced:
            return found
        best = min(times, key=times.__getitem__)
        return found | {"best": best, "regret": unforced["seconds"] / times[best]}


def _queues(suites: list[Suite]) -> dict[str, deque[list[Call]]]:
    """Each library's calls. Those that share their kernels stay together, for one worker."""
    groups: dict[str, dict[str, list[Call]]] = defaultdict(lambda: defaultdict(list))
    for suite in suites:
        for name, case in suite.cases.items():
            group = name.split("-")[0] if suite.kind in ("cliffs", "pictures") else name
            groups["tilewise"][f"{suite.kind} {group}"].append((case, None))
            for peer in suite.peers(name):
                groups[peer.library][f"{suite.kind} {name}"].append((case, peer))
    return {library: deque(of.values()) for library, of in groups.items()}


def _figures(row: Row, ceilings: Ceilings) -> dict[str, float]:
    if "seconds" not in row:
        return {}
    figures = {"share": row["floor_seconds"] / row["seconds"]}
    if ceilings.empty_kernel_seconds:
        figures["launches"] = row["seconds"] / ceilings.empty_kernel_seconds
    if peer := fastest_peer(row):
        figures["lead"] = peer[1] / row["seconds"]
    return figures
