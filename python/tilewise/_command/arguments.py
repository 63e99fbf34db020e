"""The subcommands, their options and their help, made from the operations' records."""

import argparse
import functools
import re
from typing import Any, NoReturn

from tilewise import _core
from tilewise._command.failure import Failure

# The others give a view, or take a field that only `track` can make.
OPERATIONS = {
    name.replace("_", "-"): signature
    for name, signature in _core.signatures.items()
    if signature.keywords
    and not any(o.type == "lattice" and o.is_required for o in signature.options)
}
_ABOUT_INFO = "Describe this machine, or how an array is read"
_ABOUT_ARRAYS = """Arrays:
  An array is a file (.npy, .mat, TIFF, PNG, BMP, JPEG, FITS, HDF5, MRC, Zarr, CSV), a folder or
  "pattern*" of frames, or a matrix written out, such as "1 2; 3 4". data.mat:counts picks a
  variable, frames.tif:0 a page and frames.tif:2:10:2 a range. Pages and colours are a batch.
  Sizes are ROWS,COLUMNS or one number. Points are (x, y), from (0, 0) at the top left pixel."""

# For each role, its shape and the argument in an example. Some names have a better one.
_ROLES = {
    "image": ("[..., H, W]", "frames.tif"),
    "stack": ("[..., K, H, W]", "frames.tif"),
    "weights": ("[..., K]", '"[1 4 6 4 1] / 16"'),
    "matrices": ("[..., 2, 3] or [..., 3, 3]", '"1 0 2.5; 0 1 -4"'),
    "points": ("[..., H, W, 2]", "points.npy"),
    "field": ("An earlier field [..., ny, nx, 2], a shift, or align's matrices", "field.npy"),
}
_EXAMPLES = {"masks": '"1 2 1; 2 4 2; 1 2 1"', "templates": "patch.npy", "reference": "a.png"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(
            r"the following arguments are required: ([^,]*).*", r"\1 is required", message
        )
        raise Failure(f"{message}; see {self.prog} --help")


def parse(words: list[str]) -> argparse.Namespace | str:
    """The arguments, or the text that they ask for."""
    if not words:
        raise Failure("a subcommand is missing; see tilewise --help")
    if words[0] == "--version":
        return f"tilewise {_core.version}\n"
    if words[0] in ("-h", "--help"):
        return _overview()
    name = words[0].replace("_", "-")
    if name != "info" and name not in OPERATIONS:
        raise Failure(f"there is no subcommand '{words[0]}'; see tilewise --help")
    parser = _parser(name)
    if {"-h", "--help"} & {*words}:
        return parser.format_help()
    return parser.parse_intermixed_args(_respelt(words[1:], OPERATIONS.get(name)))


def main_result(signature: Any) -> Any:
    """The one to write where only one array fits."""
    return next(result for result in signature.results if result.has_batch)


def measures(signature: Any) -> bool:
    """Whether its results are motion, which makes a table and can be drawn."""
    return main_result(signature).role in ("shift", "field", "matrices")


def _overview() -> str:
    summaries = {name: each.summary for name, each in OPERATIONS.items()} | {"info": _ABOUT_INFO}
    listing = "".join(f"  {name:18}{summary}\n" for name, summary in summaries.items())
    return (
        "Batches of 2-D arrays on NVIDIA GPUs and SIMD CPUs\n"
        f"Usage: tilewise [--version] SUBCOMMAND ...\n\nSubcommands:\n{listing}\n"
        f"{_ABOUT_ARRAYS}\n\nEach subcommand has --help, with an example.\n"
    )


def _parser(name: str) -> _Parser:
    signature = OPERATIONS.get(name)
    example = _example(signature) if signature else "frames.tif"
    parser = _Parser(
        f"tilewise {name}",
        description=signature.summary if signature else _ABOUT_INFO,
        epilog=f"{_ABOUT_ARRAYS}\n\nExample:\n  tilewise {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(operation=name.replace("-", "_"))
    if signature:
        _add_record(parser, signature)
        _add_own(parser, name, signature)
    else:
        parser.add_argument("array", nargs="?", help="Print its shape and type")
    return parser


def _example(signature: Any) -> str:
    needed = [each for i, each in enumerate(signature.inputs) if i < 2 or not each.is_optional]
    words = [_EXAMPLES.get(each.name, _ROLES[each.role][1]) for each in needed]
    words += [f"--{option.name} 5" for option in signature.options if option.is_required]
    return " ".join([*words, "-o", "out.csv" if measures(signature) else "out.npy"])


def _add_record(parser: _Parser, signature: Any) -> None:
    for place, each in enumerate(signature.inputs):
        shape = _ROLES[each.role][0]
        if each.is_optional and place >= 2:
            parser.add_argument(f"--{each.name}", metavar="ARRAY", help=shape)
        elif each.is_optional or each.name == "reference":  # --pairs takes a reference's place.
            parser.add_argument(each.name, nargs="?", help=shape)
        else:
            parser.add_argument(each.name, help=shape)
    for option in signature.options:
        if option.type != "lattice":
            _add_option(parser, option)
    for result in signature.results:
        if result.has_batch and result is not main_result(signature):
            about = f"Write the {result.name}"
            parser.add_argument(f"--{result.name}", metavar="FILE", help=about)


def _add_option(parser: _Parser, option: Any) -> None:
    spelling = option.name.replace("_", "-")
    add = functools.partial(parser.add_argument, dest=option.name, default=option.fallback)
    if option.type == "flag" and option.fallback:
        about = f"Do not {option.help[0].lower()}{option.help[1:]}"
        add(f"--no-{spelling}", action="store_false", help=about.replace("%", "%%"))
        return
    about = option.help.replace("%", "%%") + (f": {', '.join(option.words)}" * bool(option.words))
    if option.type == "flag":
        add(f"--{spelling}", action="store_true", help=about)
        return
    readers: dict[str, tuple[str, Any]] = {
        "number": ("NUMBER", float),
        "word": ("NAME", str),
        "size": ("SIZE", functools.partial(_pair, int)),
        "per_axis": ("SIZE", functools.partial(_pair, float)),
    }
    kind, read = readers[option.type]
    if option.fallback is not None:
        sides = option.fallback if isinstance(option.fallback, tuple) else [option.fallback]
        about += f" (default {','.join(map(str, dict.fromkeys(sides)))})"
    add(f"--{spelling}", metavar=kind, type=read, required=option.is_required, help=about)


def _add_own(parser: _Parser, name: str, signature: Any) -> None:
    """The options that the library does not have."""
    add = parser.add_argument
    parser.set_defaults(axis=None, bank=False, has_bank=False, pairs=False, aligned=None, plot=None)
    parser.set_defaults(channel_axis=None)
    if "channel_axis" in signature.keywords:
        about = "Of the colours, which the other arrays then share: -1, -3 or none"
        add("--channel-axis", metavar="AXIS", type=axis_or_none, help=about)
    if signature.inputs[0].role == "stack":
        add("--axis", type=int, help="Which of the stack's axes is K, counting from 0")
    elif name in ("track", "align"):
        add("--aligned", metavar="FILE", help="Write the images, laid on the reference")
        for option in _core.signatures["remap"].options:
            _add_option(parser, option)
    elif len(signature.inputs) > 1:
        first, second = (each.name for each in signature.inputs[:2])
        parser.set_defaults(has_bank=True)
        add("--bank", action="store_true", help=f"Pair each of {first} with each of {second}")
    if name == "track":
        add("--pairs", action="store_true", help="Take each frame against the one before")
        add(
            "--show",
            choices=["arrows", "speed", "strain", "vorticity"],
            default="arrows",
            help="What --plot draws",
        )
    if measures(signature):
        add("--plot", metavar="FILE", help="Draw the motion, as .png, .pdf or .svg")
    formats = ".npy, .mat, .tif, .png, .fits, .h5, .zarr or .csv (default: print the result)"
    add("-o", "--output", metavar="FILE", help=formats)
    about_7_3 = "Write .mat as version 7.3 (default: only from 2 GB on)"
    add("--v7.3", dest="mat_7_3", action="store_true", help=about_7_3)
    add("--dtype", metavar="TYPE", help="Of the result, such as float64, uint8, uint16 or float16")
    add("--device", metavar="NAME", help="cpu (default), cuda, or such as cuda:1")
    add("--threads", type=int, metavar="N", help="On the CPU (default: every core)")


def axis_or_none(text: str) -> int | str:
    """argparse puts this name in its message."""
    return "none" if text.lower() == "none" else int(text)


def _pair(kind: type, text: str) -> tuple[Any, Any]:
    """From "5", "3,5", "3x5" or "(3, 5)"."""
    try:
        sides = [kind(side) for side in re.split("[,xX ]+", text.strip("([ ,])"), maxsplit=1)]
    except ValueError:
        number = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(
            f"'{text}' must be a {number}, or ROWS,COLUMNS such as 3,5"
        ) from None
    return sides[0], sides[-1]


def _respelt(words: list[str], signature: Any) -> list[str]:
    """What people type, and argparse would not take."""
    options = signature.options if signature else ()
    sizes = [f"--{option.name}" for option in options if option.type == "size"]
    respelt: list[str] = []
    for word in words:
        if len(respelt) > 1 and respelt[-2] in sizes and respelt[-1].isdigit() and word.isdigit():
            respelt[-1] += f",{word}"  # --size 3 5
        else:  # After a space, a minus starts a number and not an option.
            respelt.append(" " + word if re.match(r"-([\d.]|inf|Inf)", word) else word)
    return respelt
