from collections.abc import Callable
from typing import Any

version: str

# The operations check their own arguments, which they take in the order of the public functions.
convolve: Callable[..., Any]
correlate: Callable[..., Any]
weighted_sum: Callable[..., Any]
dot: Callable[..., Any]
match: Callable[..., Any]
box_sum: Callable[..., Any]
box_mean: Callable[..., Any]
affine_grid: Callable[..., Any]
remap: Callable[..., Any]
warp_affine: Callable[..., Any]
windows: Callable[..., Any]
locate: Callable[..., Any]
track: Callable[..., Any]
points: Callable[..., Any]
align: Callable[..., Any]

def set_num_threads(n: int, /) -> None: ...
def read_tensors_directly(tensor_type: type, framework: object, /) -> None: ...
def info() -> tuple[str, str, list[str], int, list[tuple[str, int, int, int]], str]: ...
