"""Reads the attributes of StableHLO ops, in the forms that the wheel prints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfviz.ir.attributes import decode, integers, parameters, whole_numbers
from tfviz.ir.model import Module, Op, Value
from tfviz.ir.parsing.syntax import STRING, end_of_item, spliced

DIALECTS = ("stablehlo", "chlo")
WRAPPER = "tf.XlaCallModule"
"""The `tf` op that holds a whole StableHLO module."""
CONTROL_FLOW = ("stablehlo.while", "stablehlo.if", "stablehlo.case")
CHLO_EXPANSION = "stablehlo-legalize-to-hlo,func.func(chlo-legalize-to-hlo),hlo-legalize-to-stablehlo"
"""The passes that spell the `chlo` ops, which no artifact may hold, in StableHLO."""

_OUTWARD = re.compile(r"stablehlo\.(infeed|outfeed|send|recv)|.*(callback|call_tf).*", re.IGNORECASE)
_LIST = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"(\d+):(\d+)(?::(\d+))?")
_LOCATION_RANGE = re.compile(rf"({STRING}:\d+:\d+) to \d*:\d+(?=\))")
_TENSOR_FOR_ARRAY = re.compile(
    r"\b(\w+_(?:dimensions|sizes|strides|dilations?|indices|padding)|edge_padding_\w+|dimensions|permutation"
    r"|strides|fft_length) = (dense<[\[\]\d, -]*> : tensor<\d+xi64>)"
)
_LAST_COMMA = re.compile(rf"({STRING})|, *}}")
_ARTIFACT = re.compile(rb"ML\xefR.{1,9}?StableHLO_v(\d+\.\d+\.\d+)\0", re.DOTALL)


def is_in(module: Module) -> bool:
    return any(op.dialect in DIALECTS for op in module.ops)


def is_in_formula(op: Op) -> bool:
    """Whether `op` is in a region that works on single elements, such as the body of a reduction."""
    parent = op.parent
    return parent is not None and parent.dialect in DIALECTS and parent.name not in CONTROL_FLOW


def without_location_ranges(text: str) -> str:
    """Returns `text` with each range of a location, which the wheel cannot parse, cut to its start."""
    return _LOCATION_RANGE.sub(r"\1", text)


def with_arrays(text: str) -> str:
    """Returns `text` with arrays for the lists of sizes and axes that were tensors until 2024."""
    return _TENSOR_FOR_ARRAY.sub(lambda found: f"{found[1]} = {integers(whole_numbers(found[2]))}", text)


def without_attributes(text: str, keys: Sequence[str]) -> tuple[str, int]:
    """Returns `text` without the attributes `keys`, wherever they are, and how many there were."""
    names = "|".join(map(re.escape, keys))
    splices = []
    for found in re.finditer(rf"{STRING}|(?<=[{{ ])({names}) = ", text) if re.search(names, text) else ():
        if found[1]:
            end = end_of_item(text, found.end())
            splices.append((found.start(), end + (text[end] == ","), ""))
    if not splices:
        return text, 0
    return _LAST_COMMA.sub(lambda found: found[1] or "}", spliced(text, splices)), len(splices)


def find_artifact(data: bytes) -> tuple[int, str] | None:
    """Returns the offset and the StableHLO version of the first portable artifact in `data`."""
    found = _ARTIFACT.search(data)
    return (found.start(), found[1].decode()) if found else None


def call_target(op: Op) -> str:
    """Returns the name that a custom call calls, and "" for another op."""
    if not op.name.endswith("hlo.custom_call"):
        return ""
    return op.attribute("call_target_name") or op.callees[0]


def reaches_out(op: Op) -> bool:
    """Whether `op` talks to the host, or calls back into the program that exported it."""
    target = call_target(op)
    has_effect = target not in ("", "shape_assertion") and op.attribute("has_side_effect", False)
    return bool(has_effect or _OUTWARD.fullmatch(target or op.name))


def numbers(op: Op, name: str) -> list[int]:
    """Returns the integers of an attribute as a flat list, which is empty if the op does not have it."""
    return np.ravel(op.attribute(name, [])).astype(int).tolist()


def fields(op: Op, name: str) -> dict[str, list[int]]:
    """Returns the dimension numbers of a gather or a scatter. A single number becomes a list too."""
    return {key: np.ravel(decode(text)).tolist() for key, text in parameters(op.attributes[name]).items()}


def dimension_pairs(op: Op, name: str) -> tuple[list[int], list[int]]:
    """Returns the left and the right operand's axes under `batching_dims` or `contracting_dims`."""
    left, right = (decode(f"[{axes}]") for axes in _LIST.findall(op.attributes.get(name, "[] x []")))
    return left, right


def slice_ranges(op: Op) -> list[range]:
    listed = _LIST.findall(op.body)[0]
    return [range(int(start), int(stop), int(step or 1)) for start, stop, step in _RANGE.findall(listed)]


def is_total_order(op: Op) -> bool:
    """Whether a comparison tells the two zeros apart, and takes NaN as the largest number."""
    return "TOTALORDER" in op.body


def reduced_operands(op: Op) -> tuple[list[Value], list[Value]]:
    """Returns the inputs and the initial values of a `reduce` or a `reduce_window`."""
    half = len(op.operands) // 2
    if op.is_generic:
        return op.operands[:half], op.operands[half:]
    return op.operands[::2], op.operands[1::2]


def layouts(op: Op) -> list[list[str]]:
    """Returns the labels of the axes of a convolution's input, kernel and result, such as `b, 0, 1, f`."""
    return [labels.replace(" ", "").split(",") for labels in _LIST.findall(op.attributes["dim_numbers"])]


@dataclass(frozen=True)
class Window:
    """The window of a convolution, along its spatial axes, or of a `reduce_window`, along all axes."""

    sizes: list[int]
    strides: list[int]
    padding: list[tuple[int, int]]
    base_dilations: list[int]
    dilations: list[int]
    is_reversed: list[int]

    @staticmethod
    def of(op: Op) -> "Window":
        if op.name == "stablehlo.reduce_window":
            sizes = numbers(op, "window_dimensions")
            keys = ("window_strides", "padding", "base_dilations", "window_dilations", "")
            lists = [numbers(op, key) for key in keys]
        else:
            labels, shape = layouts(op)[1], op.operands[1].shape or ()
            sizes = [shape[labels.index(str(axis))] or 0 for axis in range(len(labels) - 2)]
            stated = parameters(f"<{op.attributes.get('window', '{}')[1:-1]}>")
            keys = ("stride", "pad", "lhs_dilate", "rhs_dilate", "reverse")
            lists = [np.ravel(decode(stated.get(key, "[]"))).astype(int).tolist() for key in keys]
        strides, widths, base, dilations, reversal = lists
        ones, widths = [1] * len(sizes), widths or [0] * 2 * len(sizes)
        padding = list(zip(widths[::2], widths[1::2], strict=True))
        return Window(sizes, strides or ones, padding, base or ones, dilations or ones, reversal)
