"""Diffs and lineage, against edits whose truth is known."""

import gc
import random
import weakref
from collections import Counter
from itertools import pairwise

import pytest
from exploring import LOOP, attention, lowered
from generic import dumps, mlir_opt
from support import CASES

import tfviz
from tfviz.ir import parse
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.tracking.identity import stamped, unstamped
from tfviz.record.lineage import Lineage, mapping_between
from tfviz.record.model import Record, StepRecord
from tfviz.sources import logs


def edited(draw, module):
    """Rewrites some ops as two, and drops some. A new op takes its source's location."""
    unary = [op for op in module.ops if op.name in ("tf.Tanh", "tf.Softmax")]
    chosen = draw.sample(unary, 7)
    rewriter = Rewriter(module)
    for op in chosen[:4]:
        point = rewriter.before(op)
        first = point.add("tf.Exp", op.operands, op.result_types)
        rewriter.replace(op, point.add("tf.Tanh", first, op.result_types))
    for op in chosen[4:]:
        rewriter.replace(op, op.operands)
    return rewriter.text(), chosen[:4], chosen[4:]


def lineage_of(before, after, ancestry):
    steps = (
        StepRecord("import", "import", "changed", before),
        StepRecord("edit", "pass", "changed", after, ancestry=ancestry),
    )
    return Lineage(Record("edit", "mlir", "tosa", steps=steps))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("has_identities", [True, False])
def test_each_op_of_a_random_edit_is_traced_to_its_source_or_marked_as_a_guess(seed, has_identities):
    # All layers share their names, as the rounds of an unrolled loop do.
    text = attention(5)
    for layer in range(5):
        text = text.replace(f"layer_{layer}/", "")
    before = lowered(text.replace("again", "tanh"), passes="symbol-dce").steps[0].ir
    marked, replaced, dropped = edited(random.Random(seed), parse(stamped(before)))
    after, ancestry = unstamped(marked)
    lineage = lineage_of(before, after, ancestry if has_identities else {})
    old, new = lineage.module(0).ops, lineage.module(1).ops
    line_of = {op.end_line: op for op in old}
    truth = {op: line_of[ancestry[op.end_line][0]] for op in new if op.dialect == "tf"}
    assert Counter(source.index for source in truth.values()) == {
        op.index: 1 + (op.index in {one.index for one in replaced})
        for op in old
        if op.dialect == "tf" and op.index not in {one.index for one in dropped}
    }
    for op, source in truth.items():
        is_right = lineage.ancestors(1, op, 0) == [source]
        assert (
            is_right and not lineage.is_guessed(1, op)
            if has_identities
            else is_right or lineage.is_guessed(1, op)
        )


def test_an_op_of_an_inlined_function_becomes_only_its_own_ops():
    run = tfviz.lower(CASES / "called-twice.mlir")
    first = run.steps[0]
    assert [op.name for op in first.became(first.ops("tf.Tanh")[0])] == ["tosa.tanh"] * 2
    assert "sigmoid" not in str(run.table().set_index("op").became["tf.Tanh"])


def test_an_op_of_a_loop_body_becomes_only_its_own_ops():
    first = lowered(LOOP, "stablehlo").steps[0]
    assert [op.name for op in first.became(first.ops("tf.Exp")[0])] == ["stablehlo.exponential"]


def test_each_llvm_add_is_credited_to_the_pass_that_made_it():
    run = lowered(LOOP, "llvm")
    last, counts = run.steps[-1], [step.counts.get("llvm.add", 0) for step in run.steps]
    made = {step.name: now - was for step, was, now in zip(run.steps[1:], counts, counts[1:], strict=False)}
    assert Counter(last.creation(op)[0].name for op in last.ops("llvm.add")) == +Counter(made)
    assert len(+Counter(made)) > 1 and not any(map(last.is_guessed, last.ops("llvm.add")))


@pytest.mark.needs_mlir_opt
def test_ops_without_locations_are_traced_by_their_place_and_marked_as_a_guess():
    text = """
    func.func @main(%a: memref<f32>, %b: memref<f32>) {
      %x = memref.load %a[] : memref<f32>
      %y = memref.load %b[] : memref<f32>
      %product = arith.mulf %x, %x : f32
      %sum = arith.addf %y, %product : f32
      memref.store %sum, %b[] : memref<f32>
      return
    }"""
    modules = [
        f"module {{{text}\n}}",
        *dumps(mlir_opt(), text, "--convert-arith-to-llvm", "--finalize-memref-to-llvm"),
    ]
    made = {}
    for before, after in pairwise(map(parse, modules)):
        mapping = mapping_between(before, after)
        assert {op.index for op in mapping.diff.added} <= mapping.guessed
        made |= {op.name: [old.name for old in mapping.sources[op.index]] for op in mapping.diff.added}
    assert [made[f"llvm.{name}"] for name in ("fmul", "fadd", "store")] == [
        ["arith.mulf"],
        ["arith.addf"],
        ["memref.store"],
    ]


@pytest.mark.parametrize("log", ["hoisted-op.log", "swapped-branches.log"])
def test_a_move_and_a_new_successor_are_changes(log):
    step = tfviz.load(CASES / log).steps[-1]
    assert step.outcome == "changed" and len(step.diff().changed) == 1


def test_identities_never_reach_the_user_and_are_saved(tmp_path):
    run = lowered()
    assert not any("tfviz#" in step.ir for step in (*run.steps, *lowered(LOOP, "llvm").steps))
    run.save(tmp_path / "run.tfviz")
    last = tfviz.load(tmp_path / "run.tfviz").steps[-1]
    assert not any(map(last.is_guessed, last.ops("tosa.exp")))


def test_a_long_log_is_traced_as_a_short_one_and_keeps_no_module(monkeypatch):
    record = logs.read(CASES / "hoisted-op.log")
    last = len(record.steps) - 1

    def traced(lineage):
        sources = [lineage.ancestors(last, op, 0) for op in lineage.module(last).ops]
        results = [lineage.descendants(0, op, last) for op in lineage.module(0).ops]
        return [[op.index for op in ops] for ops in (*sources, *results)]

    short = traced(Lineage(record))
    monkeypatch.setattr("tfviz.record.lineage._LONG_LOG_BYTES", 0)
    parse.cache_clear()
    lineage = Lineage(record)
    assert traced(lineage) == short
    assert any(short)
    parse.cache_clear()
    first = weakref.ref(lineage.module(0))
    parse.cache_clear()
    gc.collect()
    assert first() is None
