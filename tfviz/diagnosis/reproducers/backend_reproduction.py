"""Reproducers for ops that a backend lacks: the lowered op alone, and the backend's description."""

import json
from dataclasses import asdict, replace
from functools import cache

from tfviz.diagnosis.diagnosis import VALIDATOR_RUNS, Diagnosis
from tfviz.diagnosis.reproducers.reproduction import shareable_module
from tfviz.ir import Op, parse
from tfviz.ir.constants.elision import with_stand_ins
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.probing.reproducer import with_header
from tfviz.targets import Target
from tfviz.targets.formats.model import Description, Validation, returned_inputs
from tfviz.targets.lacking import with_backend

_NOT_KEYS = ("has_rule", "file", "accelerator")


def backend_reproducer(diagnosis: Diagnosis, op: Op, fault: str) -> str:
    """Returns a reproducer of `op` alone, or an empty string if the backend then has no such objection."""
    prober, target, record = diagnosis.prober, diagnosis.target, diagnosis.record
    if prober is None or prober.is_spent or target.backend is None or record.validation is None:
        return ""
    needs = next(found.needs for found in record.validation.by("backend") if found.op == op.index)

    @cache
    def validation(text: str) -> Validation | None:
        prober.charge(text, VALIDATOR_RUNS)
        return target.validate(text)

    def shows(text: str, judge: Target = target) -> bool:
        judged, ops = with_backend(judge, text, validation(text)), parse(text).ops
        lacking = judged.by("backend") if judged else ()
        return any(ops[found.op].name == op.name and found.needs == needs for found in lacking)

    if (text := _alone(op)) is None:
        return ""
    module = shareable_module(diagnosis, with_stand_ins(text), shows)
    if not shows(module.text):
        return ""
    if accelerator := target.backend.accelerator:
        comments = [f"RUN: tfviz lower %s --to {accelerator} --passes=''"]
    elif target.rule is None or shows(module.text, replace(target, rule=None)):
        comments = [
            "RUN: sed -n 's|^// BACKEND: ||p' %s > reproducer.toml",
            "RUN: tfviz lower %s --to reproducer.toml --passes=''",
            *(f"BACKEND: {line}" for line in _as_toml(target.backend)),
        ]
    else:
        comments = [
            "The backend's rule is a Python function, which no command can give. With the `Backend`, run:",
            'tfviz.lower("reproducer.mlir", backend, passes="")',
        ]
    return with_header(module, fault.replace("`", ""), comments)


def _alone(op: Op) -> str | None:
    """Returns a module of just `op`. For a `return`, that is one which returns the same inputs."""
    if op.is_structure and op.parent is not None:
        builder = ModuleBuilder()
        return builder.text([builder.argument(value.type) for value in returned_inputs(op.parent)])
    return isolate([op]) if is_separable(op) else None


def _as_toml(backend: Description) -> list[str]:
    """Returns the lines of a backend's file. JSON spells strings, numbers and lists as TOML does."""
    stated = asdict(backend) | {"without": backend.without or None}
    return [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in stated.items()
        if value is not None and key not in _NOT_KEYS
    ]
