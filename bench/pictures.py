"""Large masks on real pictures, where a transform's result must often be computed again."""

from bench.case import Case

SIDES = {"cuda": 4096, "cpu": 1024}
MOST_OVER_NOISE = 3  # Except for stars on black.
MOST_OVER_DIRECT = 1.3

MASKS = {
    "blur31": "psf(float32[31,31])",
    "signed31": "float32[31,31]",
    "blur63": "psf(float32[63,63])",
    "signed63": "float32[63,63]",
}
IMAGES = {
    "noise": "float32[{n},{n}]",
    "photograph": "picture(float32[{n},{n}], 'photograph')",
    "field": "picture(float32[{n},{n}], 'field')",
    "stars": "picture(float32[{n},{n}], 'stars')",
}


def cases(side: int) -> dict[str, Case]:
    """Named `blur31-noise` and so on. `blur31-direct` is the same with no transform allowed."""
    return {
        f"{mask}-{name}": Case.parse(f"convolve({image.format(n=side)}, {weights}, mode='same')")
        for mask, weights in MASKS.items()
        for name, image in (IMAGES | {"direct": IMAGES["noise"]}).items()
    }
