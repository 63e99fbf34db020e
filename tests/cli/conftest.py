"""Runs the command in a fresh folder.

A call that needs no process of its own runs in this one, which saves importing the formats'
libraries a thousand times. With TILEWISE_COMMAND, which names an installed copy, none does.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest

import tilewise as library
from tilewise._command import execute


class Command:
    def __init__(self, path):
        self.path = path

    def attempt(self, *words, **options):
        words = list(map(str, words))
        if options or "TILEWISE_COMMAND" in os.environ:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
            return subprocess.run([self.path, *words], text=True, errors="replace", **options)
        out, error, threads = io.StringIO(), io.StringIO(), library.info().threads
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(error),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            code = execute(words)
        library.set_num_threads(threads)
        return subprocess.CompletedProcess(words, code, out.getvalue(), error.getvalue())

    def __call__(self, *words, **options):
        """What it prints. On standard error it may only count the statuses."""
        done = self.attempt(*words, **options)
        assert done.returncode == 0, done.stderr
        assert re.fullmatch(r"(tilewise: vectors: [\w, ]+\n)?", done.stderr)
        return done.stdout

    def peak_memory(self, *words):
        """In bytes. A process inherits its parent's peak, so a small one starts it."""
        starter = "import os, sys; print(*os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[1:])"
        line = [sys.executable, "-Sc", starter, self.path, *words, "--threads", "2"]
        ending = subprocess.check_output(line, text=True)
        assert ending.startswith("0 ")
        return int(re.search(r"maxrss=(\d+)", ending)[1]) << 10

    def array(self, *words):
        self(*words, "-o", "result.npy")
        return np.load("result.npy")

    def read(self, argument):
        """An array as the command reads it."""
        return self.array("convolve", argument, "1", "--dtype", "float64")

    def refusal(self, *words, **options):
        """Its one line of error. No file may have appeared, gone or changed."""
        before = folder_state()
        done = self.attempt(*words, **options)
        assert done.returncode == 1, done.stderr
        assert not done.stdout
        assert done.stderr.startswith("tilewise: ")
        assert done.stderr.count("\n") == 1
        assert folder_state() == before
        return done.stderr

    def unreadable(self, argument):
        return self.refusal("convolve", argument, "1", "-o", "result.npy")


def folder_state():
    states = {entry.name: entry.stat(follow_symlinks=False) for entry in os.scandir()}
    return {name: (s.st_ino, s.st_size, s.st_mtime_ns) for name, s in states.items()}


@pytest.fixture(scope="session")
def script(tmp_path_factory):
    """As pip writes it."""
    path = tmp_path_factory.mktemp("bin") / "tilewise"
    path.write_text(f"#!{sys.executable}\nimport tilewise.__main__\n")
    path.chmod(0o755)
    return os.environ.get("TILEWISE_COMMAND", str(path))


@pytest.fixture
def tilewise(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle buffers count against RLIMIT_DATA.
    return Command(script)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
