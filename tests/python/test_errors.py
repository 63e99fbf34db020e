"""Bad calls raise before anything is written, and say what would work."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilewise as tw
from devices import run_python
from samples import BINARY, OPERATIONS, arguments, every

X, K, M = np.ones((4, 5), "f4"), np.ones((2, 2), "f4"), np.eye(2, 3)
POINTS = np.zeros((2, 2, 2))


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


# A call, the exception, and parts of its message in order.
BAD_CALLS = [
    (
        (tw.convolve, ones(100, 8, 8), ones(4, 3, 3)),
        ValueError,
        "the batches of images (100,) and masks (4,) do not broadcast; "
        "for a bank of masks pass images[:, None]",
    ),
    ((tw.convolve, ones(5), K), ValueError, "images … (5,) … 2 axes"),
    ((tw.convolve, 3, K), ValueError, "images … () … 2 axes"),
    ((tw.convolve, X, ones(0, 3)), ValueError, "masks … (0, 3) … empty"),
    ((tw.correlate, K, X, "valid"), ValueError, "masks (4, 5) … images (2, 2) … 'same'"),
    ((tw.correlate, X, ones(5, 1), "valid"), ValueError, "masks (5, 1) does not fit"),
    ((tw.convolve, X, K, "Same"), ValueError, "mode … 'Same' … 'full', 'same', 'valid'"),
    ((tw.convolve, X, K, None), TypeError, "mode … string … None"),
    ((tw.convolve, X, K, "same", "edge"), ValueError, "boundary … 'edge' … 'nearest'"),
    ((tw.convolve, X, K, "same", "constant", "0"), TypeError, "fill … real number … '0'"),
    ((tw.convolve, X, K, "same", "constant", 1j), TypeError, "fill … real number … 1j"),
    ((tw.convolve, X, K, "same", "constant", np.complex64(1j)), TypeError, "fill … real number"),
    ((tw.convolve, ones(*[1] * 9, 2, 2), K), ValueError, "images … 9 batch axes … 8"),
    ((tw.convolve, ones(*[1] * 30), K), ValueError, "images … 30 axes … 8"),
    ((tw.convolve, ones(1, 2**30), K), ValueError, "images … 2^30"),
    ((tw.convolve, ones(1, 2**30 - 1), K), ValueError, "result … 2^30"),
    ((tw.convolve, [[1, 2], [3]], K), ValueError, "images … rectangular"),
    ((tw.convolve, [[10**400]], K), ValueError, "images … too large for float64"),
    ((tw.convolve, X, None), TypeError, "masks … NoneType … real numbers"),
    ((tw.convolve, X, "1 2 1"), TypeError, "masks … str … real numbers"),
    ((tw.convolve, X, [[1, 2j]]), TypeError, "masks … complex"),
    ((tw.convolve, X.astype("M8[s]"), K), TypeError, "images … datetime64"),
    ((tw.convolve, np.zeros((2, 2), "f4,f4"), K), TypeError, "images … real numbers"),
    ((tw.convolve, [np.ma.array(X), np.ma.array(X)], K), TypeError, "images … masked"),
    ((tw.weighted_sum, ones(3, 2, 2), ones(4)), ValueError, "stack … K = 3 … weights … K = 4"),
    ((tw.weighted_sum, ones(3, 2, 2), ones(1)), ValueError, "stack … K = 3 … weights … K = 1"),
    ((tw.weighted_sum, X, ones(4)), ValueError, "stack … (4, 5) … 3 axes"),
    ((tw.dot, X, X.T), ValueError, "a … (4, 5) … b … (5, 4)"),
    ((tw.dot, X, ones(1, 5)), ValueError, "a … (4, 5) … b … (1, 5)"),
    ((tw.match, K, X), ValueError, "templates (4, 5) … regions (2, 2)"),
    ((tw.match, X, ones(2, 0)), ValueError, "templates … empty"),
    ((tw.match, X, K, "ncc"), ValueError, "metric … 'ncc' … 'zncc'"),
    ((tw.box_sum, X, 0), ValueError, "size … (0, 0) … at least 1"),
    ((tw.box_sum, X, (2, -1)), ValueError, "size … (2, -1) … at least 1"),
    ((tw.box_sum, X, 10**30, "same"), ValueError, "size … 2^30"),
    ((tw.box_sum, X, 2.0), TypeError, "size … integer … 2.0"),
    ((tw.box_mean, X, (1, 2, 3)), TypeError, "size … pair … (1, 2, 3)"),
    ((tw.box_mean, X, 5), ValueError, "size (5, 5) … images (4, 5)"),
    ((tw.box_sum, X.astype("u1"), 2, "full", "constant", 0.5), ValueError, "fill … 0.5 … whole"),
    ((tw.box_sum, X.astype("u1"), 2, "full", "constant", 2**53 + 1), ValueError, "fill … 2^53"),
    ((tw.box_sum, X.astype("u1"), 2, "full", "constant", np.nan), ValueError, "fill … nan … whole"),
    ((tw.affine_grid, K, 4), ValueError, "matrices … (2, 2) … [..., 2, 3]"),
    ((tw.affine_grid, M, None), TypeError, "shape … None"),
    ((tw.affine_grid, M, (3, -1)), ValueError, "shape … (3, -1)"),
    ((tw.remap, X, ones(2, 2, 3)), ValueError, "points … (2, 2, 3) … (x, y)"),
    ((tw.remap, ones(0, 3), POINTS), ValueError, "images … empty"),
    ((tw.remap, X, POINTS, "bilinear"), ValueError, "interpolation … 'bilinear' … 'linear'"),
    ((tw.warp_affine, X, ones(3, 2)), ValueError, "matrices … (3, 2)"),
    ((tw.warp_affine, X, M, None, "cubic"), TypeError, "inverse … True or False … 'cubic'"),
]


def raises(exception, operation, parts):
    pattern = ".*".join(map(re.escape, parts.split(" … ")))
    return pytest.raises(exception, match=f"^{operation.__name__}: .*{pattern}")


@pytest.mark.parametrize(("call", "exception", "parts"), BAD_CALLS, ids=[c[2] for c in BAD_CALLS])
def test_bad_arguments(call, exception, parts):
    operation, *given = call
    with raises(exception, operation, parts):
        operation(*given)


@every(operation=OPERATIONS, emulated=False)
def test_bad_keywords(rng, operation):
    given = arguments(operation, rng)
    for keywords, exception, parts in [
        ({"dtype": "int8"}, TypeError, "dtype … int8 … float32"),
        ({"dtype": complex}, TypeError, "dtype … complex128"),
        ({"dtype": ">f4"}, TypeError, "dtype … >f4"),
        ({"dtype": [1]}, TypeError, "dtype … [1]"),
        ({"device": "gpu"}, ValueError, "device … 'gpu' … 'cuda'"),
        ({"device": 0}, ValueError, "device … '0' … 'cuda'"),
    ]:
        with raises(exception, operation, parts):
            operation(*given, **keywords)


@every(operation=OPERATIONS, emulated=False)
def test_complex_and_masked_arrays_are_refused(rng, operation):
    for position in range(2 if operation in BINARY else 1):
        for spoil, word in [(lambda a: a.astype("c8"), "complex"), (np.ma.array, "masked")]:
            given = list(arguments(operation, rng))
            given[position] = spoil(given[position])
            with raises(TypeError, operation, word):
                operation(*given)


@every(operation=OPERATIONS, emulated=False)
def test_a_bad_out_stays_untouched(rng, operation):
    given = arguments(operation, rng)
    good = np.full_like(operation(*given), 77)
    read_only = good.view()
    read_only.flags.writeable = False
    for out, exception, parts in [
        (good[:2], ValueError, f"out … shape … {good.shape}"),
        (good[None], ValueError, f"out … shape … {good.shape}"),
        (good.astype("f8"), TypeError, "out … float64 … float32"),
        (good.astype(">f4"), ValueError, "out … byte order"),
        (as_strided(good, strides=(0, *good.strides[1:])), ValueError, "out overlaps itself"),
        (read_only, ValueError, "out … read-only"),
        (np.ma.array(good), TypeError, "out … masked"),
        (good.tolist(), TypeError, "out … list"),
    ]:
        with raises(exception, operation, parts):
            operation(*given, out=out)
        assert (np.asarray(out) == 77).all()


def test_out_may_not_overlap_an_input(device):
    memory = device.put(np.ones((6, 4, 5), "f4"))
    with raises(ValueError, tw.box_sum, "out overlaps images"):
        tw.box_sum(memory, 3, "same", out=memory, **device.keywords)
    with raises(ValueError, tw.convolve, "out overlaps masks"):
        tw.convolve(memory[:3], memory[5, 2:, 3:], "same", out=memory[3:], **device.keywords)
    assert (device.get(memory) == 1).all()


def test_a_call_works_after_memory_ran_out(device):
    matrix = device.put(M)
    for side in (2**21, 2**30 - 1):
        with raises(MemoryError, tw.affine_grid, ""):
            tw.affine_grid(matrix, side, **device.keywords)
    device.check(tw.affine_grid, M, 3)


def test_bad_thread_counts():
    for count, exception in [(0, ValueError), (-(10**30), ValueError), (1.5, TypeError)]:
        with raises(exception, tw.set_num_threads, ""):
            tw.set_num_threads(count)


def test_without_a_gpu_there_is_no_silent_run_on_the_cpu():
    code = """
        import tilewise as tw
        assert not tw.info().gpus
        try:
            tw.box_sum([[1.0]], 1, device="cuda")
        except RuntimeError as error:
            print(str(error) == f"box_sum: {tw.info().why_no_gpu}")
    """
    assert run_python(code, CUDA_VISIBLE_DEVICES="") == "True"
