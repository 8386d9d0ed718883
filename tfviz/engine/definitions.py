"""What TensorFlow's registry says about an op: the names of its operands, and its attributes' values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from tfviz import engine, limits
from tfviz.engine.op_registry import op_definition
from tfviz.ir.attributes import encode

_READERS: dict[str, Callable[[Any], object]] = {
    "bool": lambda value: value.b,
    "int": lambda value: value.i,
    "float": lambda value: value.f,
    "string": lambda value: value.s.decode(errors="replace"),
    "list(int)": lambda value: list(value.list.i),
}


@dataclass(frozen=True)
class Definition:
    is_registered: bool = False
    operands: tuple[str, ...] = ()
    """The operands' names. Empty if the op takes a list of tensors."""
    choices: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The values that each string attribute may have."""
    defaults: dict[str, str] = field(default_factory=dict)
    """The default of each attribute that has one, as MLIR text."""

    def operand(self, position: int) -> str:
        return f"`{self.operands[position]}`" if position < len(self.operands) else f"operand {position}"


@lru_cache(maxsize=1024)
def definition(op_name: str) -> Definition:
    name = op_name.removeprefix("tf.")
    return engine.call(
        f"{__name__}:look_up",
        name,
        returns=Definition,
        timeout=limits.pass_seconds(),
        needs=engine.Libraries.PASS_RUNNER,
    )


def look_up(name: str) -> Definition:
    """Reads an op's definition from TensorFlow's registry. Runs in the worker."""
    found = op_definition(name)
    if found is None:
        return Definition()
    has_lists = any(argument.number_attr or argument.type_list_attr for argument in found.input_arg)
    choices = {
        attribute.name: tuple(choice.decode() for choice in attribute.allowed_values.list.s)
        for attribute in found.attr
    }
    defaults = {
        attribute.name: encode(read(attribute.default_value))
        for attribute in found.attr
        if attribute.HasField("default_value") and (read := _READERS.get(attribute.type))
    }
    operands = () if has_lists else tuple(argument.name for argument in found.input_arg)
    return Definition(True, operands, choices, defaults)


@cache
def registered_ops() -> frozenset[str]:
    """Returns the names of all `tf` ops, with those that only MLIR has, such as `tf.IfRegion`."""
    names = engine.call(f"{__name__}:list_all", returns=list[str], timeout=limits.pass_seconds())
    return frozenset(f"tf.{name}" for name in (*names, "IfRegion", "WhileRegion", "CaseRegion", "LegacyCall"))


def list_all() -> list[str]:
    """Returns the names in `tf.raw_ops`. Runs in the worker."""
    import tensorflow as tf

    return [name for name in dir(tf.raw_ops) if not name.startswith("_")]
