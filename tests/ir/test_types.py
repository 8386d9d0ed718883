"""Every type that the parser gives, against the generic form that `mlir-opt` and `iree-opt` print."""

import re
from collections import Counter

import pytest
from generic import IREE_OPT, dumps, mlir_opt, printed
from lowerings import changed_steps, network
from support import CASES

from tfviz.ir import parse
from tfviz.ir.parsing.syntax import bare_lines

ATTENTION = """
func.func @main(%x: tensor<2x4xf32>, %n: tensor<i32>) -> (tensor<2x2xf32>, tensor<2xi32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %low = stablehlo.constant dense<-1.0> : tensor<f32>
  %0:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<2x4xf32> cond {
    %go = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %n : tensor<i32>
    %z = stablehlo.tanh %y : tensor<2x4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<2x4xf32>
  }
  %1 = stablehlo.dot_general %0#1, %x, contracting_dims = [1] x [1]
      : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x2xf32>
  %places = stablehlo.iota dim = 1 : tensor<2x2xi32>
  %2:2 = stablehlo.reduce(%1 init: %low), (%places init: %zero) across dimensions = [1]
      : (tensor<2x2xf32>, tensor<2x2xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<i32>, %d: tensor<i32>) {
    %most = stablehlo.maximum %a, %b : tensor<f32>
    %sum = stablehlo.add %c, %d : tensor<i32>
    stablehlo.return %most, %sum : tensor<f32>, tensor<i32>
  }
  return %1, %2#1 : tensor<2x2xf32>, tensor<2xi32>
}"""


def compared(program, texts):
    """Asserts that no type is wrong, and counts by op name the types that are right and that are unknown."""
    texts = ["\n".join(bare_lines(text)) for text in texts]
    right, unknown = Counter(), Counter()
    flags = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
    for text, generic in zip(texts, printed(program, texts, *flags), strict=True):
        if generic is None:
            # A few of IREE's own dumps do not read back.
            assert program == IREE_OPT, text
            continue
        # The program gives each op the place where it stood in `text`.
        stated = {}
        for op in parse(generic).ops:
            if place := re.search(r'"[^"]*":(\d+):\d+', op.location):
                first_line = stated.setdefault("first", int(place[1]) - parse(text).ops[0].line)
                stated.setdefault((int(place[1]) - first_line, op.name), op)
        module = parse(text)
        for op in (op for op in module.ops if op.pieces and (op.results or op.regions)):
            truth = stated[op.line, op.name]
            pairs = list(zip(op.results, truth.results, strict=True))
            if op.regions and op.terminator.name != "linalg.yield" and op.name != "scf.index_switch":
                for ours, theirs in zip(op.regions, truth.regions, strict=False):
                    if ours.blocks[0].ops[0].pieces:
                        pairs += zip(ours.blocks[0].arguments, theirs.blocks[0].arguments, strict=True)
            for value, expected in pairs:
                assert module.aliases.expand(value.type) in ("", expected.type), op.text
                (right if value.type else unknown)[op.name] += 1
    return right, unknown


@pytest.mark.needs_mlir_opt
def test_upstream_ops_have_their_types_or_none():
    right, unknown = compared(mlir_opt(), printed(mlir_opt(), [(CASES / "upstream-ops.mlir").read_text()]))
    assert set(unknown) == {
        "llvm.cmpxchg",
        "vector.outerproduct",
        "vector.shuffle",
        "shape.is_broadcastable",
    }
    assert right.total() > 50


@pytest.mark.needs_mlir_opt
def test_each_step_down_to_llvm():
    texts = [step.ir for step in changed_steps(network("llvm")) if not {"tf", "mhlo"} & step.dialects.keys()]
    right, unknown = compared(mlir_opt(), [text for text in texts if "tf_executor" not in text])
    assert {"tensor.collapse_shape", "memref.collapse_shape", "scf.for", "llvm.extractvalue"} <= right.keys()
    assert not unknown


@pytest.mark.slow
def test_the_steps_of_iree():
    backend = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    backend += ["--iree-llvmcpu-target-cpu=generic", "--iree-opt-const-eval=false"]
    texts = dumps(IREE_OPT.replace("-opt", "-compile"), ATTENTION, *backend)
    # One dump for each op that no earlier dump has.
    chosen, seen = [ATTENTION.join(["module {", "\n}"])], set()
    for text in texts:
        if names := set(re.findall(r"= ([a-z_]+\.[\w.]+)", text)) - seen:
            chosen.append(text)
            seen |= names
    right, unknown = compared(IREE_OPT, chosen)
    assert {"stablehlo", "flow", "stream", "hal", "vector", "llvm", "vm"} <= {x.split(".")[0] for x in right}
    assert unknown.total() < 0.03 * right.total()


def test_an_op_of_an_unknown_dialect_has_a_type_only_where_the_text_shows_it():
    module = parse("""
    func.func @main(%x: tensor<4xf32>) -> tensor<4xi1> {
      %0 = my.sum %x : tensor<4xf32>
      %1 = my.ones : tensor<2xf32>
      %2 = my.less %x, %x : tensor<4xf32>
      return %2 : tensor<4xi1>
    }""")
    assert [op.result_types for op in module.ops[1:4]] == [("",), ("tensor<2xf32>",), ("tensor<4xi1>",)]


def test_a_long_chain_of_unstated_types_needs_no_recursion():
    lines = (f"%{n + 1} = flow.tensor.update %0, %{n}[] : tensor<f32> -> %{n}" for n in range(3000))
    module = parse("\n".join(["%0 = my.ones : tensor<f32>", *lines]))
    assert module.ops[-1].result_types == ("tensor<f32>",)
