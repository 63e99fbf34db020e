"""The library inside a process: its import, its threads, its memory and its exit."""

import gc
import inspect
import re
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import formulas
import tilewise as tw
from devices import resident_bytes, run_python
from samples import OPERATIONS, every, random, random_points, turn


def test_importing_loads_no_framework_and_no_cuda():
    code = """
        import sys, tilewise as tw
        tw.box_sum([[1.0]], 1)
        print([name for name in ("torch", "cupy", "jax", "dask", "scipy") if name in sys.modules])
        print([line for line in open("/proc/self/maps") if "libcuda" in line or "nvrtc" in line])
    """
    assert run_python(code).split() == ["[]", "[]"]


@every(operation=OPERATIONS, emulated=False)
def test_signatures(operation):
    extension = "boundary='constant', fill=0"
    warp = f"images, matrices, shape=None, inverse=False, interpolation='linear', {extension}"
    expected = {
        tw.convolve: f"images, masks, mode='full', {extension}",
        tw.correlate: f"images, masks, mode='full', {extension}",
        tw.weighted_sum: "stack, weights",
        tw.dot: "a, b",
        tw.match: "regions, templates, metric='zncc'",
        tw.box_sum: f"images, size, mode='valid', {extension}",
        tw.box_mean: f"images, size, mode='valid', {extension}",
        tw.gaussian: "images, sigma, order=0, boundary='reflect', fill=0",
        tw.affine_grid: "matrices, shape",
        tw.remap: f"images, points, interpolation='linear', {extension}",
        tw.warp_affine: warp,
        tw.warp_perspective: warp,
        tw.resize: "images, shape, interpolation='linear', antialias=True",
    }[operation]
    if operation not in (tw.dot, tw.affine_grid):
        expected += ", channel_axis=Ellipsis"
    parameters = inspect.signature(operation).parameters.values()
    found = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)
    assert found == f"{expected}, dtype=None, out=None, device=None"


def test_info(restore_threads):
    tw.set_num_threads(3)
    about = tw.info()
    assert (about.version, about.threads) == (tw.__version__, 3)
    assert bool(about.gpus) != bool(about.why_no_gpu)


def test_the_environment_chooses_the_simd_target():
    target = tw.info().simd_targets[-1]
    code = "import tilewise; print(tilewise.info().simd_target)"
    assert run_python(code, TILEWISE_SIMD=target) == target


@pytest.mark.kernels
@pytest.mark.large
def test_results_do_not_depend_on_the_thread_count(rng, restore_threads):
    image, batch = random(rng, (700, 900)), random(rng, (3000, 16, 16))
    calls = [
        (tw.convolve, image, image[:7, :7]),
        (tw.convolve, batch[:, None], batch[:4, :5, :5]),
        (tw.weighted_sum, image.reshape(-1, 3, 3), image.ravel()[:70_000]),
        (tw.weighted_sum, batch, image.ravel()[:3000]),
        (tw.dot, image, image),
        (tw.match, image[:300], image[:9, :9]),
        (tw.match, batch, batch[:, :8, :8], "zssd"),
        (tw.box_sum, image, 17),
        (tw.box_mean, batch, 5),
        (tw.affine_grid, turn(0.5, (9, 9)).astype("f4"), image.shape),
        (tw.remap, image, random_points(rng, image.shape, image.shape)),
        (tw.warp_affine, image, turn(0.5, (450, 350))),
    ]
    for operation, *given in calls:
        results = set()
        for threads in (1, 2, 3, 16):
            tw.set_num_threads(threads)
            results.add(operation(*given).tobytes())
        assert len(results) == 1, operation.__name__


def test_eight_threads_call_at_once(device, rng):
    """On a GPU they also race to compile, since no other test uses these sizes."""
    images = random(rng, (16, 9, 15, 7))
    masks = [random(rng, (2, 3 + index % 2)) for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda x, k: device.run(tw.convolve, x, k), images, masks)
    for result, x, k in zip(results, images, masks, strict=True):
        formulas.assert_right(result, tw.convolve, x, k)


def test_other_threads_run_during_a_call():
    image, started, seen = np.ones((600, 600), "f4"), threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: started.wait() and seen.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that gives up the GIL lets the other run.
    try:
        started.set()
        for _ in range(1000):
            if not seen.is_set():
                tw.convolve(image, image[:9, :9])
        assert seen.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_result_outlives_its_inputs_and_its_views_outlive_it():
    view = tw.box_sum(np.ones((300, 300), "f4"), 2)[5:]
    gc.collect()
    tw.box_sum(np.zeros((300, 300), "f4"), 2)
    assert view.flags.writeable
    assert (view == 4).all()


@every(dtype=[">f4", "longdouble"], emulated=False)
def test_a_broadcast_is_never_expanded(dtype):
    images = np.broadcast_to(np.ones((30, 30), dtype), (20_000, 30, 30))
    tracemalloc.start()
    sums = tw.dot(images, images)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (sums == 900).all()
    assert peak < 1e6


def test_overlapping_windows_are_never_expanded(rng):
    frame = random(rng, (200, 230), "int16")
    native, swapped = (tw.windows(frame.astype(t)[::-1], 32, 1) for t in ("=i2", ">i2"))
    tracemalloc.start()
    sums = tw.dot(swapped, native)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(sums, tw.dot(native, native))
    assert peak < 1e6


@pytest.mark.large
def test_many_calls_leak_nothing(device):
    images, mask = device.put(np.ones((2, 8, 8), "f4")), np.ones((3, 3))

    def call(times):
        for _ in range(times):
            tw.convolve(images, mask, **device.keywords)
        for _ in range(times // 10):
            with pytest.raises(TypeError):
                tw.convolve(images, [[1j]], **device.keywords)
        gc.collect()

    call(5_000)
    before = resident_bytes(), sys.getrefcount(images), sys.getrefcount(mask)
    call(10_000 if device.keywords else 100_000)
    assert resident_bytes() - before[0] < 1e6
    assert (sys.getrefcount(images), sys.getrefcount(mask)) == before[1:]


def test_a_thread_that_cannot_start_is_an_error():
    code = """
        import os, resource, numpy as np, tilewise as tw
        image, out = np.ones((600, 600), "f4"), np.empty((598, 598), "f4")
        tw.set_num_threads(2)
        if os.getuid() == 0:
            os.setuid(65534)  # The limit does not bind root.
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
        try:
            tw.box_sum(image, 3, out=out)
        except RuntimeError as error:
            print(error)
        tw.set_num_threads(1)
        assert (tw.box_sum(image, 3, out=out) == 9).all()
    """
    assert re.match("box_sum: .*no more threads.*set_num_threads", run_python(code))


def test_a_clean_exit_while_threads_compute():
    code = """
        import threading, time, numpy as np, tilewise as tw
        def compute(side):
            image = np.ones((side, side), "f4")
            while True:
                tw.box_sum(image, 3)
        for side in (8, 8, 1000):
            threading.Thread(target=compute, args=[side], daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    assert run_python(code) == "done"
