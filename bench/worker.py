"""Runs measurements in a child process, so that a crash, a hang or a GPU fault costs one row."""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from bench.machine import Machine

Task = Callable[..., dict[str, Any]]


def open_machine(device: str) -> Machine:
    if device == "cpu":
        from bench.cpu import Cpu

        return Cpu()
    from bench.gpu import Gpu

    return Gpu()


class Worker:
    """A process that holds a Machine. It starts with the first task, and again after a fault."""

    def __init__(self, device: str, environment: dict[str, str] | None = None) -> None:
        self.device, self._environment = device, environment or {}
        self._child: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, task: Task, *arguments: object, timeout: float = 60) -> dict[str, Any]:
        """Gives `task(machine, *arguments)`, or {"error": why it failed}."""
        process, pipe = self._child = self._child or self._start()
        try:
            pipe.send((task, arguments))
            if pipe.poll(timeout):
                result, is_usable = pipe.recv()
            else:
                result, is_usable = {"error": f"no answer in {timeout:.0f} s"}, False
        except (EOFError, ConnectionError):
            process.join()
            result, is_usable = {"error": f"the process ended with {process.exitcode}"}, False
        if not is_usable:
            self.stop()
        return dict(result)

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def stop(self) -> None:
        if self._child:
            process, _ = self._child
            process.kill()
            process.join()
        self._child = None

    def _start(self) -> tuple[multiprocessing.process.BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(self.device, self._environment, theirs))
        process.start()
        theirs.close()
        return process, ours


def _serve(device: str, environment: dict[str, str], pipe: Connection) -> None:
    os.environ.update(environment)
    machine = None
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            task, arguments = pipe.recv()
            try:
                machine = machine or open_machine(device)
                pipe.send((task(machine, *arguments), True))
            except Exception as error:
                message = " ".join(f"{type(error).__name__}: {error}".split())[:400]
                pipe.send(({"error": message}, machine is not None and _is_usable(machine)))


def _is_usable(machine: Machine) -> bool:
    """After a kernel's fault, every CUDA call of the process fails."""
    try:
        machine.synchronize()
    except RuntimeError:
        return False
    return True
