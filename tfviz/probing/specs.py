"""One op as plain data that can be varied, and spelled as a module of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.analysis.form_keys import MOST_PARAMETERS, is_parameter_type, own_attributes
from tfviz.ir.attributes import encode, filled
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.types import TensorType, parse_tensor


@dataclass(frozen=True, eq=False)
class Operand:
    type: TensorType
    values: np.ndarray | None = None
    """The values of a constant. A scalar fills the whole shape."""
    producer: "OpSpec | None" = None
    """The op whose result at `position` it is. With neither values nor a producer, it is an argument."""
    position: int = 0

    @staticmethod
    def of(given: Any) -> "Operand":
        """Makes an argument of a type such as `3x5xf32`, a result of an `OpSpec`, or else a constant."""
        if isinstance(given, Operand):
            return given
        if isinstance(given, str):
            return Operand(parse_tensor(given))
        if isinstance(given, OpSpec):
            return Operand(given.results[0], producer=given)
        values = np.asarray(given)
        if not isinstance(given, np.ndarray | np.generic):
            values = values.astype("float32" if values.dtype.kind == "f" and values.size else "int32")
        return Operand(TensorType.of(values), values)

    @property
    def is_parameter(self) -> bool:
        """Whether the operand is small and integral, as axes, sizes and bounds are."""
        return is_parameter_type(self.type)


@dataclass(frozen=True, eq=False)
class OpSpec:
    name: str
    operands: tuple[Operand, ...]
    attributes: dict[str, str]
    results: tuple[TensorType, ...]

    @staticmethod
    def of(name: str, *operands: Any, gives: str | list[str], **attributes: Any) -> "OpSpec":
        """Makes the op `tf.NAME`, with operands as `Operand.of` takes them and Python attributes."""
        results = map(parse_tensor, [gives] if isinstance(gives, str) else gives)
        encoded = {key: encode(value) for key, value in attributes.items()}
        return OpSpec(f"tf.{name}", tuple(map(Operand.of, operands)), encoded, tuple(results))

    def with_operand(self, position: int, operand: Operand) -> "OpSpec":
        return replace(self, operands=(*self.operands[:position], operand, *self.operands[position + 1 :]))

    def with_attribute(self, name: str, text: str) -> "OpSpec":
        return replace(self, attributes=self.attributes | {name: text})

    def reshaped(self, position: int, shape: list[int | None]) -> "OpSpec":
        operand = self.operands[position]
        values = None if operand.values is None else np.array(1)
        return self.with_operand(position, Operand(operand.type.with_shape(shape), values)).to_infer()

    @property
    def axes(self) -> int:
        """How many axes a negative one counts back from: an op that adds an axis counts that too."""
        types = (*(operand.type for operand in self.operands[:1]), *self.results[:1])
        return max((type.rank or 1 for type in types), default=1)

    def to_infer(self) -> "OpSpec":
        """Returns the op without the shapes of its results, which shape inference can put back."""
        return replace(self, results=tuple(TensorType(None, result.element) for result in self.results))

    def text(self, returned: int | None = None) -> str:
        """Returns a module of the op, with the first `returned` results. Its inputs are `arguments()`."""
        builder = ModuleBuilder()
        return builder.text(self._add_to(builder, {})[:returned])

    def arguments(self) -> list[Operand]:
        free = (operand for operand in self.operands if operand.values is None)
        return list(
            dict.fromkeys(
                x
                for operand in free
                for x in (operand.producer.arguments() if operand.producer else [operand])
            )
        )

    def _add_to(self, builder: ModuleBuilder, added: "dict[Operand | OpSpec, list[Value]]") -> list[Value]:
        for operand in self.operands:
            if operand.producer and operand.producer not in added:
                added[operand.producer] = operand.producer._add_to(builder, added)
            elif not operand.producer and operand not in added:
                constant = None if operand.values is None else filled(operand.values, operand.type)
                added[operand] = [
                    builder.constant(constant, operand.type) if constant else builder.argument(operand.type)
                ]
        operands = [added[operand.producer or operand][operand.position] for operand in self.operands]
        return builder.add(self.name, operands, self.results, self.attributes)


def spec_of(op: Op) -> OpSpec | None:
    """Returns `op` as plain data, or None if it has regions, callees, or values that are not tensors."""
    operands = [operand_of(value) for value in op.operands]
    results = [value.tensor for value in op.results]
    if op.regions or op.callees or not op.is_generic or None in operands or None in results:
        return None
    return OpSpec(op.name, tuple(filter(None, operands)), own_attributes(op), tuple(filter(None, results)))


def operand_of(value: Value) -> Operand | None:
    type = value.tensor
    if type is None:
        return None
    if not value.is_constant or not type.is_static or type.dtype in (None, "string"):
        return Operand(type)
    values = value.constant if type.element_count <= MOST_PARAMETERS else None
    return Operand(type, np.array(1) if values is None else values)
