"""Runs one suite on every device. README.md beside this file describes the options and markers."""

import contextlib
import ctypes
import os
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import devices
import tilewise as tw

# JAX would take most of the GPU's memory in the first of several test processes.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_configure(config):
    # The library then reads it at each call. Windows has no empty variables.
    os.environ.setdefault("TILEWISE_PLAN", ",")
    if config.getoption("emulator"):
        build = Path(tw.__file__).absolute().parents[2]  # Of build/python/tilewise/__init__.py.
        use_emulator(build / "emulator")


def use_emulator(folder):
    # Whoever asks for these libraries by name now gets the ones already loaded.
    ctypes.CDLL(folder / "libcuda.so.1")
    ctypes.CDLL(folder / "libnvrtc.so.13")
    sys.path.insert(0, str(Path(__file__).parent / "emulated"))
    os.environ["TILEWISE_TEST_EMULATOR"] = str(folder)  # For tests that start another process.


def device_names(config):
    names = config.getoption("device")
    if not names and config.getoption("emulator"):
        names = ["gpu"]
    names = names or (["cpu", "gpu"] if tw.info().gpus else ["cpu"])
    return [devices.gpu_framework() if name == "gpu" else name for name in names]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", device_names(metafunc.config), indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "device" in getattr(item, "fixturenames", ()):
            item.add_marker("kernels")
        small = "kernels" in item.keywords and not item.get_closest_marker("large")
        if config.getoption("emulator") and not (small or item.get_closest_marker("emulated")):
            item.add_marker(pytest.mark.skip(reason="not for the emulator"))
    if not config.getoption("exhaustive"):
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


def pytest_report_header(config):
    about = tw.info()
    gpus = ", ".join(gpu.name for gpu in about.gpus) or "no GPU"
    return f"tilewise: {Path(tw.__file__).parent}, {about.simd_target}, {gpus}"


@pytest.fixture
def device(request):
    """Where the test's arrays live: see devices.py."""
    if request.param != "cpu":
        assert tw.info().gpus, tw.info().why_no_gpu
    return devices.BY_NAME[request.param]()


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """Where the test's arrays of PyTorch or JAX live."""
    if request.param == "cuda":
        devices.need_gpu()
    return request.param


@pytest.fixture
def jax_device(place):
    jax = pytest.importorskip("jax")
    try:
        return jax.devices(place)[0]
    except RuntimeError:
        pytest.skip("JAX is installed without CUDA")


@pytest.fixture
def rng(request):
    """Random numbers that differ from test to test, but not from run to run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def restore_threads():
    threads = tw.info().threads
    yield
    tw.set_num_threads(threads)


@pytest.fixture
def forced(monkeypatch, capfd):
    """`with forced("folded"):` forces a plan, and fails unless a call inside has taken it."""

    @contextlib.contextmanager
    def force(name):
        shown = []
        with monkeypatch.context() as patch:
            patch.setenv("TILEWISE_PLAN", f"show,{name}")
            capfd.readouterr()
            yield shown
        shown += re.findall(r"^tilewise: [^:]+: (\S+) of", capfd.readouterr().err, re.M)
        assert any(way.startswith(name) for way in shown), f"{name} did not run, but {shown}"

    return force
