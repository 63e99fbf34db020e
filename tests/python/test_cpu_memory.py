"""The memory that the CPU back end keeps between calls."""

import pytest

from devices import run_python

pytestmark = pytest.mark.large


@pytest.mark.parametrize("addresses_taken", [False, True])
def test_the_start_of_a_huge_result_is_kept_for_the_next(addresses_taken):
    code = f"""
        import mmap, numpy as np, tilewise as tw
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
        side, before = 5000, resident()
        tw.affine_grid(np.ones((2, 3), "f4"), side)
        assert 128 << 20 <= resident() - before < 144 << 20
        others = [mmap.mmap(-1, 1 << 20) for _ in range(100 * {addresses_taken})]
        grid = tw.affine_grid(np.eye(2, 3, dtype="f4"), side)
        assert (grid[..., 0] == np.arange(side)).all() and (grid[..., 1].T == np.arange(side)).all()
        print(any(np.frombuffer(other, "u1").any() for other in others))
    """
    assert run_python(code) == "False"
