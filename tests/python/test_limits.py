"""The largest legal sizes, on views that repeat a few values and so need no memory."""

import numpy as np
import pytest

import tilewise as tw
from devices import run_python
from formulas import BOUNDARIES, INTERPOLATIONS, assert_right
from samples import IMAGE, arguments, every, random

LONGEST = 2**30 - 1


def times_in_window(side, window, boundary):
    """[output, pixel]: how often a pixel of an extended line falls in a window of mode `same`."""
    pixels = np.arange(side)
    first = pixels[:, None] - window // 2
    end = first + window
    if boundary == "constant":
        return ((first <= pixels) & (pixels < end)).astype(int)
    if boundary == "nearest":
        edges = np.array([-LONGEST, *pixels[1:], LONGEST])
        return np.diff(np.clip(edges, first, end))
    back = {"wrap": [], "reflect": pixels[::-1], "mirror": pixels[-2:0:-1]}[boundary]
    period = np.array([*pixels, *back])
    phases = np.arange(len(period))
    times = (end - 1 - phases) // len(period) - (first - 1 - phases) // len(period)
    return times @ (period[:, None] == pixels)


@every(boundary=BOUNDARIES, emulated=False)
def test_the_longest_windows(device, rng, boundary):
    image = random(rng, (5, 7), "uint8")
    for size in [(2**29, 3), (2, LONGEST), (LONGEST, 2**29)]:
        down, across = map(times_in_window, image.shape, size, [boundary] * 2)
        sums = down.astype(object) @ image.astype(object) @ across.T.astype(object)
        means = device.run(tw.box_mean, image, size, "same", boundary)
        np.testing.assert_allclose(means, sums.astype(float) / np.prod(size), rtol=264 * 2**-24)
        if sums.max() < 2**63:
            assert (device.run(tw.box_sum, image, size, "same", boundary) == sums).all()
        else:
            with pytest.raises(ValueError, match=r"overflow int64.*float64"):
                device.run(tw.box_sum, image, size, "same", boundary)


@every(interpolation=INTERPOLATIONS, boundary=BOUNDARIES, emulated=False)
def test_the_far_edge_of_the_longest_images(device, rng, interpolation, boundary):
    """It looks like that of a short image with the same lines."""
    short = np.broadcast_to(random(rng, (5, 1)), (5, 16))
    long = np.broadcast_to(short[:, :1], (5, LONGEST))
    options = (interpolation, boundary, 7)
    near = np.array([[0.75, 0, 11.125], [0, 0.75, -1.125]])
    far = near + np.outer([1, 0], [0, 0, LONGEST - 16])
    points = tw.affine_grid(near, (9, 12))

    warped = device.run(tw.warp_affine, long, far, (9, 12), True, *options)
    assert_right(warped, tw.remap, short, points, *options)
    remapped = device.run(tw.remap, long.T, tw.affine_grid(far[::-1], (9, 12)), *options)
    assert_right(remapped, tw.remap, short.T, points[..., ::-1], *options)


@pytest.mark.large
def test_rows_whose_offsets_overflow_an_int(device, rng):
    """The memory between the rows is never touched, and so costs the host nothing."""
    spread = device.zeros((IMAGE[0], 2**28 + 64), "uint8")[:, : IMAGE[1]]
    for operation in [tw.convolve, tw.dot, tw.match, tw.box_sum, tw.remap, tw.warp_affine]:
        image, second = arguments(operation, rng, (), dtype="uint8")
        spread[...] = device.put(image)
        assert_right(device.run(operation, spread, second), operation, image, second)


def test_eight_batch_axes_that_alternate(device, rng):
    def arrays(first, second):
        return random(rng, (2, 1) * 4 + first), random(rng, (1, 2) * 4 + second)

    device.check(tw.convolve, *arrays((4, 5), (2, 3)))
    device.check(tw.weighted_sum, *arrays((1, 2, 3), (5,)))
    device.check(tw.dot, *arrays((2, 3), (2, 3)))
    device.check(tw.match, *arrays((4, 5), (2, 3)))
    device.check(tw.remap, *arrays((4, 5), (2, 3, 2)))


def test_empty_results_take_no_time_whatever_their_other_sides():
    def ones(*shape):
        return np.broadcast_to(np.float32(1), shape)

    assert tw.convolve(ones(0, LONGEST, LONGEST), ones(3, 3), "same").shape == (0, LONGEST, LONGEST)
    assert tw.weighted_sum(ones(1, 0, 3), ones(2**50)).shape == (0, 3)
    assert tw.affine_grid(ones(2**50, 2, 3), 0).shape == (2**50, 0, 0, 2)
    assert tw.warp_affine(ones(0, LONGEST), np.eye(3)).shape == (0, LONGEST)


def test_the_limits_hold_silently_under_a_cap_on_memory_and_time():
    code = """
        import os, resource, numpy as np, tilewise as tw
        os.dup2(1, 2)
        tw.set_num_threads(1)
        room = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**26
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        ones = lambda *shape: np.broadcast_to(np.float32(1), shape)
        longest = ones(2**30 - 1, 2**30 - 1)
        for call in [
            lambda: tw.box_sum(ones(2**30, 1), 1),
            lambda: tw.box_sum(ones(*[2] * 9, 1, 1), 1),
            lambda: tw.box_sum(longest, 1),
            lambda: tw.box_sum(ones(5000, 5000), 1),
            lambda: tw.box_mean(ones(1, 1), 2**30 - 1, "same", "wrap"),
            lambda: tw.warp_affine(longest, np.eye(3), 1),
        ]:
            try:
                print(round(call().item(), 4))
            except (ValueError, MemoryError) as error:
                print(type(error).__name__)
        # A strided `out` of most of the room needs no buffer of its size.
        out = np.empty((3000, 3501), "f4")[:, 1:]
        print(tw.box_sum(ones(3000, 3500), 1, out=out).min())
    """
    assert run_python(code).split() == ["ValueError"] * 2 + ["MemoryError"] * 2 + ["1.0"] * 3
