"""Runs the built command in a fresh folder. TILEWISE_COMMAND names another copy of it."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


class Command:
    path = os.environ.get("TILEWISE_COMMAND", str(ROOT / "build/bin/tilewise"))

    def attempt(self, *words, **options):
        options.setdefault("stdout", subprocess.PIPE)
        words = [self.path, *map(str, words)]
        return subprocess.run(words, stderr=subprocess.PIPE, text=True, errors="replace", **options)

    def __call__(self, *words, **options):
        """What it prints."""
        done = self.attempt(*words, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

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


@pytest.fixture
def tilewise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
