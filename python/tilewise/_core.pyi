from typing import Any

version: str
signatures: dict[str, Any]
"""Each operation's record, as in signature.hpp. Inputs and results also have their `item_axes`,
and `keywords` names those of channel_axis, dtype, out and device that the operation takes."""

def run(operation: str, arguments: tuple[Any, ...], /) -> Any:
    """Take a signature's inputs, options and keywords, in that order.

    Several results come as a tuple, which ends with their lattice if one is a field.
    """

def shapes(operation: str, arguments: tuple[Any, ...], /) -> list[tuple[tuple[int, ...], str]]:
    """As `run`, with the same errors, but each input and result is only its (shape, dtype)."""

def derivatives() -> dict[str, Any]:
    """The records of adjoint.hpp, which `run` and `shapes` also take."""

def xla_handlers() -> dict[str, object]: ...
def set_num_threads(n: int, /) -> None: ...
def read_tensors_directly(tensor_type: type, framework: object, /) -> None: ...
def info() -> tuple[str, str, tuple[str, ...], int, tuple[tuple[str, int, int, int], ...], str]: ...
