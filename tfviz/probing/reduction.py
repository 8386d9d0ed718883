"""Shrinks a module for as long as it shows a fault."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.attributes import filled
from tfviz.ir.editing.isolation import isolate
from tfviz.ir.editing.rewriter import Rewriter

T = TypeVar("T")
Shows = Callable[[str], bool]
"""Tells whether a module has the fault. It returns False for all once its budget of probes is spent."""

_CONSTANT_OPS = ("tf.Const", "tosa.const", "stablehlo.constant", "mhlo.constant", "arith.constant")
_CONSTANT_OF_DIALECT = {name.partition(".")[0]: name for name in _CONSTANT_OPS} | {
    "tf_executor": "tf.Const",
    "linalg": "arith.constant",
}


def reduce_module(
    module: Module, anchor: Op | None, shows: Shows, avoided: Collection[Op] = ()
) -> str | None:
    """Returns the smallest part of `module` that `shows` the fault, or None if not even the whole does.

    The search starts around `anchor`, where one is known. `avoided` ops have faults that would hide it.
    """
    for near in _neighbourhoods(module, anchor):
        ops = [op for op in near if op not in avoided or _contains(op, anchor)]
        if ops and shows(isolate(ops)):
            needed = fewest(ops, lambda kept: bool(kept) and shows(isolate(kept)))
            constants = filter(
                None, (x.inner.producer for op in needed for x in op.operands if x.is_constant)
            )
            alone = next(filter(shows, (isolate([constant]) for constant in constants)), None)
            return alone or _thinned(isolate(needed), shows)
    return _thinned(module.text, shows) if shows(module.text) else None


def fewest(items: Sequence[T], is_enough: Callable[[list[T]], bool]) -> list[T]:
    """Returns the fewest `items` that are enough, by delta debugging: it drops ever shorter runs of them."""
    kept = list(items)
    length = max(len(kept), 1)
    while True:
        before = len(kept)
        position = 0
        while position < len(kept):
            rest = kept[:position] + kept[position + length :]
            if is_enough(rest):
                kept = rest
            else:
                position += length
        if length == 1 and len(kept) == before:
            return kept
        length = max(min(length, len(kept)) // 2, 1)


def _neighbourhoods(module: Module, anchor: Op | None) -> Iterator[list[Op]]:
    """Yields ever larger sets of ops: the anchor, its neighbours, its function, and the entry function."""
    if anchor is not None and anchor.is_constant:
        anchor = next(_neighbours(anchor), None)
    for function in dict.fromkeys(filter(None, [anchor.function if anchor else None, module.entry])):
        ops = list(_top_level(function))
        near = {op for op in ops if _contains(op, anchor)}
        for _ in range(4 if near else 0):
            yield [op for op in ops if op in near]
            near |= {other for op in near for other in _neighbours(op) if not other.is_constant}
        yield ops


def _contains(op: Op, inner: Op | None) -> bool:
    return any(other is inner for other in op.walk())


def _top_level(owner: Op) -> Iterator[Op]:
    """Yields the ops of a function, also from its islands, but no constants: `isolate` copies those."""
    for op in (op for region in owner.regions for block in region.blocks for op in block.ops):
        if op.dialect == "tf_executor":
            yield from _top_level(op)
        elif not op.is_structure and not op.is_constant:
            yield op


def _neighbours(op: Op) -> Iterator[Op]:
    yield from filter(None, (value.inner.producer for value in op.operands))
    yield from (user for value in op.results for user in value.users)


def _thinned(text: str, shows: Shows) -> str:
    """Removes ops from the module itself, which also reaches into regions and called functions."""
    module = parse(text)
    loose = [
        op for op in module.ops if not (op.is_structure or op.is_constant or op.is_wrapped) and op.pieces
    ]

    def with_only(kept: Sequence[Op]) -> str | None:
        return _without(module, set(loose).difference(kept))

    kept = fewest(loose, lambda kept: (smaller := with_only(kept)) is not None and shows(smaller))
    text = with_only(kept) or text
    while (swept := _swept(parse(text))) != text and shows(swept):
        text = swept
    return text


def _without(module: Module, gone: set[Op]) -> str | None:
    """Returns `module` without the ops `gone`, or None if a value that is still used cannot be replaced."""
    erased = {inner for op in gone for inner in op.walk()}
    rewriter = Rewriter(module)
    for op in sorted(gone, key=lambda op: op.index):
        if op.parent in erased:
            continue
        for value in op.results:
            if not erased.issuperset(value.users):
                if (substitute := _substitute(rewriter, op, value)) is None:
                    return None
                rewriter.replace_uses(value, substitute)
        rewriter.erase(op)
    return rewriter.text()


def _substitute(rewriter: Rewriter, op: Op, value: Value) -> Value | None:
    """Returns an argument or a new constant that can take the place of `value`, or None."""
    outer = op.function.arguments if op.function else []
    for argument in (*op.block.arguments, *outer):
        if argument.type == value.type:
            return argument
    type = value.tensor
    if type is None or type.dtype in (None, "string"):
        return None
    name, key = _constant_op(op)
    # Only `tf.Const` may have a type that is less exact than its value's.
    if name != "tf.Const" and not type.is_static:
        return None
    sized = type.with_shape(1 if size is None else size for size in type.shape or ())
    return rewriter.before(op).add(name, [], [type], {key: filled(1, sized)})[0]


def _constant_op(op: Op) -> tuple[str, str]:
    """Returns the name of the constant op that suits the module of `op`, and the key of its value."""
    dialects = [op.dialect, *op.module.dialect_counts()]
    name = next(filter(None, map(_CONSTANT_OF_DIALECT.get, dialects)), "arith.constant")
    # TOSA 1.0 renamed the key. The module's own constants show which version it is in.
    has_old_key = any(other.name == name and "values" not in other.attributes for other in op.module.ops)
    return name, "values" if name == "tosa.const" and not has_old_key else "value"


def _swept(module: Module) -> str:
    """Returns `module` without the constants and functions that nothing uses."""
    called = {name for op in module.ops for name in op.callees}
    rewriter = Rewriter(module)
    for op in module.ops:
        is_idle_function = op.is_function and op is not module.entry and op.symbol not in called
        if is_idle_function or (op.is_constant and not op.is_wrapped and not op.results[0].users):
            rewriter.erase(op)
    return rewriter.text()
