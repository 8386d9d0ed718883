"""Variations of an op's attributes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tfviz.engine.definitions import Definition
from tfviz.ir.attributes import decode
from tfviz.ir.parsing.syntax import quote
from tfviz.probing.specs import OpSpec
from tfviz.probing.variations.model import Variation
from tfviz.probing.variations.slices import without_mask
from tfviz.wording import code, listed

_MERE_BOUNDS = ("begin_mask", "end_mask")
# Attributes such as adj_y and transpose_a name their operand by its letter.
_OPERAND_OF_SUFFIX = {"_x": 0, "_a": 0, "_y": 1, "_b": 1}


def omitted_attributes(spec: OpSpec, definition: Definition) -> Iterator[Variation]:
    if names := listed(name for name in definition.defaults if name not in spec.attributes):
        yield Variation(
            "the attributes that it omits",
            f"without {names}",
            "with every attribute spelled out",
            f"Spell out {names}, even with their default values.",
            lambda spec: replace(spec, attributes=definition.defaults | spec.attributes),
        )


def attributes(spec: OpSpec, definition: Definition, is_set: bool) -> Iterator[Variation]:
    """Varies the flags that are off, which seldom matter, or with `is_set` every other attribute."""
    for name, text in spec.attributes.items():
        if (text != "false") != is_set or name in _MERE_BOUNDS:
            continue
        for other in _other_values(spec, text, definition.choices.get(name, ())):
            now, then = (code(f"{name} = {value.partition(' : ')[0]}") for value in (text, other))
            yield Variation(
                code(name),
                f"with {now}",
                f"with {then}",
                f"Write the op so that it has {then}, and do the rest with ops of its own.",
                without_mask(name) or partial(_with_attribute, name=name, text=other),
            )


def _other_values(spec: OpSpec, text: str, choices: tuple[str, ...]) -> list[str]:
    value = decode(text)
    if text in ("true", "false"):
        return ["false" if value else "true"]
    if isinstance(value, int):
        others = dict.fromkeys([value % spec.axes if value < 0 else 0, 0])
        return [re.sub(r"-?\d+", str(other), text, count=1) for other in others if other != value]
    if isinstance(value, list) and all(isinstance(item, int) for item in value):
        return [str([1] * len(value))] if any(item != 1 for item in value) else []
    return [quote(choice) for choice in choices if quote(choice) != text]


def _with_attribute(spec: OpSpec, name: str, text: str) -> OpSpec:
    varied = spec.with_attribute(name, text).to_infer()
    position = _OPERAND_OF_SUFFIX.get(name[-2:])
    if name.startswith(("adj", "transpose")) and position is not None:
        rank = spec.operands[position].type.rank or 0
        return _permuted(varied, position, [*range(rank - 2), rank - 1, rank - 2])
    if name == "data_format":
        old, new = decode(spec.attributes[name]), decode(text)
        if sorted(old) == sorted(new):
            return _in_layout(varied, [old.index(letter) for letter in new])
    if name == "padding" and "explicit_paddings" in spec.attributes:
        return varied.with_attribute("explicit_paddings", "[]")
    return varied


def _in_layout(spec: OpSpec, order: list[int]) -> OpSpec:
    for name, text in spec.attributes.items():
        if isinstance(value := decode(text), list) and len(value) == len(order):
            spec = spec.with_attribute(name, str([value[axis] for axis in order]))
    return _permuted(spec, 0, order)


def _permuted(spec: OpSpec, position: int, order: list[int]) -> OpSpec:
    shape = spec.operands[position].type.shape
    if shape is None or len(shape) != len(order):
        return spec
    return spec.reshaped(position, [shape[axis] for axis in order])
