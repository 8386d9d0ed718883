"""Runs in the worker: one tf-dialect op, by the TensorFlow kernel of the same name."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import tensorflow as tf

from tfviz.engine import private, purity
from tfviz.engine.op_registry import op_definition
from tfviz.ir import Module, Op
from tfviz.ir.attributes import decode
from tfviz.ir.parsing.syntax import split_list
from tfviz.ir.types import DTYPE_OF_ELEMENT, tensor_type
from tfviz.targets.runners.model import NotRun

_Kernel = tuple[Any, dict[str, Any]]
"""An op's definition, and the attributes to run it with."""


def run(op: Op, operands: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    known, key = _kernels_of(op.module), (op, *(operand.dtype for operand in operands))
    if key not in known:
        known[key] = _kernel(op, [operand.dtype for operand in operands])
    definition, attributes = known[key]
    try:
        if _needs_xla(attributes):
            return _by_xla(definition, operands, attributes)
        return private.run_kernel(definition.name, operands, attributes, len(op.results))
    except (tf.errors.OpError, TypeError, ValueError) as error:
        reason = getattr(error, "message", str(error)).strip().splitlines()[0]
        raise NotRun(f"TensorFlow cannot run {op.name}: {re.sub(r'{{.*?}} *', '', reason)}") from None


@lru_cache(maxsize=2)
def _kernels_of(module: Module) -> dict[object, _Kernel]:
    """Return the module's cache of kernels. A check runs each op many times."""
    return {}


def _kernel(op: Op, dtypes: list[tf.DType]) -> _Kernel:
    definition = op_definition(op.name.removeprefix("tf."))
    if definition is None or op.dialect != "tf":
        raise NotRun(f"TensorFlow has no kernel for {op.name}, so there is nothing to compare with.")
    if purity.draws_random_numbers(definition.name):
        raise NotRun(f"The model draws random numbers with {op.name}, so no two runs of it agree.")
    if not purity.is_harmless(definition.name):
        raise NotRun(f"The result depends on {op.name}, which reaches outside the model and so is never run.")
    # MLIR leaves out the attributes that follow from the types and the number of operands and results.
    attributes = _implied(definition.output_arg, [_dtype(value.type) for value in op.results])
    attributes |= _implied(definition.input_arg, dtypes)
    handles = [value.tensor.value_type for value in (*op.operands, *op.results) if value.tensor]
    for attribute in definition.attr:
        if attribute.name in attributes:
            continue
        if attribute.name in op.attributes:
            attributes[attribute.name] = _value(op.attributes[attribute.name], attribute.type)
        elif attribute.type == "type" and (held := next(filter(None, handles), None)):
            attributes[attribute.name] = _dtype(held.element).as_datatype_enum
    return definition, attributes


def is_pure(op: Op) -> bool:
    """Returns whether a kernel computes the op from its operands alone, and does nothing else."""
    return (
        op.dialect == "tf"
        and purity.is_pure(op.name.removeprefix("tf."))
        and not op.callees
        and bool(op.results)
    )


def _needs_xla(attributes: dict[str, Any]) -> bool:
    """Most CPU kernels for images refuse channels that come first, and dilated filters."""
    return attributes.get("data_format", "").startswith("NC") or max(attributes.get("dilations", [1])) > 1


def _by_xla(definition: Any, operands: Sequence[tf.Tensor], attributes: dict[str, Any]) -> list[tf.Tensor]:
    inputs = {
        parameter.name: operand for parameter, operand in zip(definition.input_arg, operands, strict=True)
    }
    implied = {parameter.type_attr for parameter in definition.input_arg}
    chosen = {name: value for name, value in attributes.items() if name not in implied}
    kernel = getattr(tf.raw_ops, definition.name)
    compiled = tf.function(lambda: kernel(**inputs, **chosen), jit_compile=True, autograph=False)
    return list(tf.nest.flatten(compiled()))


def _implied(parameters: Sequence[Any], dtypes: list[tf.DType]) -> dict[str, Any]:
    lists = sum(1 for parameter in parameters if parameter.number_attr or parameter.type_list_attr)
    list_length = (len(dtypes) - len(parameters) + lists) // max(lists, 1)
    codes = [dtype.as_datatype_enum for dtype in dtypes]
    attributes: dict[str, Any] = {}
    for parameter in parameters:
        length = list_length if parameter.number_attr or parameter.type_list_attr else 1
        own, codes = codes[:length], codes[length:]
        if parameter.number_attr:
            attributes[parameter.number_attr] = length
        if parameter.type_list_attr:
            attributes[parameter.type_list_attr] = own
        if parameter.type_attr and own:
            attributes[parameter.type_attr] = own[0]
    return attributes


def _dtype(type: str) -> tf.DType:
    """Returns TensorFlow's dtype for a tensor type or an element type."""
    element = tensor.element if (tensor := tensor_type(type)) else type
    for handle in ("resource", "variant"):
        if element.startswith(f"!tf_type.{handle}"):
            return tf.as_dtype(handle)
    if element not in DTYPE_OF_ELEMENT:
        raise NotRun(f"TensorFlow has no kernels for {type}.")
    return tf.as_dtype(DTYPE_OF_ELEMENT[element])


def _value(text: str, type: str) -> Any:
    if type.startswith("list(") and text.startswith("["):
        return [_value(item, type[5:-1]) for item in split_list(text[1:-1])]
    if type == "type":
        return _dtype(text).as_datatype_enum
    if type == "shape":
        sizes = re.findall(r"[\d?*]+", text.partition("<")[2])
        return tf.TensorShape(
            None if "*" in sizes else [None if size == "?" else int(size) for size in sizes]
        )
    return decode(text)
