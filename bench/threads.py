"""One thread count for tilewise and every peer, passed to worker processes in the environment."""

import os

VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def thread_count() -> int:
    return int(os.environ.get("OMP_NUM_THREADS", usable_cores()))


def set_thread_count(count: int) -> None:
    """Holds for processes that start later: the libraries read these variables as they load."""
    os.environ.update(dict.fromkeys(VARIABLES, str(count)))
