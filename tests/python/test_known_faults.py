"""Faults that users of other libraries have reported. Each test names the public report."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from devices import run_python
from samples import OPERATIONS, arguments, every, turn

IDENTITY = np.eye(2, 3)


def f4(values):
    return np.array(values, np.float32)


def test_same_with_an_even_mask(device):  # scipy#9941
    assert_array_equal(device.run(tw.convolve, f4([[1, 2, 3]]), [[1, 10]], "same"), [[1, 12, 23]])


def test_integer_images_do_not_wrap(device):  # scipy#10527
    result = device.run(tw.convolve, np.array([[200, 101, 250]], "u1"), [[0.5, 1, 0.5]], "same")
    assert_array_equal(result, [[250.5, 326, 300.5]])


def test_no_reduced_precision(device):  # pytorch#107514
    mask = f4([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
    assert_array_equal(
        device.run(tw.convolve, np.full((64, 16, 16), 2049, "f4"), mask, "same"), 2049
    )


def test_long_float32_sums_do_not_drift(device):  # numpy#8869
    total = device.run(tw.weighted_sum, np.full((40_000, 2, 2), 4095, "f4"), np.ones(40_000, "f4"))
    assert_allclose(total, 163_800_000, rtol=264 * 2**-24)


def test_few_outputs_over_a_long_stack(device):  # cupy#4896
    total = device.run(tw.weighted_sum, np.ones((40_000, 2, 2)), np.arange(1.0, 40_001))
    assert_array_equal(total, 800_020_000)


def test_a_flat_template_matches_nothing(device):  # opencv#5688
    scores = device.run(tw.match, f4([[1, 2, 4], [3, 5, 9]]), np.full((2, 2), 7, "f4"))
    assert_array_equal(scores, [[np.nan, np.nan]])


def test_a_large_mean_does_not_cancel(device):  # scikit-image#1712, opencv#9099
    region, template = f4([[0, 1, 0], [2, 4, 1]]) + 10_000, f4([[0, 1], [2, 4]]) + 10_000
    assert_allclose(device.run(tw.match, region, template), [[1, 0.169031]], rtol=0, atol=1e-4)
    assert_array_equal(device.run(tw.match, region, template, "ssd"), [[0, 15]])


def test_one_nan_does_not_spoil_the_line(device):  # scipy#7818
    sums = device.run(tw.box_sum, f4([[1, np.nan, 1, 1, 1, 1, 1]]), (1, 3), "same")
    assert_array_equal(sums, [[np.nan, np.nan, np.nan, 3, 3, 3, 2]])


def test_sliding_sums_leave_no_residue(device):  # opencv#7124
    sums = device.run(tw.box_sum, np.array([[1e17, 1, 1, 1, 0, 0, 0, 0]]).T, (3, 1), "same")
    assert_array_equal(sums.T, [[1e17, 1e17, 3, 2, 1, 0, 0, 0]])


@pytest.mark.emulated
def test_a_window_larger_than_the_image(device):  # kornia#2246
    assert_array_equal(device.run(tw.box_sum, np.ones((64, 64), "f4"), 201, "same"), 4096)


def test_positions_do_not_snap(device):  # opencv#25937
    image, shift = np.array([[0.0, 100, 200, 300]]), np.array([[1, 0, 0.01], [0, 1, 0]])
    assert_allclose(device.run(tw.warp_affine, image, shift, inverse=True), [[1, 101, 201, 297]])
    points = device.run(tw.affine_grid, shift, (1, 4))
    assert_allclose(device.run(tw.remap, image, points), [[1, 101, 201, 297]])


@every(interpolation=["nearest", "linear", "cubic"], emulated=False)
def test_the_identity_warp_is_exact(device, interpolation):  # pytorch#81868
    image = np.tile(f4([0, 1000]), (37, 150))
    warped = device.run(tw.warp_affine, image, IDENTITY, interpolation=interpolation)
    assert warped.tobytes() == image.tobytes()


def test_round_off_drops_no_edge_pixels(device):  # scipy#12300
    turned = device.run(tw.warp_affine, np.arange(1.0, 26).reshape(5, 5), turn(np.pi, (2, 2)))
    assert_allclose(turned[-1], [5, 4, 3, 2, 1], rtol=0, atol=1e-12)


@every(shift=[1e12, -1e12, 1e30, 1e300], emulated=False)
def test_huge_coordinates_read_the_fill(device, shift):  # opencv_contrib#2361
    for matrix in ([[1, 0, shift], [0, 1, 0]], [[1, 0, 0], [0, 1, shift]]):
        assert_array_equal(device.run(tw.warp_affine, np.ones((2, 2), "f4"), matrix, fill=7), 7)


@pytest.mark.large
def test_a_batch_past_65535(device):  # pytorch#88380
    images = np.arange(70_000, dtype="f4").repeat(16).reshape(-1, 4, 4)
    assert_array_equal(device.run(tw.warp_affine, images, IDENTITY), images)


def test_a_forked_child_does_not_hang():  # opencv#5150
    code = """
        import os, signal, threading, numpy as np, tilewise as tw
        tw.set_num_threads(8)
        images = np.random.default_rng(0).random((500, 32, 32), "f4")
        call = lambda: tw.convolve(images, images[0, :5, :5])
        first, stop = call(), threading.Event()
        def keep_busy():
            while not stop.is_set():
                call()
        thread = threading.Thread(target=keep_busy)
        thread.start()
        statuses = set()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if np.array_equal(call(), first) else 1)
            statuses.add(os.waitpid(child, 0)[1])
        stop.set()
        print(statuses)
    """
    assert run_python(code) == "{0}"


@pytest.mark.large
def test_offsets_beyond_32_bits(device):  # scipy#12238
    images = device.zeros((2**23 + 1, 16, 16), "uint8")
    images[-1, -1, -1] = 5
    sums = device.get(tw.dot(images, device.put(np.ones((16, 16), "u1")), **device.keywords))
    assert sums[-1] == 5
    assert not sums[:-1].any()


def test_negative_strides(device):  # cupy#5665
    result = device.run(tw.convolve, f4([[1, 2, 3]])[:, ::-1], f4([[1, 10]]))
    assert_array_equal(result, [[3, 32, 21, 10]])


def test_big_endian_data(device):  # cupy#4288
    assert_array_equal(device.run(tw.box_sum, np.array([[1, 2], [3, 4]], ">f4"), 2), [[10]])


@every(operation=OPERATIONS, emulated=False)
def test_read_only_memory_maps(device, rng, tmp_path, operation):  # reproject#449
    first, second = arguments(operation, rng)
    np.save(tmp_path / "first.npy", first)
    device.check(operation, np.load(tmp_path / "first.npy", mmap_mode="r"), second)
