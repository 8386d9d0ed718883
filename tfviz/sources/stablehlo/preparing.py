"""Brings StableHLO into the form that is explored: inlined, sized, and with a name for each op.

Runs in the worker.
"""

import re
from collections import Counter

from tfviz.engine.pass_runner import run_pipeline
from tfviz.ir import Module, Op, parse
from tfviz.ir.constants import blobs
from tfviz.ir.dialects.stablehlo import is_in_formula
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.tracking.name_stacks import NameStacks
from tfviz.ir.tracking.relocation import relocated
from tfviz.sources.mlir.inference import inferable
from tfviz.sources.mlir.rejections import is_foreign, rejection
from tfviz.sources.stablehlo.annotations import as_custom_calls

_INLINING = "inline,symbol-dce"
_UNKNOWN_OP = re.compile(r"custom op '(\w+hlo\.\w+)' is unknown|unregistered operation '(\w+hlo\.\w+)'")
# `inputs` and `outputs` could not take a name with one of these.
_SEPARATORS = re.compile(r"[,=;\s]+")


def after(text: str, passes: str) -> tuple[bool, str]:
    """Runs `passes` without the data of any weight. Returns True and the module, or False and the error."""
    has_succeeded, result = run_pipeline(blobs.as_resources(text), passes, None)
    return has_succeeded, blobs.from_resources(result)


def printed(name: str, text: str) -> tuple[str, tuple[str, ...]] | None:
    """Returns `text` as the wheel prints it, and notes, or None if the wheel lacks its dialects."""
    notes: tuple[str, ...] = ()
    while not (attempt := after(text, ""))[0]:
        unknown = _UNKNOWN_OP.search(attempt[1])
        if not unknown or not (replaced := as_custom_calls(text, unknown[1] or unknown[2])):
            if is_foreign(attempt[1]):
                return None
            raise rejection(name, attempt[1])
        text, notes = replaced[0], (*notes, replaced[1])
    return attempt[1], notes


def inlined(name: str, text: str) -> str:
    """Returns `text` without calls, and without the branches that a constant rules out."""
    module = parse(required(name, text, _INLINING))
    # JAX chooses among platforms so, and those for other platforms need not even run here.
    while decided := [op for op in module.ops if op.name == "stablehlo.case" and op.operands[0].is_constant]:
        rewriter, inner = (
            Rewriter(module),
            {nested for op in decided for nested in op.walk() if nested is not op},
        )
        for op in (op for op in decided if op not in inner):
            index = int(op.operands[0].constant)  # type: ignore[arg-type]
            branch = op.regions[index if 0 <= index < len(op.regions) else -1]
            rewriter.replace(op, rewriter.before(op).inline(branch.blocks[0], []))
        module = parse(required(name, rewriter.text(), _INLINING))
    return module.text


def required(name: str, text: str, passes: str) -> str:
    has_succeeded, result = after(text, passes)
    if not has_succeeded:
        raise rejection(name, result)
    return result


def named(name: str, text: str) -> str:
    """Returns `text` with a name of its own for each op, made of its scopes, as a graph's nodes have."""
    module = parse(text)
    return required(
        name, inferable(relocated(module, {op: [name] for op, name in _names(module).items()})), ""
    )


def _names(module: Module) -> dict[Op, str]:
    stacks, names = NameStacks(module.aliases), dict[Op, str]()
    repeats: Counter[str] = Counter()
    # The nodes of a TensorFlow graph around the StableHLO keep their names.
    taken = {op.origin for op in module.ops if op.dialect == "tf"}
    for op in module.ops:
        if is_in_formula(op) and op.parent in names:
            names[op] = names[op.parent]
        elif op.dialect == "tf":
            names[op] = op.origin
        elif not op.is_structure:
            stack = stacks.of(op.written_location)
            if op.is_constant and not (stack and stack[-1][0].isdecimal()):
                # A constant has the location of its first user, whose name it must not take.
                stack = (*stack[:-1], "constant")
            stem = own = _SEPARATORS.sub("_", "/".join(stack)) or op.name.partition(".")[2]
            while own in taken:
                repeats[stem] += 1
                own = f"{stem}_{repeats[stem]}"
            taken.add(own)
            names[op] = own
    return names
