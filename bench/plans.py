"""The ways that the library weighs for a call, which TILEWISE_PLAN shows and forces.

These are tasks for a worker that started with the variable set, since only then is it read anew.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.case import Case
from bench.machine import Machine
from bench.measure import latest_job, measure_tilewise

VARIABLE = "TILEWISE_PLAN"
CHOICE = re.compile(r"^tilewise: [^:]+: (\S+) of (.*) us$", re.M)
STANDARD_ERROR = 2


@contextmanager
def _plan(value: str) -> Iterator[None]:
    os.environ[VARIABLE] = value
    try:
        yield
    finally:
        os.environ[VARIABLE] = ""


def list_ways(machine: Machine, case: Case) -> dict[str, Any]:
    """The ways that the call takes, and the estimated seconds of all that it weighs."""
    job, usual = latest_job(machine, case, True), os.dup(STANDARD_ERROR)
    with tempfile.TemporaryFile("w+") as shown, _plan("show"):
        os.dup2(shown.fileno(), STANDARD_ERROR)
        try:
            job.run()
        finally:
            os.dup2(usual, STANDARD_ERROR)
            os.close(usual)
        shown.seek(0)
        choices = CHOICE.findall(shown.read())
    entries = (entry.rsplit("=", 1) for _, listing in choices for entry in listing.split())
    return {
        "chosen": list(dict.fromkeys(name for name, _ in choices)),
        "estimates": {name: float(microseconds) / 1e6 for name, microseconds in entries},
    }


def measure_way(machine: Machine, case: Case, way: str) -> dict[str, Any]:
    with _plan(way):
        return measure_tilewise(machine, case, True)


def measure_direct(machine: Machine, case: Case) -> dict[str, Any]:
    """By the way that is thought quickest of those that are no transform."""
    estimates = list_ways(machine, case)["estimates"]
    direct = [name for name in estimates if not name.startswith("transform")]
    return measure_way(machine, case, min(direct, key=estimates.get, default=""))
