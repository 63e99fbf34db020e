"""What is particular to Windows. run.sh installs the wheel, the stand-in driver and two NVRTCs."""

import _thread
import os
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from devices import resident_bytes, run_python

NVIDIA = Path(os.environ["TILEWISE_TEST_NVIDIA"])
# For each version of the driver: where pip puts its NVRTC, where the toolkit does, and its name.
NVRTCS = {
    "12040": ("nvidia/cuda_nvrtc/bin", "bin", "nvrtc64_120_0.dll"),
    "13000": ("nvidia/cu13/bin/x86_64", "bin/x64", "nvrtc64_130_0.dll"),
}


def on_stand_in(code, driver, **variables):
    prelude = f"""
        import ctypes, os, numpy as np, tilewise as tw
        os.add_dll_directory({str(NVIDIA)!r})
    """
    return run_python(prelude + code, STAND_IN_VERSION=driver, **variables)


def launches_of(call, driver, **variables):
    code = f"""
        images = np.ones((3, 40, 40), "f4")
        {call}
        print(ctypes.CDLL("nvcuda.dll").launch_count())
    """
    return int(on_stand_in(code, driver, **variables))


def with_packages():
    return {"PYTHONPATH": f"{os.environ['PYTHONPATH']};{NVIDIA}"}


def test_a_driver_in_the_current_folder_is_not_opened(monkeypatch):
    monkeypatch.chdir(NVIDIA)
    message = run_python("import tilewise; print(tilewise.info().why_no_gpu)")
    assert re.match(r"no NVIDIA driver was found \(nvcuda.dll", message)


@pytest.mark.parametrize("driver", NVRTCS)
def test_a_missing_nvrtc_is_named(driver):
    message = on_stand_in("\n        print(tw.info().why_no_gpu)", driver, CUDA_PATH="")
    assert re.search(rf"{NVRTCS[driver][2]}.*tilewise.cuda{driver[:2]}.*CUDA_PATH", message)


@pytest.mark.parametrize("driver", NVRTCS)
def test_the_nvrtc_of_pip_compiles_kernels(driver):
    call = "tw.convolve(images, images[0, :3, :3], device='cuda')"
    assert launches_of(call, driver, **with_packages()) == 1


@pytest.mark.parametrize("driver", NVRTCS)
def test_the_nvrtc_of_a_toolkit_compiles_kernels(driver, tmp_path):
    packaged, installed, _ = NVRTCS[driver]
    toolkit = tmp_path / "José's 工具"
    shutil.copytree(NVIDIA / packaged, toolkit / installed, copy_function=os.link)
    assert launches_of("tw.box_sum(images, 3, device='cuda')", driver, CUDA_PATH=str(toolkit)) == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_long_call(threads):
    tw.set_num_threads(threads)
    endless = np.broadcast_to(np.float32(1), (2_000_000, 2_000_000))
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        tw.dot(endless, endless)
    assert (tw.box_sum(np.ones((600, 600), "f4"), 3) == 9).all()


def test_the_start_of_a_huge_result_is_kept_for_the_next():
    side, before = 6000, resident_bytes()
    tw.affine_grid(np.ones((2, 3), "f4"), side)
    assert resident_bytes() - before < 144 << 20
    grid = tw.affine_grid(np.eye(2, 3, dtype="f4"), side)
    assert (grid[..., 0] == np.arange(side)).all()
    assert (np.arange(side) == grid[..., 1].T).all()
