"""Tells which literals of a lowering hold a variable's values, or values that passes computed from them.

Folded constants lose their location, but the ops that use them keep theirs. So the import tells which source
nodes take a variable's value, and a literal that later appears at one of those counts as the variable's.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from enum import Flag, auto
from functools import cached_property, reduce
from operator import or_

import numpy as np

from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.analysis.flow import SHAPE_READERS, flow_of
from tfviz.ir.attributes import dense_array
from tfviz.ir.constants.elision import is_elided
from tfviz.ir.constants.literals import ValueLiteral, literals
from tfviz.record.model import Record

_GLOBALS = ("tf_saved_model.global_tensor", "ml_program.global")
_ASSIGNMENTS = ("tf.AssignVariableOp", "tfl.assign_variable")
_READS = (
    "tf.ReadVariableOp",
    "tf.ResourceGather",
    "tf.ResourceGatherNd",
    "tfl.read_variable",
    "ml_program.global_load",
    "ml_program.global_load_const",
)
# Shapes, axes and permutations have these types.
_WIDE_INTEGERS = ("i32", "i64")
_NO_ELEMENTS = ("index", "")
# A number of few digits is more likely a count or a size.
_DISTINCTIVE_NUMBER = re.compile(r"(?<=[ \[`])-?(?=[\d.]{4})\d+(?:\.\d+)?(?:e[-+]\d+)?(?![\w/]|\.\d)")

_Identity = tuple[Hashable, bool]
"""The distinct values of a literal, and whether they are wide integers."""


class Exposure(Flag):
    """The kinds of literal that a variable's values can end in."""

    NONE = 0
    TENSORS = auto()
    WIDE_INTEGERS = auto()
    ATTRIBUTES = auto()


class VariableValues:
    """Decides which literals are private. The first step with a value decides for all later steps."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._stand_ins = frozenset(record.stand_ins)

    @property
    def has_any(self) -> bool:
        """Whether the import has the values of some variable, and not only stand-ins."""
        return bool(self._real_variables)

    def is_private(self, literal: ValueLiteral) -> bool:
        """Returns whether `literal`, which is from a snapshot, gives a variable's values away."""
        return self._can_be_private(literal) and self._privacy.get(_key(literal), False)

    def may_be_private(self, literal: ValueLiteral) -> bool:
        """Returns whether a literal from outside the snapshots, such as in a diagnostic, may be private."""
        if not self._variables or not self._can_be_private(literal):
            return False
        verdict = self._privacy.get(_key(literal))
        if verdict is not None:
            return verdict
        has_integers = any(not _is_float(own.element) for _, own in self._variables)
        return not self._is_public(literal) and (has_integers or literal.element not in _WIDE_INTEGERS)

    def without_numbers(self, text: str) -> str:
        """Returns the message `text` without the private numbers that it quotes, as a mismatch may."""
        if not self._real_variables:
            return text
        return _DISTINCTIVE_NUMBER.sub(
            lambda number: "(elided)" if _rounded(float(number[0])) in self._numbers else number[0], text
        )

    @cached_property
    def _numbers(self) -> set[float]:
        private = (key[0] for key, is_private in self._privacy.items() if is_private)
        numbers = [number for values in private if isinstance(values, tuple) for number in values]
        for op, _ in self._real_variables:
            # A table of ids would take every count and size out of the messages.
            is_table = (
                bool(op.results) and not op.results[0].is_float and op.origin not in self._record.variables
            )
            if (
                not is_table
                and (values := dense_array(op.literal)) is not None
                and values.dtype.kind != "c"
                and any(values.strides)
            ):
                numbers += values.reshape(-1).tolist()
        return set(map(_rounded, numbers))

    @cached_property
    def _import(self) -> Module:
        return parse(self._record.steps[0].ir)

    @cached_property
    def _variables(self) -> list[tuple[Op, ValueLiteral]]:
        """The ops of the import that hold a variable's value or its stand-in, each with its literal.

        A large constant counts as a variable, since a pass may split it into small ones.
        """
        text, nodes = self._record.steps[0].ir, set(self._record.variables)
        large = {literal.text for literal in literals(text) if literal.is_large}
        if not nodes and not large and not any(name in text for name in (*_GLOBALS, *_ASSIGNMENTS)):
            return []
        holders = [
            op
            for op in self._import.ops
            if op.name in _GLOBALS
            or (op.is_constant and (op.origin in nodes or op.literal.rpartition(" : ")[0] in large))
        ]
        for op in self._import.ops:
            if op.name in _ASSIGNMENTS and op.operands:
                assigned = flow_of(self._import).sources(op.operands[-1])
                holders += [value.producer for value in assigned if value.producer and value.is_constant]
        return [(op, literal) for op in holders for literal in literals(op.module.aliases.expand(op.body))]

    @cached_property
    def _real_variables(self) -> list[tuple[Op, ValueLiteral]]:
        return [
            (op, literal)
            for op, literal in self._variables
            if not is_elided(literal.text) and (literal.is_large or self._can_be_private(literal))
        ]

    def _can_be_private(self, literal: ValueLiteral) -> bool:
        """Rules out stand-ins, zeros, ones and the limits of a type, which say nothing about a model."""
        if literal.is_large or literal.element in _NO_ELEMENTS or is_elided(literal.text):
            return False
        if literal.values is None:
            return literal.count > 0
        if len(distinct := _distinct(literal)) != 1:
            return bool(distinct)
        is_stand_in = literal.values.item(0) in self._stand_ins
        return not (is_stand_in or distinct[0] in (0, 1) or abs(distinct[0]) >= np.finfo("float32").max)

    @cached_property
    def _public(self) -> set[Hashable]:
        """The values of the import's ordinary constants and attributes."""
        holders = {op for op, _ in self._variables}
        return {
            _key(literal)[0]
            for literal, op in _located(self._import)
            if op not in holders and not literal.is_large
        }

    def _is_public(self, literal: ValueLiteral) -> bool:
        return _key(literal)[0] in self._public or _is_permutation(literal)

    @cached_property
    def _privacy(self) -> dict[_Identity, bool]:
        if not self._real_variables:
            return {}
        verdicts: dict[_Identity, bool] = {
            _key(own): True for _, own in self._real_variables if not own.is_large
        }
        inferred = {step.ir for step in self._record.steps if step.is_of_converter}
        start = self._record.tflite_start if self._record.accuracy else None
        integers = {step.ir for step in self._record.steps[start:]} if start else set()
        for text in dict.fromkeys(step.ir for step in self._record.steps):
            new = {
                _key(literal)
                for literal in literals(text, with_scalars=True)
                if self._can_be_private(literal)
                and _key(literal) not in verdicts
                and not self._is_public(literal)
            }
            if new:
                verdicts |= self._judged(parse(text), new, text in inferred, text in integers)
        return verdicts

    def _judged(
        self, module: Module, keys: Collection[_Identity], is_inferred: bool, is_quantized: bool
    ) -> dict[_Identity, bool]:
        exposures = self._exposures_in(module)
        if is_quantized:
            # A quantized bias is an `i32`, as a shape is.
            exposures = {origin: own and own | Exposure.WIDE_INTEGERS for origin, own in exposures.items()}
        # An op without a known origin may come from any node.
        exposures[""] = _combined(exposures.values())
        if is_inferred:
            # An origin that may be wrong must not clear a value.
            exposures = {"": exposures[""]}
        verdicts = dict.fromkeys(keys, False)
        for literal, op in _located(module):
            if not literal.is_large and _key(literal) in verdicts:
                found = _combined(exposures[origin] for origin in _origins_of_users(op, exposures))
                verdicts[_key(literal)] |= _needed_exposure(literal, op) in found
        return verdicts

    def _exposures_in(self, module: Module) -> dict[str, Exposure]:
        """Returns the exposure of each source node. A node that is gone passes its own to its neighbours."""
        exposures = dict(self._exposures)
        present = {origin for op in module.ops if not op.is_constant for origin in op.origins}
        waiting = [origin for origin, exposure in exposures.items() if exposure]
        for origin in waiting:
            if origin in present:
                continue
            for neighbour in self._neighbours[origin]:
                if exposures[origin] not in exposures[neighbour]:
                    exposures[neighbour] |= exposures[origin]
                    waiting.append(neighbour)
        return exposures

    @cached_property
    def _neighbours(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for op in self._import.ops:
            for producer in {value.inner.producer for value in op.operands}:
                if op.origin and producer and producer.origin and not producer.is_constant:
                    found[op.origin].add(producer.origin)
                    found[producer.origin].add(op.origin)
        return found

    @cached_property
    def _exposures(self) -> dict[str, Exposure]:
        """The exposure of each source node of the import. The empty name is for ops without a location."""
        flow, derived = flow_of(self._import), self._derived()
        # Only a value with one distinct element can become an attribute.
        has_splats = any(own.count > 1 and len(_distinct(own)) == 1 for _, own in self._real_variables)
        exposures = {origin: Exposure.NONE for op in self._import.ops for origin in op.origins}
        for op in self._import.ops:
            for value in (source for operand in op.operands for source in flow.sources(operand)):
                if value in derived:
                    exposure = Exposure.TENSORS
                    if not _is_float(value.element) and value.element != "i1":
                        exposure |= Exposure.WIDE_INTEGERS
                    if has_splats or all(size == 1 for size in value.sizes):
                        exposure |= Exposure.ATTRIBUTES
                    for origin in op.origins or ("",):
                        exposures[origin] = exposures.get(origin, Exposure.NONE) | exposure
        return exposures

    def _derived(self) -> set[Value]:
        """Returns the values of the import that depend on a variable and on no input."""
        module, flow = self._import, flow_of(self._import)
        starts = [value for op, _ in self._real_variables for value in op.results]
        reads = []
        if any(op.name in (*_GLOBALS, *_ASSIGNMENTS) for op in module.ops):
            # Any read may be one of a variable that is not frozen yet.
            reads = [value for op in module.ops if op.name in _READS for value in op.results]

        def computes(op: Op, at: int) -> bool:
            return op.name not in SHAPE_READERS

        public = (function for function in module.functions.values() if not function.is_private)
        inputs = [value for function in public for value in function.arguments if not value.holds("resource")]
        varying = set(flow.downstream(inputs, computes))
        return set(
            flow.downstream(
                [*starts, *reads], lambda op, at: computes(op, at) and varying.isdisjoint(op.results)
            )
        )


def _located(module: Module) -> Iterator[tuple[ValueLiteral, Op | None]]:
    """Yields each literal with the op that spells it, or with None where an alias does."""
    pieces = sorted(((*piece, op) for op in module.ops for piece in op.pieces), key=lambda piece: piece[0])
    starts = [start for start, _, _ in pieces]
    for literal in literals(module.text, with_scalars=True):
        at = bisect(starts, literal.start) - 1
        yield literal, pieces[at][2] if at >= 0 and literal.start < pieces[at][1] else None


def _origins_of_users(op: Op | None, known: Collection[str]) -> list[str]:
    """Returns the source nodes that use a literal of `op`. One that is not `known` has an empty name."""
    if op is None:
        return [""]
    users = [user for value in op.results for user in value.outer.users] if op.is_constant else []
    return [
        origin
        for user in users or [op]
        for origin in [name for name in user.origins if name in known] or [""]
    ]


def _combined(exposures: Iterable[Exposure]) -> Exposure:
    return reduce(or_, exposures, Exposure.NONE)


def _needed_exposure(literal: ValueLiteral, op: Op | None) -> Exposure:
    is_attribute = literal.form == "scalar" and not (op and op.is_constant)
    needed = Exposure.ATTRIBUTES if is_attribute else Exposure.TENSORS
    # TOSA 0.80 repeats a clamp's float bounds as integers.
    return needed | Exposure.WIDE_INTEGERS if _key(literal)[1] else needed


def _key(literal: ValueLiteral) -> _Identity:
    """Returns a key for `literal` that stays the same if it is reshaped, transposed or broadcast."""
    is_wide = literal.element in _WIDE_INTEGERS and not literal.bound
    return _distinct(literal) or literal.text, is_wide


def _distinct(literal: ValueLiteral) -> tuple[float, ...]:
    if (values := literal.values) is None:
        return ()
    if values.dtype.kind not in "biu":
        with np.errstate(all="ignore"):
            values = np.nan_to_num(np.abs(values) if values.dtype.kind == "c" else values.astype("float32"))
    return tuple(sorted(set(values.reshape(-1).tolist())))


def _rounded(number: float) -> float:
    """Rounds to the digits that a message shows."""
    return float(f"{number:.7g}")


def _is_permutation(literal: ValueLiteral) -> bool:
    return literal.element in _WIDE_INTEGERS and _distinct(literal) == tuple(range(literal.count))


def _is_float(element: str) -> bool:
    return element.startswith(("f", "bf", "complex"))
