import numpy as np
import pytest

import tilewise as tw
from formulas import BOUNDARIES, MODES, padded
from samples import every, random

BOTH = [tw.box_sum, tw.box_mean]


@every(operation=BOTH, mode=MODES, boundary=BOUNDARIES)
def test_modes_and_boundaries(device, rng, operation, mode, boundary):
    device.check(operation, random(rng, (5, 12, 19)), (4, 5), mode, boundary, 2.5)


@every(mode=MODES, boundary=BOUNDARIES, emulated=False)
def test_exact_sums_of_a_larger_image(device, rng, mode, boundary):
    device.check(tw.box_sum, random(rng, (140, 531), "int32"), (6, 17), mode, boundary, -7)


@every(dtype=["uint8", "int16", "int32"], result=["int32", "int64"], mode=MODES, emulated=False)
def test_running_sums_of_long_rows(device, rng, dtype, result, mode):
    whole = (random(rng, (2, 9, 90), dtype).astype(int) % 2**24).astype(dtype)
    for index, boundary in enumerate(BOUNDARIES):
        images = whole[:, ::-1, : 64 + 5 * index]
        for size in (1, 1), (2, 3), (9, 8), (5, 16):
            device.check(tw.box_sum, images, size, mode, boundary, -3, dtype=result)


@every(size=[1, (1, 9), (9, 1), 17, (65, 40)], dtype=["float32", "int32", "float64"])
def test_sizes(device, rng, size, dtype):
    device.check(tw.box_sum, random(rng, (2, 71, 150), dtype), size)


@every(image=[(1, 1), (1, 300), (300, 1), (32, 32)], emulated=False)
def test_shapes_of_images(device, rng, image):
    device.check(tw.box_mean, random(rng, (35, *image), "uint8"), 5, "same", "reflect")


@every(mode=["full", "same"], boundary=BOUNDARIES, emulated=False)
def test_a_window_larger_than_the_image(device, rng, mode, boundary):
    device.check(tw.box_sum, random(rng, (2, 5, 3)), (23, 14), mode, boundary, 0.5)


@every(dtype=["float32", "int16"], boundary=["constant", "wrap"])
def test_a_window_too_wide_for_one_pass(device, rng, dtype, boundary):
    device.check(tw.box_sum, random(rng, (2, 9, 150), dtype), (4, 131), "same", boundary, 3)


@every(size=[(135, 70), (40, 400), (200, 1100)], boundary=BOUNDARIES)
def test_long_windows_keep_a_nan_to_themselves(device, rng, size, boundary):
    images = random(rng, (2, 3, 170) if size[0] == 40 else (2, 140, 5))
    images[0, 2, 3] = np.nan
    images[1, -1, -1] = 1e30
    device.check(tw.box_mean, images, size, "same", boundary, 0.1)


@pytest.mark.large
@every(size=[301, (700, 2), (2, 1500)], dtype=["float32", "uint16"], emulated=False)
def test_huge_windows(device, rng, size, dtype):
    images = abs(random(rng, (720, 1520), dtype))
    device.check(tw.box_sum, images, size)


@pytest.mark.large
@every(boundary=BOUNDARIES, emulated=False)
def test_boxes_of_every_order_of_size(device, rng, boundary):
    """The fill's column sums are beyond what float64 holds."""
    for _ in range(20 if device.uses_gpu else 60):
        shape, size = (np.exp(rng.uniform(0, [6.5, 6.5])).astype(int) for _ in range(2))
        long = rng.integers(3)
        if long < 2:
            shape[long], size[long] = shape[long] * 30, size[long] * 20
            shape[1 - long], size[1 - long] = shape[1 - long] % 9 + 1, size[1 - long] % 200 + 1
        x = random(rng, (rng.integers(1, 4), *shape), rng.choice(["uint8", "int32"]))
        mode = rng.choice(["full", "same", "valid"][: 2 + (size <= shape).all()])
        fill = int(rng.choice([0, 3, 2**61 // size.prod() % 2**52 | 1]))
        sums = padded(x.astype("i8"), size, mode, boundary, fill)
        for side in size:
            table = np.pad(sums.cumsum(1), ((0, 0), (1, 0), (0, 0)))
            sums = (table[:, side:] - table[:, :-side]).swapaxes(1, 2)
        result = device.run(tw.box_sum, x, tuple(size), mode, boundary, fill)
        assert np.array_equal(result, sums), (shape, size, mode)


@every(dtype=["int32", "int64", "float32", "float64"], emulated=False)
def test_integers_give_the_type_asked_for(device, rng, dtype):
    device.check(tw.box_sum, random(rng, (5, 12, 19), "int32"), (4, 5), "same", dtype=dtype)


@every(dtype=["uint8", "uint16", "int16", "int32", "uint32"], emulated=False)
def test_extreme_integers_do_not_wrap(device, dtype):
    limits = np.iinfo(dtype)
    images = np.repeat(np.array([limits.min, limits.max], dtype), 260 * 260).reshape(2, 260, 260)
    device.check(tw.box_sum, images, 259)


def test_a_fill_beyond_the_images_type(device, rng):
    device.check(tw.box_sum, random(rng, (5, 12, 19), "uint8"), (4, 5), "full", fill=-(2**40))


@every(operation=BOTH, image=[(12, 19), (71, 150)], emulated=False)
def test_nan_inf_and_huge_values_reach_only_their_windows(device, rng, operation, image):
    images = random(rng, (5, *image))
    images[0, 0, 0] = images[1, -1, -1] = np.nan
    images[2, 6, 7] = np.inf
    images[3, 2, 3] = 1e30
    device.check(operation, images, (4, 5), "same")
