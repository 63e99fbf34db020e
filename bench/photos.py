"""What people do to photographs, from colour-last bytes to the same, and depthwise filters."""

from bench.case import Case
from bench.workloads import Bar

MEAN_BAR = Bar("lead", 1.5)
SIZES = {"64": (64, 64), "1080p": (1080, 1920), "12MP": (3000, 4000)}
JOBS = {
    "blur": "box_mean({x}, size=5, mode='same', boundary='mirror'",
    "sharpen": "correlate({x}, named(float32[3,3], 'sharpen'), mode='same', boundary='mirror'",
    "sobel": "correlate({x}, named(float32[3,3], 'sobel'), mode='same', boundary='mirror'",
    "gaussian": "gaussian({x}, sigma=2, boundary='mirror'",
    "turn": "warp_affine({x}, turns(float32[2,3], {rows}, {cols})",
    "remap": "remap({x}, flow(float32[{rows},{cols},2])",
    "perspective": "warp_perspective({x}, tilts(float32[3,3], {rows}, {cols})",
    "shrink": "resize({x}, shape={smaller}",
    "area": "resize({x}, shape={smaller}, interpolation='area'",
    "enlarge": "resize({x}, shape={larger}",
}
# Layers of MobileNet and ConvNeXt: images, channels, their side and the masks'.
LAYERS = [(8, 32, 112, 3), (8, 144, 56, 3), (8, 480, 14, 5), (8, 96, 56, 7), (8, 768, 7, 7)]


def cases(sizes: dict[str, tuple[int, int]]) -> dict[str, Case]:
    """Named `blur-1080p` and so on."""
    calls = {
        f"{job}-{name}": call.format(
            x=f"uint8[{rows},{cols},3]",
            rows=rows,
            cols=cols,
            smaller=(rows * 3 // 10, cols * 3 // 10),
            larger=(rows * 3 // 2, cols * 3 // 2),
        )
        + ", channel_axis=-1, dtype='uint8')"
        for job, call in JOBS.items()
        for name, (rows, cols) in sizes.items()
    }
    for n, channels, side, k in LAYERS:
        images, masks = f"float32[{n},{channels},{side},{side}]", f"float32[{channels},{k},{k}]"
        calls[f"depthwise-{channels}"] = f"correlate(channels_last({images}), {masks}, mode='same')"
    return {name: Case.parse(call) for name, call in calls.items()}
