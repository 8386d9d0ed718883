"""What an op costs, from its shapes: multiply-accumulates, and the bytes of its results and weights."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from tfviz.ir.analysis import linalg_products, products
from tfviz.ir.model import Module, Op, Value
from tfviz.ir.types import shaped_type

# An op of any other dialect may contain a matrix product.
_KNOWN_DIALECTS = re.compile(
    r"(tf|tf_\w+|tfl|tosa|[cm]hlo|stablehlo|linalg|tensor|memref|bufferization|arith|math|complex|index|shape"
    r"|quant\w*|builtin|func|scf|cf|affine|vector|llvm|ub|ml_program|iree_tensor_ext|(hal|flow)\.tensor"
    r"|util\.global)\..*"
)
_HIDES_PRODUCTS = re.compile(
    r"tf\..*(Conv(?!ert)|MatMul|Dot|LSTM|GRU|RNN|XlaCallModule).*"
    r"|(tfl|tosa|\w+hlo)\..*(conv(?!ert)|dot|lstm|rnn|svdf|custom|composite).*|linalg\.winograd.*"
)
_PLAIN_CUSTOM_CALLS = re.compile(r'[@"](shape_assertion|Sharding|mhlo\.(topk|erf|tan))\b')
# These occur in loops over scalars or vectors, where it is unknown which belong to a matrix product.
_MULTIPLICATIONS = re.compile(
    r"(arith|complex|math|vector|llvm(\.intr)?)\.(mul[fi]?|fmul|fma|fmuladd|contract|outerproduct)"
)
_LOOPS = re.compile(r"tf\.While(Region)?|tosa\.while_loop|\w+\.(while|for|forall|parallel)")
_BITS = re.compile(r"(complex<)?(?:[su]?i|[bt]?f)(\d+).*")
_WITHOUT_DATA = ("none", "!tf_executor.", "!tosa.shape", "!shape.", "!stablehlo.token", "!mhlo.token")


def is_product(op: Op) -> bool:
    """Whether the op is a matrix product or a convolution on tensors."""
    return products.has_formula(op.name) and len(op.operands) >= 2 and bool(op.results)


def multiply_accumulates(op: Op) -> int | None:
    """Returns the multiply-accumulates of a matrix product or a convolution, and 0 for any other known op.

    Returns None if the count is unknown: for an unknown size, an op that may contain a product, a scalar
    multiplication in a loop, and a loop around a product. The ops in a loop's body count for one iteration.
    """
    kind = _kind(op.name)
    if not kind:
        return 0
    if kind == "loop":
        return None if op in _ops_around_products(op.module) else 0
    if kind == "multiplication":
        is_elementwise = op.parent is not None and op.parent.dialect == "linalg"
        is_counted = is_elementwise or all(x.tensor or x.type == "index" for x in op.results)
        return 0 if is_counted else None
    if kind == "call":
        callees = [op.module.functions.get(name) for name in op.callees]
        is_external = not callees or not all(function and function.regions for function in callees)
        return None if is_external and any(shaped_type(x.type) for x in op.operands) else 0
    if kind == "opaque":
        is_idle = op.is_structure or op.is_constant or not op.operands or _PLAIN_CUSTOM_CALLS.search(op.body)
        return 0 if is_idle else None
    try:
        return linalg_products.count(op) if op.dialect == "linalg" else products.count(op)
    except (AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError):
        # A size is unknown, or a dump holds an op that contradicts itself.
        return None


@lru_cache(maxsize=4096)
def _kind(name: str) -> str:
    if products.has_formula(name) or linalg_products.has_formula(name):
        return "product"
    if name == "func.call":
        return "call"
    if _LOOPS.fullmatch(name):
        return "loop"
    if _MULTIPLICATIONS.fullmatch(name):
        return "multiplication"
    return "opaque" if _HIDES_PRODUCTS.fullmatch(name) or not _KNOWN_DIALECTS.fullmatch(name) else ""


@lru_cache(maxsize=2)
def _ops_around_products(module: Module) -> set[Op]:
    """Returns the ops that hold or call a product, or an op that may hide one."""
    callers = _callers(module)
    waiting = [op for op in module.ops if _kind(op.name) != "loop" and multiply_accumulates(op) != 0]
    found: set[Op] = set()
    while waiting:
        op = waiting.pop()
        outer = {*callers.get(op, ()), *([op.parent] if op.parent else [])} - found
        found |= outer
        waiting += outer
    return found


def _callers(module: Module) -> dict[Op, list[Op]]:
    callers = defaultdict(list)
    for op in module.ops:
        if not op.is_constant:
            for name in op.callees:
                if name in module.functions:
                    callers[module.functions[name]].append(op)
    return callers


@lru_cache(maxsize=2)
def _runs(module: Module) -> dict[Op | None, int]:
    """Returns how often each function runs, counting one iteration per loop. Recursion makes it unknown."""
    callers = _callers(module)
    functions = {op: [call.function for call in callers[op]] for op in module.ops if op.is_function}
    runs: dict[Op | None, int] = {None: 1}
    with suppress(CycleError):
        for function in filter(None, TopologicalSorter(functions).static_order()):
            outer = functions.get(function)
            runs[function] = sum(runs[caller] for caller in outer) if outer else int(not function.is_private)
    return runs


def macs_of(ops: Iterable[Op]) -> int | None:
    """Returns the sum for `ops`, each as often as its function is called, or None if a part is unknown."""
    total = 0
    for op in ops:
        if (count := multiply_accumulates(op)) != 0:
            runs = _runs(op.module).get(op.function)
            if runs is None or (count is None and runs):
                return None
            total += runs * (count or 0)
    return total


def bytes_of(value: Value) -> int | None:
    """Returns the size of a value's data, or None where its type does not give that."""
    if value.type.startswith(_WITHOUT_DATA):
        return 0
    shaped = shaped_type(value.type)
    if shaped is not None and not shaped.is_static:
        return None
    element = shaped.stored.element if shaped else value.type
    if (found := _BITS.fullmatch("i64" if element == "index" else element)) is None:
        return None
    bits = (8 if element == "i1" else int(found[2])) * (2 if found[1] else 1)
    return -(-(shaped.element_count if shaped else 1) * bits // 8)
