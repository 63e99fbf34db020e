"""Ctrl-C ends a call that would take minutes, whatever its shape."""

import signal
import sys

import numpy as np
import pytest

import tilewise as tw
from devices import need_gpu
from samples import every

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="no interval timers")

NOISE = np.random.default_rng(0).random(1 << 22, "f4")


def big(*shape):
    """An array of any size in little memory, whose every axis steps through the same numbers."""
    assert sum(shape) <= NOISE.size
    return np.lib.stride_tricks.as_strided(NOISE, shape, (4,) * len(shape))


MILLION = 10**6
LONG_CALLS = {
    "large masks": lambda: tw.convolve(big(MILLION, 1002, 1002), big(1000, 1000), "valid"),
    "many boxes": lambda: tw.box_mean(big(MILLION, 2000, 2000), 1999),
    "one score": lambda: tw.match(big(MILLION, MILLION), big(MILLION, MILLION), "sad"),
    "many scores": lambda: tw.match(big(4000, 4000), big(2000, 2000), "sad"),
    "one dot": lambda: tw.dot(big(2 * MILLION, 2 * MILLION), big(2 * MILLION, 2 * MILLION)),
    "many dots": lambda: tw.dot(big(MILLION, 2000, 2000), big(2000, 2000)),
    "all pairs": lambda: tw.dot(big(64, 1, MILLION, MILLION), big(64, MILLION, MILLION)),
    "a deep stack": lambda: tw.weighted_sum(big(4 * MILLION, 1000, 1000), big(4 * MILLION)),
    "sets of weights": lambda: tw.weighted_sum(big(MILLION, 500, 500), big(16, MILLION)),
    "many peaks": lambda: tw.locate(big(MILLION, 500, 500), big(400, 400), "sad"),
    "a dense field": lambda: tw.track(
        big(2000, 2000), big(2000, 2000), 256, 64, 1, "sad", "gradient"
    ),
    "a deforming field": lambda: tw.track(big(200, 2000, 2000), big(2000, 2000)),
    "many small steps": lambda: tw.align(big(MILLION, 256, 256), big(256, 256)),
}


@pytest.fixture
def alarm():
    """Has a handler called every so often."""

    def start(handler, first=0.05, interval=0.0):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, first, interval)

    before = signal.getsignal(signal.SIGALRM)
    yield start
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def assert_interrupted(alarm, call):
    # The system ends the process if the call goes on for half a minute of CPU time.
    signal.setitimer(signal.ITIMER_PROF, 30)
    try:
        alarm(signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@every(name=list(LONG_CALLS), threads=[1, 3], emulated=False)
def test_a_long_call_ends_and_the_next_works(alarm, restore_threads, name, threads):
    tw.set_num_threads(threads)
    assert_interrupted(alarm, LONG_CALLS[name])
    assert (tw.box_sum(np.ones((600, 600), "f4"), 3) == 9).all()


@pytest.mark.emulated
def test_host_arrays_on_their_way_through_the_gpu(alarm, monkeypatch):
    need_gpu()
    monkeypatch.setenv("TILEWISE_STAGING_BYTES", "100000")
    ones = np.ones((8, 8), "f4")
    assert tw.dot(ones, ones, device="cuda") == 64
    assert_interrupted(alarm, lambda: tw.dot(big(50, MILLION, 64, 64), big(64, 64), device="cuda"))
    assert tw.dot(ones, ones, device="cuda") == 64


@every(threads=[1, 3], emulated=False)
def test_a_handler_that_returns_lets_the_call_go_on(alarm, restore_threads, threads):
    tw.set_num_threads(threads)
    out, seen = np.zeros(1), []

    def handler(*_):
        seen.append((bool(np.isnan(out).any()), float(tw.dot([[2]], [[3]]))))

    # Longer and longer calls, until a handler has run before the result was complete.
    for count in (4**power for power in range(1, 9)):
        images, out = big(count, 1000, 1000), np.full(count, np.nan, "f4")
        seen.clear()
        alarm(handler, 0.01, 0.01)
        tw.dot(images, images[0], out=out)
        alarm(handler, 0)
        if seen.count((True, 6)) > 1:
            break
    assert seen.count((True, 6)) > 1
    assert np.array_equal(out, tw.dot(images, images[0]))
