"""A case in StableHLO is a small module with a name."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from conformance.cases import KINDS, Input
from tfviz.ir.attributes import dense, integers
from tfviz.ir.types import ELEMENT_OF_DTYPE, TensorType

Operand = Input | np.ndarray


@dataclass(frozen=True, eq=False)
class ModuleCase:
    about: str
    """The op whose row of the table it counts in."""
    name: str
    inputs: Sequence[Input]
    module: Callable[[], str]
    kinds: tuple[str, ...] = KINDS
    slack: float = 0.0

    def __repr__(self) -> str:
        return self.name

    def calls(self) -> list[list[np.ndarray]]:
        """Returns one list of arguments for each kind of values, the same on every run."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [[each.draw(kind, rng) for each in self.inputs] for kind in self.kinds]


def tensor(shape: Sequence[int], dtype: str) -> str:
    return str(TensorType(tuple(map(int, shape)), ELEMENT_OF_DTYPE[dtype]))


def op_case(
    op: str,
    form: str,
    operands: Sequence[Operand],
    results: str | Sequence[str],
    region: str = "",
    kinds: tuple[str, ...] = KINDS,
    slack: float = 0.0,
    **attributes: object,
) -> ModuleCase:
    """Returns the case of one op in generic form. Lists become arrays, and numbers `i64`."""
    names = [f"%x{at}" for at in range(len(operands))]
    types = [tensor(x.shape, str(x.dtype)) for x in operands]
    arguments = (
        f"{name}: {type}"
        for name, type, x in zip(names, types, operands, strict=True)
        if isinstance(x, Input)
    )
    lines = [
        f"{name} = stablehlo.constant {dense(x)}"
        for name, x in zip(names, operands, strict=True)
        if not isinstance(x, Input)
    ]
    given = [results] if isinstance(results, str) else results
    returned, listed = ", ".join(f"%y{at}" for at in range(len(given))), ", ".join(given)
    stated = ", ".join(f"{key} = {_attribute(value)}" for key, value in attributes.items())
    body = f"({{\n{region}\n}})" if region else ""
    call = f'"stablehlo.{op}"({", ".join(names)}) {body} {{{stated}}}'
    lines.append(f"{returned} = {call} : ({', '.join(types)}) -> ({listed})")
    text = "\n".join(
        [
            f"func.func @main({', '.join(arguments)}) -> ({listed}) {{",
            *lines,
            f"return {returned} : {listed}",
            "}",
        ]
    )
    inputs = [x for x in operands if isinstance(x, Input)]
    return ModuleCase(f"stablehlo.{op}", f"{op} {form}".strip(), inputs, lambda: text, kinds, slack)


def _attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return dense(value)
    if isinstance(value, list | tuple):
        return integers(value)
    return (
        f"{value} : i64" if type(value) is int else str(value).lower() if type(value) is bool else str(value)
    )


def body(op: str, dtype: str, operands: str = "%a, %b") -> str:
    """Returns the region that applies `op` to its two arguments, or with no `op` gives the second."""
    scalar = tensor((), dtype)
    lines = [f"%c = stablehlo.{op} {operands} : {scalar}"] if op else []
    return "\n".join(
        [f"^bb0(%a: {scalar}, %b: {scalar}):", *lines, f"stablehlo.return {'%c' if op else '%b'} : {scalar}"]
    )


def neutral(op: str, dtype: str) -> np.ndarray:
    if dtype == "bool":
        return np.array(op in ("and", "multiply", "minimum"))
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if "int" in dtype else (-np.inf, np.inf)
    return np.array({"multiply": 1, "maximum": ends[0], "minimum": ends[1], "and": -1}.get(op, 0)).astype(
        dtype
    )
