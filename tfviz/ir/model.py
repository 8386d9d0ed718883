"""The classes of a parsed module. Modules are cached and shared, so they must never be changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tfviz.ir.attributes import decode, dense_array
from tfviz.ir.parsing import forms, stated_types
from tfviz.ir.parsing.inferred_types import infer_types
from tfviz.ir.parsing.syntax import BLOCK_USE, SYMBOL_USE, unquote, without_locations
from tfviz.ir.tracking.locations import Aliases
from tfviz.ir.types import Quantization, Shape, TensorType, tensor_type

_CONSTANT_SUFFIXES = (
    ".Const",
    ".const",
    ".constant",
    ".const_shape",
    ".pseudo_const",
    ".pseudo_qconst",
    ".no_value",
)
_STRUCTURE_SUFFIXES = (".module", ".func", ".return", ".yield", ".Yield", ".fetch")


class Value:
    """An SSA value: an op's result or a block's argument. Treat it as read-only.

    name: its name in the text, such as `%0`.
    type: its MLIR type as text, or "" if neither its op's custom form nor the ops around it show that.
    shape: a tensor's sizes, with None for an unknown one. None for an unknown rank or another type.
    element: a tensor's element type, such as `f32`, or "" for another type.
    constant: its NumPy array if it is a constant whose data is in the text, or else None.
    producer: the op that defines it, or None for a block argument.
    position: its index among that op's results, or among the block's arguments.
    users: the ops that take it as an operand, once for each use.

    Example:
        [relu] = run.steps[0].ops("tf.Relu")
        [result] = relu.results
        print(result.type, [user.name for user in result.users])
    """

    __slots__ = ("_type", "block", "name", "position", "producer", "users")

    def __init__(self, name: str, producer: Op | None, block: Block, position: int, type: str = "") -> None:
        self.name = name
        self.producer = producer
        self.block = block
        self.position = position
        self.users: list[Op] = []
        self._type = type

    @property
    def type(self) -> str:
        """The value's type, or "" where a custom form does not show it."""
        if stated := self.stated_type:
            return stated
        op = self.producer or self.block.owner
        return op.module.inferred_types.get(self, "") if op else ""

    @property
    def stated_type(self) -> str:
        """The type that the value's own definition states, or ""."""
        if not self._type and self.producer is not None:
            written = self.producer.written_types
            for value, type in zip(self.producer.results, written, strict=False):
                value._type = "" if type.startswith("%") else type
        return self._type

    @property
    def tensor(self) -> TensorType | None:
        return tensor_type(self.type)

    @property
    def element(self) -> str:
        return self.tensor.element if self.tensor else ""

    @property
    def is_float(self) -> bool:
        return self.tensor is not None and self.tensor.is_float

    @property
    def quantization(self) -> Quantization | None:
        return self.tensor.quantization if self.tensor else None

    @property
    def shape(self) -> Shape | None:
        return self.tensor.shape if self.tensor else None

    @property
    def sizes(self) -> tuple[int, ...]:
        """The static shape, or `()` if the value is not a tensor of static shape."""
        return self.tensor.sizes if self.tensor and self.tensor.is_static else ()

    @property
    def inner(self) -> Value:
        """The value that an executor island or graph yields as this result, or else this value."""
        value = self
        while value.producer and value.position < len(yielded := value.producer.yielded):
            value = yielded[value.position]
            if value is self:
                break
        return value

    @property
    def outer(self) -> Value:
        """The result of the island that wraps this value's op, or else this value."""
        op = self.producer
        return op.parent.results[self.position] if op and op.is_wrapped and op.parent else self

    @property
    def is_constant(self) -> bool:
        return bool((producer := self.inner.producer) and producer.is_constant)

    @property
    def constant(self) -> np.ndarray | None:
        """The value of a constant, read-only. None for any other value, and for elided or blob weights."""
        producer = self.inner.producer
        return dense_array(producer.literal) if producer and producer.is_constant else None

    def holds(self, handle: str) -> bool:
        """Whether the type has `!tf_type.<handle>`, where `handle` is `resource`, `variant` or `string`."""
        return f"!tf_type.{handle}" in self.type

    def __repr__(self) -> str:
        return f"<Value {self.name}: {self.type}>"


class Block:
    """A list of ops with its arguments. `owner` is the op whose region holds it, or None at the top."""

    __slots__ = ("arguments", "label", "line", "ops", "owner", "region")

    def __init__(self, owner: Op | None) -> None:
        self.owner = owner
        self.label = ""
        """The block's label, such as `^bb1`, or "". `line` is the line that the label is on."""
        self.line = 0
        self.region: Region | None = None
        self.arguments: list[Value] = []
        self.ops: list[Op] = []


class Region:
    """The blocks of one region of an op. `labelled` maps labels such as `^bb1` to blocks."""

    __slots__ = ("blocks", "labelled")

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.labelled: dict[str, Block] = {}


# The same small constants recur in every layer and every step.
_attributes_of_short = lru_cache(maxsize=4096)(forms.attributes)


@lru_cache(maxsize=4096)
def _traits(name: str) -> tuple[str, bool, bool, bool]:
    is_constant, is_structure = name.endswith(_CONSTANT_SUFFIXES), name.endswith(_STRUCTURE_SUFFIXES)
    return name.partition(".")[0], name.endswith(".func"), is_constant, is_structure


class Op:
    """One operation of a parsed module, as `Step.ops` and `Diff` give it. Treat it as read-only.

    name: its type, such as `tf.Relu`. `dialect` is the part before the first dot.
    origin: the source node that it came from, such as `block/relu`. If its location names no node, this
        is `line:column`, or "" without that too. `origins` has all the nodes of a fused op.
    text: its MLIR text, without locations and with `{...}` for each region.
    attributes: each attribute's name mapped to its MLIR text. `attribute(name)` gives a Python value.
    operands: the `Value`s that it takes.
    results: the `Value`s that it defines.
    line: the line of the module's text on which it starts, counting from 1.

    Example:
        for op in run.steps[-1].ops():
            print(op.line, op.name, op.origin, [value.type for value in op.results])
    """

    def __init__(self, module: Module, name: str, block: Block, start: int, line: int) -> None:
        self.module = module
        self.index = len(module.ops)
        self.name = name
        self.dialect, self.is_function, self.is_constant, self.is_structure = _traits(name)
        """`is_structure` is true for a module, a function and a terminator, which compute nothing."""
        self.block = block
        self.operands: list[Value] = []
        self.results: list[Value] = []
        self.regions: list[Region] = []
        self.line = self.end_line = line
        # Offsets in the module's text. `name_start` is past the results' names, and `pieces` are the
        # stretches from there to `end` that lie outside regions. An op that the text implies has none.
        self.start = self.name_start = self.end = start
        self.pieces: list[tuple[int, int]] = []
        self.written_location = ""
        self.is_generic = False
        self.is_wrapped = False

    @property
    def parent(self) -> Op | None:
        return self.block.owner

    @property
    def function(self) -> Op | None:
        """The function that holds this op."""
        parent = self.parent
        while parent is not None and not parent.is_function:
            parent = parent.parent
        return parent

    @property
    def arguments(self) -> list[Value]:
        """The block arguments of the op's first region, such as a function's parameters."""
        return self.regions[0].blocks[0].arguments if self.regions else []

    @property
    def terminator(self) -> Op:
        """The last op of a function, or of an op's first region."""
        return self.regions[0].blocks[-1].ops[-1]

    @property
    def is_private(self) -> bool:
        """Whether this function is private."""
        return self.body.startswith(f"{self.name} private") or self.attribute("sym_visibility") == "private"

    @cached_property
    def body(self) -> str:
        """The text from the op's name on, without locations and with `{...}` for each region."""
        text = "{...}".join([self.module.text[start:end] for start, end in self.pieces])
        text = text.removesuffix(self.written_location).rstrip()
        return without_locations(text) or self.name

    @property
    def text(self) -> str:
        """The op's text with its results' names, without locations and with `{...}` for each region."""
        return self.module.text[self.start : self.name_start] + self.body

    @property
    def source(self) -> str:
        """The op's whole text, with regions and with aliases expanded, for use in another module."""
        return self.module.aliases.expand(self.module.text[self.start : self.end])

    @property
    def literal(self) -> str:
        """A constant's value, as text."""
        return self.attributes.get("value") or self.attributes.get("values", "")

    def attribute(self, name: str, default: Any = None) -> Any:
        """Returns the attribute `name` as a Python value, or `default` if the op does not have it."""
        return decode(self.attributes[name]) if name in self.attributes else default

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The op's properties and attributes, each name mapped to its MLIR text."""
        text = self.module.aliases.expand(self.body)
        read = _attributes_of_short if self.is_constant and len(text) < 400 else forms.attributes
        return read(text, self.is_generic, self.is_constant)

    @cached_property
    def result_types(self) -> tuple[str, ...]:
        return tuple(value.type for value in self.results)

    @property
    def written_types(self) -> tuple[str, ...]:
        """The result types as the op's own text gives them; see `stated_types.result_types`."""
        count = len(self.results)
        if self.name in forms.EXECUTOR_WRAPPERS and self.regions:
            return (*(value.stated_type for value in self.yielded), *[forms.CONTROL_TYPE] * count)[:count]
        return stated_types.result_types(self.name, self.body, count)

    @property
    def yielded(self) -> list[Value]:
        """The values that an executor island or graph yields. Empty for any other op."""
        if self.name not in forms.EXECUTOR_WRAPPERS or not self.regions:
            return []
        ops = [op for block in self.regions[0].blocks for op in block.ops]
        return ops[-1].operands if ops and ops[-1].is_structure else []

    @property
    def location(self) -> str:
        return self.module.aliases.expand(self.written_location)

    @property
    def origins(self) -> tuple[str, ...]:
        """The source nodes that this op came from; for MLIR text without names, `line:column`."""
        return self.module.aliases.origins(self.written_location)

    @property
    def own_origins(self) -> tuple[str, ...]:
        """The op's origins without those of the calls that it was inlined at."""
        return self.module.aliases.own_origins(self.written_location)

    @property
    def successors(self) -> list[Block]:
        """The blocks that a terminator branches to."""
        labelled = self.block.region.labelled if self is self.block.ops[-1] and self.block.region else {}
        return (
            [labelled[label] for label in BLOCK_USE.findall(self.body) if label in labelled]
            if labelled
            else []
        )

    @property
    def origin(self) -> str:
        return next(iter(self.origins), "")

    @property
    def node(self) -> str:
        """The source node's name; empty where the location has only a line and a column."""
        return "" if self.origin.replace(":", "").isdecimal() and ":" in self.origin else self.origin

    @cached_property
    def symbol(self) -> str:
        """A function's name, without the `@`."""
        if not self.is_function:
            return ""
        if self.is_generic:
            return unquote(self.attributes.get("sym_name", ""))
        return next(iter(self._symbols()), "")

    @property
    def callees(self) -> tuple[str, ...]:
        """The symbols that this op refers to."""
        return () if self.is_function else self._symbols()

    def _symbols(self) -> tuple[str, ...]:
        if "@" not in self.body:
            return ()
        return tuple(unquote(name) for name in SYMBOL_USE.findall(self.body) if name)

    def walk(self) -> Iterator[Op]:
        """Yields this op, then every op inside it."""
        yield self
        for region in self.regions:
            for block in region.blocks:
                for op in block.ops:
                    yield from op.walk()

    def __repr__(self) -> str:
        return f"<Op {self.name} at {self.origin or f'line {self.line}'}>"


class Module:
    """The parsed form of the MLIR in `text`, as `parse` returns it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.ops: list[Op] = []
        """Every op in the order of the text, modules, functions and terminators too."""
        self.top = Block(None)
        self.aliases = Aliases()

    @cached_property
    def functions(self) -> dict[str, Op]:
        return {op.symbol: op for op in self.ops if op.is_function}

    @cached_property
    def entry(self) -> Op | None:
        """The entry function: `@main`, else the one marked as the entry, else the first public one."""
        return min(
            (function for function in self.functions.values() if function.regions),
            key=lambda function: (
                function.symbol != "main",
                "tf.entry_function" not in function.attributes,
                function.is_private,
            ),
            default=None,
        )

    @cached_property
    def inferred_types(self) -> dict[Value, str]:
        """The inferred type of each value whose definition does not state one."""
        return infer_types(self)

    @property
    def has_unknown_sizes(self) -> bool:
        """Whether any type may have an unknown size. This searches the text, so only False is certain."""
        return "?x" in self.text or "*x" in self.text

    def counts(self) -> Counter[str]:
        return Counter(op.name for op in self.ops)

    def dialect_counts(self) -> Counter[str]:
        """Returns op counts by dialect, without modules, functions and terminators."""
        return Counter(op.dialect for op in self.ops if not op.is_structure)


def outside_values(ops: list[Op]) -> list[Value]:
    """Returns the values that `ops` and their regions use but do not define, in the order of first use."""
    inside = {nested: None for op in ops for nested in op.walk()}
    used = (value.inner for op in inside for value in op.operands)
    return list(dict.fromkeys(value for value in used if (value.producer or value.block.owner) not in inside))
