"""One call of tilewise, described without its data: its text form, its result and its cost."""

import ast
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

Shape = tuple[int, ...]

FAMILIES = {"correlate": "convolve", "box_sum": "box", "box_mean": "box"}
KINDS = (
    *("offset", "cropped", "windows", "channels_last"),
    *("turns", "zooms", "tilts", "points", "flow"),
    *("waves", "scene", "picture", "psf", "named"),
)
NARROW_TYPES = ("uint8", "uint16", "int16", "float16")
TAPS = {"nearest": 1, "linear": 2, "cubic": 4}

# With more than these, a transform saves arithmetic.
MOST_DIRECT_TERMS = 128
MOST_DIRECT_SHIFTS = 33 * 33


@dataclass(frozen=True)
class Operand:
    """An array of random values, written `float32[100,8,8]`, or one of these kinds:

    offset(float32[N,H,W])             starts one element after an aligned address
    cropped(float32[N,H,W])            is a view into images with 2 more rows and 3 more columns
    windows(float32[ny,nx,h,w], step)  are overlapping windows of one frame
    channels_last(float32[N,C,H,W])    lies in memory as [N,H,W,C], and is passed as a tensor
    turns(float32[N,2,3], H, W)        turn an H x W image by about 0.5 rad about its centre
    zooms(float32[2,3], factor)        enlarges an image by that factor
    tilts(float32[3,3], H, W)          is a homography that tilts an H x W image
    points(float32[N,H,W,2])           are the pixel centres, turned by 0.1 rad and jittered
    flow(float32[N,H,W,2])             are the pixel centres, moved smoothly by up to 4 pixels
    waves(float32[N,H,W], x, y)        are one smooth texture, in item i moved by (x, y) cos i
    scene(float32[N,H,W], x, y)        is moved likewise, with detail at every scale, and noise
    picture(float32[H,W], name)        repeats a 'photograph', a star 'field' or 'stars' on black
    psf(float32[h,w])                  is a star's blur, which is no column times a row
    named(float32[3,3], name)          is the mask 'sharpen' or 'sobel'
    """

    dtype: str
    shape: Shape
    kind: str = "dense"
    arguments: tuple[Any, ...] = ()

    @classmethod
    def from_syntax(cls, node: ast.expr) -> Self:
        match node:
            case ast.Subscript(value=ast.Name(id=dtype), slice=sides):
                shape = ast.literal_eval(sides)
                return cls(dtype, shape if isinstance(shape, tuple) else (shape,))
            case ast.Call(func=ast.Name(id=kind), args=[array, *arguments]) if kind in KINDS:
                dense = cls.from_syntax(array)
                return cls(dense.dtype, dense.shape, kind, tuple(map(ast.literal_eval, arguments)))
        raise ValueError(f"expected an array such as float32[100,8,8], got {ast.unparse(node)}")

    def __str__(self) -> str:
        array = f"{self.dtype}[{','.join(map(str, self.shape))}]"
        if self.kind == "dense":
            return array
        return f"{self.kind}({', '.join([array, *map(repr, self.arguments)])})"

    @property
    def frame(self) -> tuple[int, int]:
        """The rows and columns of the image that `windows` are cut from."""
        ny, nx, rows, cols = self.shape
        (step,) = self.arguments
        return (ny - 1) * step + rows, (nx - 1) * step + cols

    @property
    def nbytes(self) -> int:
        """Counts a pixel that several windows share once."""
        elements = math.prod(self.shape)
        if self.kind == "windows":
            elements = min(elements, math.prod(self.frame))
        return elements * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Case:
    """A call such as `convolve(float32[100,1,8,8], float32[4,3,3], mode='same')`.

    `gradients(call)` is the call, and then the gradient of each operand through PyTorch.
    The shapes of images, batches and results are those of `planar`.
    """

    operation: str
    operands: tuple[Operand, ...]
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    with_gradients: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        match ast.parse(text, mode="eval").body:
            case ast.Call(func=ast.Name(id="gradients"), args=[call]):
                return replace(cls.parse(ast.unparse(call)), with_gradients=True)
            case ast.Call(func=ast.Name(id=operation), args=arrays, keywords=keywords):
                options = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
                return cls(operation, tuple(map(Operand.from_syntax, arrays)), options)
        raise ValueError(f"expected a call such as box_sum(uint8[9,64,64], size=5), got {text}")

    def __str__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        call = f"{self.operation}({', '.join([*map(str, self.operands), *options])})"
        return f"gradients({call})" if self.with_gradients else call

    @property
    def planar(self) -> Self:
        """The same work without `channel_axis=-1`: the colours are the last batch axis."""
        if self.options.get("channel_axis") != -1:
            return self
        first, *others = self.operands
        *batch, rows, cols, colours = first.shape
        operands = [Operand(first.dtype, (*batch, colours, rows, cols), "channels_last")]
        for each in others:
            own, item = each.shape[: -self.item_axes[1]], each.shape[-self.item_axes[1] :]
            operands.append(replace(each, shape=(*own, 1, *item) if own else item))
        options = {name: value for name, value in self.options.items() if name != "channel_axis"}
        return replace(self, operands=tuple(operands), options=options)

    @property
    def is_interleaved(self) -> bool:
        return self.planar.operands[0].kind == "channels_last"

    @property
    def is_narrow(self) -> bool:
        return self.options.get("dtype") in NARROW_TYPES

    @property
    def widened(self) -> Self:
        """With the result in the type that it is computed in."""
        if not self.is_narrow:
            return self
        return replace(self, options={k: v for k, v in self.options.items() if k != "dtype"})

    @property
    def family(self) -> str:
        """The operations of one family share their kernels."""
        return FAMILIES.get(self.operation, self.operation)

    @property
    def finds_shifts(self) -> bool:
        """These operations have several results and no `out`. `result` stands for their shifts."""
        return self.operation in ("locate", "track", "align")

    @property
    def refine(self) -> str:
        return str(self.options.get("refine", "deform" if self.family == "track" else "gradient"))

    @property
    def matching(self) -> "Case":
        """The `match` inside a `locate` or a `track`."""
        if self.operation == "locate":
            return Case("match", self.operands, {"metric": self.metric})
        window, search = self.options.get("window", 32), self.options.get("search", 8)
        search = min(search, 8) if self.refine == "deform" else search
        region, step = window + 2 * (search + 1), self.options.get("step", window // 2)
        lattice = (*self.batch, *((side - region) // step + 1 for side in self.image))
        operands = (
            Operand(each.dtype, (*lattice, side, side), "windows", (step,))
            for each, side in zip(self.operands, (region, window), strict=True)
        )
        return Case("match", tuple(operands), {"metric": self.metric})

    @property
    def mode(self) -> str:
        usual = {"convolve": "full", "gaussian": "same"}.get(self.family, "valid")
        return str(self.options.get("mode", usual))

    @property
    def boundary(self) -> str:
        usual = "reflect" if self.family == "gaussian" else "constant"
        return str(self.options.get("boundary", usual))

    @property
    def metric(self) -> str:
        return str(self.options.get("metric", "zncc"))

    @property
    def interpolation(self) -> str:
        return str(self.options.get("interpolation", "linear"))

    @property
    def image(self) -> Shape:
        return self.planar.operands[0].shape[-2:]

    @property
    def window(self) -> Shape:
        """The rows and columns of the mask, the template or the box."""
        if self.family == "gaussian":
            return _pair(2 * int(4 * self.options["sigma"] + 0.5) + 1)
        return _pair(self.options["size"]) if self.family == "box" else self.operands[1].shape[-2:]

    @property
    def bell(self) -> Any:
        """The weights of a `gaussian` along either axis."""
        offsets = np.arange(self.window[0]) - self.window[0] // 2
        weights = np.exp(-0.5 * (offsets / self.options["sigma"]) ** 2)
        return weights / weights.sum()

    @property
    def padding(self) -> list[tuple[int, int]]:
        """For each axis, how far the sliding window reaches before and after the image."""
        return [
            {"full": (k - 1, k - 1), "same": (k // 2, (k - 1) // 2), "valid": (0, 0)}[self.mode]
            for k in self.window
        ]

    @property
    def item_axes(self) -> Shape:
        """Of each operand."""
        return {"weighted_sum": (3, 1), "remap": (2, 3)}.get(self.operation, (2, 2))

    @property
    def batch(self) -> Shape:
        operands = zip(self.planar.operands, self.item_axes, strict=False)
        return np.broadcast_shapes(*(each.shape[:-axes] for each, axes in operands))

    @property
    def result_item(self) -> Shape:
        """The result's axes after the batch."""
        match self.family:
            case "convolve" | "gaussian" | "box" | "match":
                axes = zip(self.image, self.window, self.padding, strict=True)
                return tuple(n + sum(pads) - k + 1 for n, k, pads in axes)
            case "dot":
                return ()
            case "locate" | "track":
                return (*self.matching.batch[len(self.batch) :], 2)
            case "align":
                return (2,)
            case "affine_grid":
                return (*_pair(self.options["shape"]), 2)
            case "remap":
                return self.operands[1].shape[-3:-1]
        return _pair(self.options.get("shape", self.image))

    @property
    def result(self) -> Operand:
        images = self.operands if self.family in ("dot", "match") else self.operands[:1]
        if self.operation == "box_sum" and "int" in images[0].dtype:
            dtype = "int64"
        else:
            dtype = np.result_type(np.float32, *(each.dtype for each in images)).name
        return Operand(self.options.get("dtype", dtype), self.batch + self.result_item)

    @property
    def terms(self) -> int:
        """How many products make one output."""
        match self.family:
            case "convolve" | "gaussian" | "box" | "match" | "dot":
                return math.prod(self.window)
            case "weighted_sum":
                return self.operands[1].shape[-1]
            case "affine_grid":
                return 3
            case "locate" | "track":
                return self.matching.terms
            case "resize":
                return math.prod(self.resize_taps)
        return TAPS[self.interpolation] ** 2

    @property
    def resize_taps(self) -> Shape:
        """Along each axis, the most pixels that an output of `resize` reads."""
        scales = (max(n / m, 1) for n, m in zip(self.image, self.result_item, strict=True))
        return tuple(math.ceil(TAPS.get(self.interpolation, 1) * scale) + 2 for scale in scales)

    @property
    def bytes_moved(self) -> int:
        """Each input read once, and each output written once, in the call and in its way back."""
        operands, result = sum(each.nbytes for each in self.operands), self.result.nbytes
        return 3 * operands + 2 * result if self.with_gradients else operands + result

    @property
    def saves_arithmetic(self) -> bool:
        """Whether a transform or a pair of factors takes far fewer steps than the sum has terms."""
        has_many_shifts = math.prod(self.result_item) > MOST_DIRECT_SHIFTS
        slides = self.family == "convolve" or (self.family == "match" and has_many_shifts)
        is_large = slides and self.terms > MOST_DIRECT_TERMS and self.metric != "sad"
        return is_large or self.family == "gaussian"

    @property
    def multiply_adds(self) -> int:
        """Leaves out products with constant padding, and whatever a better algorithm avoids."""
        if self.with_gradients:
            return 3 * replace(self, with_gradients=False).multiply_adds
        if self.family in ("locate", "track") and self.refine != "deform":
            return self.matching.multiply_adds
        outputs = math.prod(self.result.shape)
        if (
            self.family in ("box", "affine_grid", "resize", "track", "align")
            or self.saves_arithmetic
        ):
            return outputs
        if self.family == "weighted_sum":
            return outputs * self.operands[0].shape[-3]
        if self.family == "convolve" and self.boundary == "constant":
            inside = map(_taps_inside, self.image, self.window, self.padding)
            return math.prod(self.batch) * math.prod(inside)
        return outputs * self.terms


def _pair(size: int | Shape) -> Shape:
    return (size, size) if isinstance(size, int) else size


def _taps_inside(side: int, window: int, padding: tuple[int, int]) -> int:
    """Along one axis, how many pairs of an output and a tap meet a pixel of the image."""
    first = np.arange(-padding[0], side + padding[1] - window + 1)
    return int((np.minimum(first + window, side) - np.maximum(first, 0)).sum())
