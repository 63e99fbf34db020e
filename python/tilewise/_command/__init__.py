"""The command.

`arguments` reads the command line, `inputs` opens its arrays and `operands` arranges them. `job`
turns those into calls of the library, and `stream` makes the calls a chunk at a time, for
`outputs`. The rules of shapes and types are the library's alone.
"""

import contextlib
import logging
import os
import re
import signal
import sys
import warnings
from argparse import Namespace
from typing import NoReturn

import tilewise
from tilewise._command.arguments import parse
from tilewise._command.drafts import Drafts
from tilewise._command.failure import Failure
from tilewise._command.inputs import open_source
from tilewise._command.job import Job, make_job
from tilewise._command.outputs import open_outputs, show
from tilewise._command.stream import chunks_of
from tilewise._command.tally import Tally

_EXIT_UNALIGNED = 2  # Unlike after an error, every output has been written.
_ENDING = ("SIGBREAK", "SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGXCPU")
_SIGPIPE = getattr(signal, "SIGPIPE", signal.SIGTERM)  # Windows has none.


class _Signalled(BaseException):
    """Unwinds the stack, which removes unfinished outputs."""


def main() -> NoReturn:
    """Run this process's command line, and end the process."""

    def unwind(number: int, _: object) -> None:
        raise _Signalled(number)

    for each in signal.Signals:
        if each.name in _ENDING and signal.getsignal(each) != signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(each, unwind)
    # The formats' libraries remark on all that they tolerate.
    logging.disable()
    warnings.simplefilter("ignore")
    try:
        os._exit(execute(sys.argv[1:]))  # After a failed write, HDF5's exit handler may crash.
    except (_Signalled, BrokenPipeError) as cause:
        number = cause.args[0] if isinstance(cause, _Signalled) else _SIGPIPE
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise


def execute(words: list[str]) -> int:
    """Run a command line, and give its exit code."""
    try:
        given = parse(words)
        if isinstance(given, str):
            show(given)
        elif given.operation == "info":
            show(_about(given.array))
        else:
            return _operate(given)
    except (Failure, ValueError, TypeError, RuntimeError, MemoryError) as error:
        _remark(str(error) or "out of memory")
        return 1
    return 0


def _operate(given: Namespace) -> int:
    if given.threads is not None:
        tilewise.set_num_threads(given.threads)
    with Drafts() as drafts:
        message, code = _write(make_job(given), drafts)
        drafts.publish()
    if message:
        _remark(message)
    return code


def _write(job: Job, drafts: Drafts) -> tuple[str, int]:
    """Nothing that outlives it holds an input open."""
    tally = Tally(job)
    with contextlib.ExitStack() as files:
        writers = [*open_outputs(job, drafts, files), tally.note]
        chunks = chunks_of(job, shows_progress=bool(drafts.places) or not sys.stdout.isatty())
        for key, arrays in files.enter_context(contextlib.closing(chunks)):
            for write in writers:
                write(key, arrays)
    return tally.message(), _EXIT_UNALIGNED if tally.unaligned else 0


def _about(array: str | None) -> str:
    if array is not None:
        source = open_source(array)
        return f"{source.shape} {source.dtype.name}\n"
    here = tilewise.info()
    gpus = [
        f"cuda:{gpu.index}: {gpu.name}, compute capability {gpu.compute_capability / 10}, "
        f"{gpu.memory_bytes >> 20} MiB\n"
        for gpu in here.gpus
    ]
    return (
        f"version: {here.version}\nSIMD target: {here.simd_target}\nthreads: {here.threads}\n"
        + ("".join(gpus) or f"GPU: none ({here.why_no_gpu})\n")
    )


def _remark(message: str) -> None:
    """Messages quote files and their names, which may hold line breaks and escape codes."""
    print("tilewise:", re.sub(r"[\0-\x1f\x7f-\x9f]", " ", message), file=sys.stderr, flush=True)
