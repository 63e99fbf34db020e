"""What only a GPU has: streams, graphs, the framework's allocator, and more than one place."""

import ctypes
import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import devices
import formulas
import tilewise as tw
from devices import is_emulated, need_gpu, resident_bytes, run_python
from samples import OPERATIONS, WITH_HOST_OPERANDS, arguments, every, random
from tilewise._frameworks import synchronize

ONES = np.ones((64, 64), "f4")


@pytest.fixture(autouse=True)
def _need_gpu():
    need_gpu()


@pytest.fixture(params=["cupy", "torch"])
def gpu(request):
    """Each framework that is installed, whichever the rest of the suite uses."""
    if is_emulated() and request.param == "torch":
        pytest.skip("not for the emulator")
    return devices.BY_NAME[request.param]()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def warm(gpu, *arrays):
    """A compile or a fresh allocation would hide a missing order behind its own delay."""
    gpu.delay()
    return [gpu.get(tw.box_sum(array, 3)) for array in arrays]


@pytest.mark.emulated
def test_work_follows_earlier_work_on_a_side_stream(gpu):  # pytorch#101318
    with gpu.side_stream():
        images, ones = gpu.put(0 * ONES), gpu.put(ONES)
        warm(gpu, images)
        gpu.delay()
        gpu.copy(images, ones)
        assert_array_equal(gpu.get(tw.box_sum(images, 3)), 9)


@pytest.mark.emulated
def test_later_work_on_a_side_stream_follows(gpu):
    with gpu.side_stream():
        images, sums, copied = gpu.put(ONES), gpu.put(0 * ONES[2:, 2:]), gpu.put(0 * ONES[2:, 2:])
        warm(gpu, images)
        with gpu.default_stream():
            gpu.delay()  # Work that strayed there would come too late.
        tw.box_sum(images, 3, out=sums)
        gpu.copy(copied, sums)
        assert_array_equal(gpu.get(copied), 9)


@pytest.mark.emulated
def test_the_host_can_wait_for_a_stream(cupy):
    """As it must for JAX, and between two frameworks."""
    gpu = devices.CuPy()
    images, ones = gpu.put(0 * ONES), gpu.put(ONES)
    gpu.get(ones)
    with gpu.side_stream() as stream:
        gpu.delay()
        gpu.copy(images, ones)
    synchronize(0, stream.ptr)
    assert_array_equal(gpu.get(images), 1)


def test_arrays_of_two_frameworks_on_their_own_streams(torch, cupy):
    first, second = devices.Torch(), devices.CuPy()
    with first.side_stream(), second.side_stream():
        images, ones = first.put(ONES), second.put(ONES[:3, :3].copy())
        masks, zeros = second.put(np.zeros((3, 3), "f4")), second.put(np.zeros((3, 3), "f4"))
        second.delay()
        first.get(tw.convolve(images, masks, "valid"))
        second.delay()
        second.copy(masks, ones)
        assert_array_equal(first.get(tw.convolve(images, masks, "valid")), 9)
        first.delay()
        result = tw.convolve(images, masks, "valid")
        second.copy(masks, zeros)
        assert_array_equal(first.get(result), 9)


def on_gpu(gpu, operation, given):
    first, second = given
    stays = operation in WITH_HOST_OPERANDS or not isinstance(second, np.ndarray)
    return gpu.put(first), second if stays else gpu.put(second)


def captured(gpu, call):
    """The result of `call` while a graph is captured, and a function that replays the graph."""
    if isinstance(gpu, devices.Torch):
        graph = gpu.xp.cuda.CUDAGraph()
        with gpu.xp.cuda.graph(graph):
            result = call()
        return result, graph.replay
    with gpu.side_stream() as stream:
        call()  # Leaves this stream's pool with the memory that the capture needs.
        stream.synchronize()
        stream.begin_capture()
        result = call()
        graph = stream.end_capture()
    return result, lambda: (graph.launch(), stream)


@every(operation=OPERATIONS, emulated=False)
def test_a_graph_replays_with_new_values(gpu, rng, operation):
    first, second = arguments(operation, rng)
    given = on_gpu(gpu, operation, (np.zeros_like(first), second))
    gpu.get(operation(*given))
    result, replay = captured(gpu, lambda: operation(*given))
    gpu.copy(given[0], gpu.put(first))
    replay()
    formulas.assert_right(gpu.get(result), operation, first, second)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (lambda a, b: tw.locate(a, b[20:-20, 20:-20]).shift, (3, 0)),
        (lambda a, b: tw.track(a, b).points(1), [[(3, 0)]]),
        (lambda a, b: tw.align(a, b, "affine"), [(1, 0, -3), (0, 1, 0)]),
    ],
    ids=["locate", "track", "align"],
)
def test_a_graph_measures_motion(gpu, rng, measure, expected):
    reference = random(rng, (100, 100))
    given = gpu.put(np.zeros_like(reference)), gpu.put(reference)
    gpu.get(measure(*given))
    result, replay = captured(gpu, lambda: measure(*given))
    gpu.copy(given[0], gpu.put(np.roll(reference, 3, 1)))
    replay()
    np.testing.assert_allclose(gpu.get(result), expected, 0, 0.01)


def test_a_graph_with_a_host_mask_whose_factors_fit_in_the_parameters(gpu, rng):
    images, mask = random(rng, (9, 12)), random(rng, (250, 1)) * random(rng, (1, 262))
    given = gpu.put(np.zeros_like(images))
    gpu.get(tw.convolve(given, mask, "same", "wrap"))
    result, replay = captured(gpu, lambda: tw.convolve(given, mask, "same", "wrap"))
    gpu.copy(given, gpu.put(images))
    replay()
    formulas.assert_right(gpu.get(result), tw.convolve, images, mask, "same", "wrap")


def test_a_graph_with_scratch(gpu, rng):
    stack, weights = random(rng, (40_000, 2, 2)), random(rng, 40_000)
    given = gpu.put(np.zeros_like(stack)), gpu.put(weights)
    gpu.get(tw.weighted_sum(*given))
    result, replay = captured(gpu, lambda: tw.weighted_sum(*given))
    gpu.copy(given[0], gpu.put(stack))
    replay()
    formulas.assert_right(gpu.get(result), tw.weighted_sum, stack, weights)


@every(operation=OPERATIONS, emulated=False)
def test_a_warm_call_does_not_wait_for_the_gpu(torch, rng, operation):
    gpu = devices.Torch()
    given = on_gpu(gpu, operation, arguments(operation, rng))
    with gpu.side_stream():
        gpu.delay()
        gpu.get(operation(*given))
        for _ in range(4):
            gpu.delay()
        operation(*given)
        assert not torch.cuda.current_stream().query()


def test_results_and_scratch_come_from_torch_and_inputs_are_not_copied(torch):
    def bytes_allocated_by(call):
        before = torch.cuda.memory_stats()["allocated_bytes.all.allocated"]
        call()
        return torch.cuda.memory_stats()["allocated_bytes.all.allocated"] - before

    images = torch.ones(64, 64, 64, dtype=torch.int16, device="cuda")
    out = torch.empty(64, 64, 128, device="cuda")
    held = torch.cuda.memory_allocated()
    assert bytes_allocated_by(lambda: tw.box_mean(images, 3, "same")) == 4 * 64**3
    # A strided `out` is computed in scratch.
    assert bytes_allocated_by(lambda: tw.box_mean(images, 3, "same", out=out[..., ::2])) > 0
    assert torch.cuda.memory_allocated() <= held


def test_results_and_scratch_come_from_cupy_and_inputs_are_not_copied(cupy):
    sizes, pool = [], cupy.cuda.MemoryPool()
    images, out = cupy.ones((64, 64, 64), "int16"), cupy.empty((64, 64, 128), "float32")
    with cupy.cuda.using_allocator(lambda size: sizes.append(size) or pool.malloc(size)):
        tw.box_mean(images, 3, "same")
        assert sizes == [4 * 64**3]
        tw.box_mean(images, 3, "same", out=out[..., ::2])
        assert len(sizes) > 1
    assert pool.used_bytes() == 0


def test_jax_with_scratch(rng):
    jax = pytest.importorskip("jax")
    stack, weights = random(rng, (40_000, 2, 2)), random(rng, 40_000)
    total = tw.weighted_sum(jax.numpy.asarray(stack), jax.numpy.asarray(weights))
    formulas.assert_right(np.asarray(total), tw.weighted_sum, stack, weights)


def test_jax_holds_the_scratch_of_one_piece_at_a_time(rng, monkeypatch):
    jax = pytest.importorskip("jax")
    cupy = pytest.importorskip("cupy")  # Beside its array, the call cannot be one of XLA.
    from tilewise._frameworks import _jax

    frame = tw.box_mean(random(rng, (516, 516)), 5)
    frames = jax.numpy.tile(frame, (400, 1, 1))
    held, empty = [], _jax.empty  # JAX lists some buffers twice, so addresses tell them apart.

    def watched_empty(*given):
        buffers = {array.unsafe_buffer_pointer(): array.nbytes for array in jax.live_arrays()}
        held.append(sum(buffers.values()))
        return empty(*given)

    monkeypatch.setattr(_jax, "empty", watched_empty)
    matrices = np.asarray(tw.align(frames, cupy.asarray(frame)))
    assert abs(matrices - np.eye(2, 3)).max() < 0.01
    assert max(held) - held[0] < 256 << 20  # All pieces would take several times that.


@pytest.mark.emulated
def test_arrays_in_different_places_are_named(gpu):
    there = gpu.put(ONES)
    for call, message in [
        (lambda: tw.match(there, ONES), "match: regions is on cuda:0 and templates is on cpu"),
        (lambda: tw.dot(ONES, there), "dot: a is on cpu and b is on cuda:0"),
        (lambda: tw.convolve(ONES, there), "convolve: images is on cpu and masks is on cuda:0"),
        (lambda: tw.box_sum(ONES, 1, out=there), "box_sum: out is on cuda:0 and images is on cpu"),
        (lambda: tw.box_sum(there, 1, device="cpu"), "box_sum: device is cpu, but images is on"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises((ValueError, RuntimeError), match="box_sum: .*99"):
        tw.box_sum(ONES, 3, device="cuda:99")
    assert_array_equal(gpu.get(tw.box_sum(there, 3, device="cuda")), 9)


def test_a_second_gpu(torch):
    if len(tw.info().gpus) < 2:
        pytest.skip("one GPU")
    images = torch.ones(5, 5, device="cuda:1")
    sums = tw.box_sum(images, 3)
    assert (sums.device, torch.cuda.current_device()) == (images.device, 0)
    assert (sums == 9).all()
    with pytest.raises(ValueError, match="a is on cuda:1 and b is on cuda:0"):
        tw.dot(images, images.to("cuda:0"))


@pytest.mark.emulated
@every(operation=OPERATIONS, emulated=False)
def test_host_arrays_go_through_the_gpu(rng, operation):
    devices.Staged().check(operation, *arguments(operation, rng))


@pytest.mark.emulated
def test_a_memory_map_many_times_the_cap_goes_through_the_gpu(rng, tmp_path, monkeypatch):
    np.save(tmp_path / "images.npy", random(rng, (60, 9, 9)))
    images = np.load(tmp_path / "images.npy", mmap_mode="r")
    monkeypatch.setenv("TILEWISE_STAGING_BYTES", str(images.nbytes // 4))
    devices.Staged().check(tw.box_sum, images, 3)


def test_host_tensors_come_back_to_the_host(torch):
    sums = tw.convolve(torch.ones(5, 5), torch.ones(3, 3, device="cuda"), "valid", device="cuda")
    assert sums.is_cpu
    assert (sums == 9).all()


def test_results_of_over_2_to_the_31_elements(torch):
    if torch.cuda.mem_get_info()[0] < 30e9:
        pytest.skip("needs 30 GB on the GPU")
    count = 2**23 + 1
    images = torch.zeros(count, 16, 16, dtype=torch.uint8, device="cuda")
    images[-1] = 5
    one = images[0, :1, :1] + 1
    for call in [
        lambda: tw.convolve(images, [[0, 0, 0], [0, 1, 0], [0, 0, 0]], "same"),
        lambda: tw.box_mean(images, 3, "same", "nearest"),
        lambda: tw.match(images, one, "product"),
        lambda: tw.weighted_sum(images[:, None], [1]),
        lambda: tw.warp_affine(images, np.eye(3)),
        lambda: tw.remap(images, tw.affine_grid(torch.eye(3, device="cuda"), 16)),
    ]:
        result = call()
        assert abs(result[-1] - 5).max() < 1e-5
        assert result[:-1].max() == result[:-1].min() == 0
        del result
    grid = tw.affine_grid(torch.eye(3, device="cuda"), 2**15 + 1)
    assert grid[-1, -2].tolist() == [2**15 - 1, 2**15]
    del grid
    torch.cuda.empty_cache()


def device_bytes():
    """What is in use on the GPU. On a real one, that includes other processes' memory."""
    driver = ctypes.CDLL("libcuda.so.1")
    if is_emulated():
        return driver.emulator_count(b"memory") + driver.emulator_count(b"pinned")
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return total.value - free.value


@pytest.mark.emulated
def test_many_calls_grow_neither_host_nor_gpu_memory(gpu, rng):
    if "PYTEST_XDIST_WORKER" in os.environ and not is_emulated():
        pytest.skip("the other workers' GPU memory would count; run this test without -n")
    images, out = gpu.put(ONES[:9, :9].copy()), gpu.put(ONES[:7, :14].copy())
    calls = [
        lambda: tw.box_sum(images, 3),
        lambda: tw.box_sum(images, 3, out=out[:, ::2]),  # Scratch from the framework.
        lambda: tw.box_sum(ONES[:9, :9], 3, device="cuda"),  # And from the library's pool.
    ]
    if not is_emulated():
        stack, frame = gpu.put(random(rng, (40_000, 2, 2))), gpu.put(random(rng, (64, 64)))
        weights = random(rng, 40_000)  # Too many for a kernel's parameters.
        calls += [lambda: tw.weighted_sum(stack, weights), lambda: tw.track(frame, frame)]

    def memory_after(count):
        for index in range(count):
            calls[index % len(calls)]()
        gc.collect()
        gpu.get(images)
        return np.array([resident_bytes(), device_bytes()])

    count, allowed = (30, [1e7, 0]) if is_emulated() else (100_000, [1e6, 0])
    # A leak grows in every round, but other processes may take GPU memory during one.
    before = memory_after(count // 10)
    for _ in range(3):
        after = memory_after(count)
        growth, before = after - before, after
        if (growth <= allowed).all():
            break
    print(f"{count} calls: {growth[0]} bytes more on the host, and {growth[1]} on the GPU")
    assert (growth <= allowed).all()


def test_nvidias_package_needs_no_toolkit():
    if not any(list(Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")) for folder in sys.path):
        pytest.skip("NVIDIA's NVRTC package is not installed")
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    others = [folder for folder in folders if not list(Path(folder).glob("libnvrtc*"))]
    code = """
        import tilewise as tw
        assert tw.box_sum([[1, 2], [3, 4]], 2, device="cuda") == 10
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc" in line})
    """
    loaded = run_python(code, LD_LIBRARY_PATH=":".join(others), CUDA_HOME="/nowhere").split()
    print(*loaded, sep="\n")
    assert {Path(library).parents[2].name for library in loaded} == {"nvidia"}


@pytest.mark.emulated
def test_the_gpu_is_refused_in_a_forked_child():
    code = """
        import os, tilewise as tw
        tw.box_sum([[1.0]], 1, device="cuda")
        if os.fork() == 0:
            try:
                tw.box_sum([[1.0]], 1, device="cuda")
            except RuntimeError as error:
                print(error, tw.box_sum([[1.0]], 1), flush=True)
            os._exit(0)
        os.wait()
    """
    output = run_python(code)
    assert "fork" in output
    assert output.endswith("[[1.]]")


def test_a_clean_exit_with_work_in_flight(cupy):
    code = """
        import cupy, tilewise as tw
        images = cupy.empty((2000, 128, 128), "float32")
        results = [tw.box_sum(images, 3).shape for _ in range(200)]
        print("done")
    """
    assert run_python(code) == "done"


@pytest.mark.emulated
def test_a_clean_exit_while_threads_send_host_arrays():
    code = """
        import threading, numpy as np, tilewise as tw
        images, started = np.ones((300, 16, 16), "f4"), threading.Barrier(3)
        def send():
            tw.box_sum(images, 3, device="cuda")
            started.wait()
            while True:
                tw.box_sum(images, 3, device="cuda")
        for _ in range(2):
            threading.Thread(target=send, daemon=True).start()
        started.wait()
        tw.box_sum(images, 3, device="cuda")
        print("done")
    """
    assert run_python(code, TILEWISE_STAGING_BYTES="100000") == "done"


@pytest.mark.emulated
def test_new_sizes_do_not_each_compile():  # cupy#8385
    if not is_emulated():
        pytest.skip("only the emulator counts compiles")
    code = """
        import ctypes, numpy as np, tilewise as tw
        for n in range(16, 66):
            tw.warp_affine(np.ones((8, 8), "f4"), np.eye(3), n, device="cuda")
        print(ctypes.CDLL("libcuda.so.1").emulator_count(b"modules"))
    """
    assert 1 <= int(run_python(code)) <= 3
