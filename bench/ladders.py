"""Calls of which one size grows by a quarter at a step. No step may triple the time."""

from collections.abc import Iterator

from bench.case import Case

SIDES = {"cuda": 2048, "cpu": 512}
MOST_GROWTH = 3

# The size that grows is {k}, from the first number to the second times the side {n}.
LADDERS = {
    "mask": ("convolve(float32[{n},{n}], float32[{k},{k}], mode='same')", 4, 1.25),
    "stamps": ("convolve(float32[{n},32,32], float32[{n},{k},{k}], mode='same')", 4, 0.1),
    "image": ("convolve(float32[4,{k},{k}], float32[41,41])", 8, 1),
    "row": ("convolve(float32[{n},{n}], float32[1,{k}], mode='same')", 8, 1.25),
    "column": ("convolve(float32[{n},{n}], float32[{k},1], mode='same')", 8, 1.25),
    "sigma": ("gaussian(float32[{n},{n}], sigma={k})", 4, 0.25),
    "template": ("match(float32[{n},{n}], float32[{k},{k}])", 4, 1),
    "sad": ("match(float32[{n},{n}], float32[{k},{k}], metric='sad')", 16, 0.15),
    "box": ("box_sum(float32[{n},{n}], size={k}, mode='same')", 16, 1),
    "sets": ("weighted_sum(float32[64,{n},128], float32[{k},64])", 4, 0.125),
    "pairs": ("dot(float32[{k},1,20,20], float32[{n},20,20])", 4, 1),
}


def _steps(first: int, last: float) -> Iterator[int]:
    while first <= last:
        yield first
        first += first // 4


def cases(side: int) -> dict[str, Case]:
    """Named `mask-12` and so on, by the size that grows."""
    return {
        f"{name}-{k}": Case.parse(call.format(n=side, k=k))
        for name, (call, first, last) in LADDERS.items()
        for k in _steps(first, last * side)
    }
