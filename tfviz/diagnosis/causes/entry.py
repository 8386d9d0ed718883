"""Passes that look for a function called `main`, and say nothing when there is none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.reproducers.reproduction import reduced, shareable_module
from tfviz.diagnosis.wording import REPAIR
from tfviz.ir import parse
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.parsing.syntax import shows_main
from tfviz.ir.tracking.diff import diff
from tfviz.pipelines import Pass
from tfviz.probing.prober import Prober
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding
from tfviz.wording import code, tally

# Found by running every pass of the wheel under both names. Each has the ops that it would remove.
# Only a dump log needs this list: with TensorFlow at hand, every idle pass is tried.
NEEDS_MAIN = {
    "tf-tensor-list-ops-decomposition": ("tf.TensorList", "tf.EmptyTensorList"),
    "tf-tensor-array-ops-decomposition": ("tf.TensorArray",),
    "tf-stack-ops-decomposition": ("tf.Stack",),
    "tf-promote-resources-to-args": ("tf.ReadVariableOp", "tf.AssignVariableOp", "tf.VarHandleOp"),
    "tf-resource-op-lifting-for-main-function": ("tf.ReadVariableOp", "tf.AssignVariableOp"),
    "outline-with-xla-framework": ("func.func",),
}


@explanation("tf")
def explain_entry_name(diagnosis: Diagnosis) -> Iterator[Finding]:
    # No pass of a default pipeline depends on the name.
    if diagnosis.has_default_passes:
        return
    seen = set()
    for index, step in enumerate(diagnosis.steps):
        is_idle = index > 0 and step.kind == "pass" and step.outcome != "changed"
        if is_idle and step.name not in seen and not shows_main(diagnosis.steps[index - 1].ir):
            for finding in _explain_step(diagnosis, index):
                seen.add(step.name)
                yield finding


def _explain_step(diagnosis: Diagnosis, index: int) -> Iterator[Finding]:
    step, module = diagnosis.steps[index], diagnosis.module(index - 1)
    if module.entry is None or "main" in module.functions:
        return
    name = module.entry.symbol
    passes = diagnosis.passes(index - 1, index)
    file = ""
    if (prober := diagnosis.prober) is None:
        removed = [op.name for op in module.ops if op.name.startswith(NEEDS_MAIN.get(step.name, ()))]
        evidence = "In TensorFlow 2.18 this pass returns at once when the module has no `@main`."
    else:
        as_main = _renamed(module.text, name, "main")
        removed = [] if prober.is_spent else _affected(prober, as_main, passes)
        evidence = f"With the function renamed to `@main`, the same pass rewrites {tally(removed)}."
        file = _reproducer(diagnosis, prober, as_main, name, passes) if removed else ""
    if not removed:
        return
    taken = diagnosis.take(lambda failed: failed.name in removed and failed.name.startswith("tf."))
    if step.outcome == "failed":
        diagnosis.cause_of_stop = Cause.ENTRY_NOT_MAIN
    effect = "failed" if step.outcome == "failed" else "did nothing"
    yield diagnosis.finding(
        Cause.ENTRY_NOT_MAIN,
        taken,
        f"{code(step.name)} {effect}, because it starts from a function called `@main`, "
        f"and the entry function is {code(f'@{name}')}.",
        [evidence],
        f"Rename {code(f'@{name}')} to `@main`, or lower with {REPAIR}, which renames it.",
        file,
        op=taken[0].name if taken else removed[0],
        step=index,
    )


def _renamed(text: str, old: str, new: str) -> str:
    rewriter = Rewriter(parse(text))
    rewriter.rename_symbols({old: new})
    return rewriter.text()


def _affected(prober: Prober, text: str, passes: Sequence[Pass]) -> list[str]:
    """Returns the names of the ops that the passes remove or, if they remove none, change."""
    after = prober.run(text, passes)
    before = prober.run(text, ()) if isinstance(after, str) else after
    if not isinstance(before, str) or not isinstance(after, str):
        return []
    change = diff(parse(before), parse(after))
    ops = change.removed or [old for old, _ in change.changed] or change.added
    return [op.name for op in ops]


def _reproducer(diagnosis: Diagnosis, prober: Prober, as_main: str, name: str, passes: Sequence[Pass]) -> str:
    def needs_main(text: str, passes: Sequence[Pass]) -> bool:
        return bool(_affected(prober, text, passes)) and not _affected(
            prober, _renamed(text, "main", name), passes
        )

    found = reduced(prober, parse(as_main), None, passes, needs_main)
    if found is None:
        return ""
    fault = f"{passes[0].name} does its work only once the function is renamed to @main"
    module = shareable_module(diagnosis, found.module, lambda text: needs_main(text, passes))
    return reproducer(
        replace(module, text=_renamed(module.text, "main", name)), passes, diagnosis.target.name, fault
    )
