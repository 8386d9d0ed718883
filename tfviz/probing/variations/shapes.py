"""Variations of the sizes and ranks of an op's operands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tfviz.probing.specs import Operand, OpSpec
from tfviz.probing.variations.model import Variation
from tfviz.wording import code, joined

STATIC_SHAPES = "the dynamic shapes"
# TOSA's operators take up to rank 4, and some up to 6.
_USUAL_RANK = 4
_SOME_SIZE = 8


def static_shapes(spec: OpSpec) -> Iterator[Variation]:
    dynamic = [operand.type for operand in spec.operands if not operand.type.is_static]
    if dynamic:
        advice = "Give the inputs static shapes, and run `tf-shape-inference` before legalization."
        trait = f"with the dynamic shape of {code(dynamic[0])}"
        yield Variation(STATIC_SHAPES, trait, "with static shapes", advice, _sized)


def _sized(spec: OpSpec) -> OpSpec:
    rank = max((operand.type.rank or 0 for operand in spec.operands if operand.values is None), default=0)

    def sized(operand: Operand) -> Operand:
        shape = (None,) * (rank or 2) if operand.type.shape is None else operand.type.shape
        sizes = (_SOME_SIZE if size is None else size for size in shape)
        return replace(operand, type=operand.type.with_shape(sizes))

    return replace(spec, operands=tuple(map(sized, spec.operands))).to_infer()


def empty_operands(spec: OpSpec) -> Iterator[Variation]:
    if empty := [operand.type for operand in spec.operands if 0 in (operand.type.shape or ())]:
        advice = "Leave the empty tensor out of the model."
        yield Variation(
            "the empty operand", f"with the empty {code(empty[0])}", "with no empty operand", advice, _filled
        )


def _filled(spec: OpSpec) -> OpSpec:
    for position, operand in enumerate(spec.operands):
        if operand.type.shape is not None and 0 in operand.type.shape:
            spec = spec.reshaped(position, [_SOME_SIZE if size == 0 else size for size in operand.type.shape])
    return spec


def ranks(spec: OpSpec) -> Iterator[Variation]:
    given = [len(shape) for _, shape in _data_shapes(spec)]
    if len(set(given)) > 1:
        yield Variation(
            "the difference in rank",
            f"where the operands' ranks differ ({joined(map(str, given))})",
            "with operands of equal rank",
            "Give the operands one rank first, with `tf.broadcast_to` or `tf.reshape`.",
            _with_equal_ranks,
        )
    highest = max(given, default=_USUAL_RANK)
    lower = {min(highest - 1, _USUAL_RANK), 2} if highest > 2 else set()
    for rank in sorted(lower or {highest + 1}, reverse=True):
        yield Variation(
            "the rank",
            f"at rank {highest}",
            f"at rank {rank}",
            f"Reshape its data to rank {rank} before it, and back after it.",
            partial(_at_rank, old=highest, new=rank),
        )


def _data_shapes(spec: OpSpec) -> list[tuple[int, list[int | None]]]:
    return [
        (position, list(operand.type.shape))
        for position, operand in enumerate(spec.operands)
        if operand.type.shape is not None
        and not (position and operand.is_parameter and operand.values is not None)
    ]


def _with_equal_ranks(spec: OpSpec) -> OpSpec:
    shapes = _data_shapes(spec)
    longest = max((shape for _, shape in shapes), key=len, default=[])
    for position, shape in shapes:
        if len(shape) < len(longest):
            spec = spec.reshaped(position, longest[: len(longest) - len(shape)] + shape)
    return spec


def _at_rank(spec: OpSpec, old: int, new: int) -> OpSpec:
    """Drops leading axes or adds one, also in each constant that has a row for each axis."""
    data = dict(_data_shapes(spec))
    for position, operand in enumerate(spec.operands):
        values = operand.values
        if position in data:
            if len(shape := data[position]) == old:
                spec = spec.reshaped(position, [2, *shape][-new:])
        elif values is not None and values.shape[:1] == (old,) and new < old:
            is_permutation = sorted(values.ravel()) == list(range(old))
            rows = np.arange(new)[::-1] if is_permutation else values[-new:]
            spec = spec.with_operand(position, Operand(operand.type.with_shape(rows.shape), rows))
    return spec
