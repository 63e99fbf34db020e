"""The hand-written functions agree with the library's records, and so does its shape query."""

import dataclasses
import inspect
import typing

import numpy as np
import pytest

import tilewise as tw
from samples import OPERATIONS, arguments, every, random
from tilewise import _core, _motion, _operations

# `points` is a method of Field, which holds two of its arguments.
PUBLIC = [name for name in _core.signatures if name != "points"]


def test_every_operation_has_a_record():
    functions = {name for name in tw.__all__ if inspect.isfunction(getattr(tw, name))}
    assert functions == {*PUBLIC, "info", "set_num_threads"}


@every(name=PUBLIC, emulated=False)
def test_names_defaults_and_words(name):
    record, empty = _core.signatures[name], inspect.Parameter.empty
    parameters = dict(inspect.signature(getattr(tw, name)).parameters)
    parameters.pop("return_score", None)  # It only picks among the results.
    options = [each for each in record.options if each.type != "lattice"]  # A Field brings that.
    expected = [
        *((each.name, None if each.is_optional else empty) for each in record.inputs),
        *((each.name, empty if each.is_required else each.fallback) for each in options),
        *((keyword, ... if keyword == "channel_axis" else None) for keyword in record.keywords),
    ]
    assert sorted(parameters) == sorted(name for name, _ in expected)
    by_position = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert by_position == [name for name, _ in expected if name in by_position]
    for each, default in expected:
        parameter = parameters[each]
        assert default in (parameter.default, (parameter.default,) * 2), parameter
    for option in record.options:
        assert option.help
        if option.type == "word":
            assert typing.get_args(parameters[option.name].annotation) == option.words


@every(name=[name for name in PUBLIC if name != "windows"], emulated=False)
def test_arguments_are_handed_on_in_the_records_order(name, monkeypatch):
    def refuse(*given):
        raise LookupError(*given)

    for module in (_motion, _operations):
        monkeypatch.setattr(module, "run", refuse)
    monkeypatch.setattr(_motion, "_guess_and_lattice", lambda guess: (guess, "guess_lattice"))
    record = _core.signatures[name]
    names = [*(each.name for each in record.inputs + record.options), *record.keywords]
    with pytest.raises(LookupError) as caught:
        getattr(tw, name)(**{each: each for each in names if each != "guess_lattice"})
    assert caught.value.args == (name, *names)


@every(operation=[*OPERATIONS, tw.locate, tw.track, tw.align], dtype=["u1", "f8"], emulated=False)
def test_the_shape_query_foretells_the_results(rng, operation, dtype):
    if operation in OPERATIONS:
        given = arguments(operation, rng, (4, 1), (3,), dtype)
    else:
        second = (3, 5, 6) if operation is tw.locate else (3, 70, 90)
        given = random(rng, (4, 1, 70, 90), dtype), random(rng, second)
    record, found = _core.signatures[operation.__name__], operation(*given)
    if dataclasses.is_dataclass(found):
        results = [getattr(found, each.name) for each in record.results]
    else:
        results = operation(*given, return_score=True) if operation is tw.align else [found]

    bound = inspect.signature(operation).bind(*given)
    bound.apply_defaults()
    names = [*(each.name for each in record.inputs + record.options), *record.keywords]
    values = map(bound.arguments.get, names)
    query = [(a.shape, a.dtype) if isinstance(a, np.ndarray) else a for a in values]
    assert _core.shapes(operation.__name__, tuple(query)) == [(a.shape, a.dtype) for a in results]
    batch_axes = [a.ndim - each.item_axes for a, each in zip(results, record.results, strict=True)]
    assert batch_axes == [2 * each.has_batch for each in record.results]


def test_the_shape_query_needs_neither_memory_nor_the_device():
    huge = ((10**6, 10**6, 10**6), "bfloat16"), ((3, 3), "float64")
    options = None, False, "linear", "constant", 0, None, "float64", None, "cuda:99"
    assert _core.shapes("warp_affine", (*huge, *options)) == [((10**6,) * 3, "float64")]
