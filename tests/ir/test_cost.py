"""The cost of one model, at every step and for every target."""

import pytest
from generic import IREE_OPT, dumps
from lowerings import MACS, changed_steps, network

import tfviz
from tfviz.ir import parse
from tfviz.ir.analysis.cost import bytes_of, macs_of, multiply_accumulates


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.parametrize("repair", [False, True])
def test_every_step_has_the_same_total(target, repair):
    assert {macs_of(step.ops()) for step in changed_steps(network(target, repair))} == {MACS}


@pytest.mark.needs_mlir_opt
def test_the_total_holds_on_memrefs_and_is_unknown_once_products_are_loops():
    totals = [(step.name, macs_of(step.ops())) for step in changed_steps(network("llvm"))]
    loops = [name for name, _ in totals].index("convert-linalg-to-loops")
    assert totals[loops - 1][0] == "one-shot-bufferize"
    assert [total for _, total in totals] == [MACS] * loops + [None] * (len(totals) - loops)


def test_named_linalg_ops_cost_as_much_as_their_generic_ones():
    passes = "iree-stablehlo-to-iree-input,func.func(linalg-generalize-named-ops)"
    texts = dumps(
        IREE_OPT,
        network("stablehlo", True).steps[-1].ir,
        f"--pass-pipeline=builtin.module({passes})",
        "--allow-unregistered-dialect",
    )
    assert "linalg.conv_2d" in texts[0] and "linalg.conv_2d" not in texts[-1]
    assert {macs_of(parse(text).ops) for text in texts} == {MACS}


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ('"tf.Tanh"(%x)', 0),
        ('"tf.Einsum"(%x) {equation = "ij->ji"}', 0),
        ('"tf.MatMul"(%x, %x)', 8),
        ('"tf._FusedMatMul"(%x, %x)', None),
        ('"tfl.unidirectional_sequence_lstm"(%x, %x)', None),
        ('"stablehlo.custom_call"(%x) {call_target_name = "gemm"}', None),
        ('"tf.Einsum"(%x, %x) {equation = 3 : i32}', None),
        ('"my.fused"(%x)', None),
        ('"func.call"(%x) {callee = @outside}', None),
        ('"tf.While"(%x) {body = @round, cond = @round}', None),
    ],
)
def test_an_op_that_may_hide_a_product_is_not_measured(op, expected):
    x = "tensor<2x2xf32>"
    module = parse(f"""
    func.func @main(%x: {x}) {{
      %0 = {op} : ({", ".join([x] * op.count("%"))}) -> {x}
    }}
    func.func @round(%x: {x}) {{
      %0 = "tf.MatMul"(%x, %x) : ({x}, {x}) -> {x}
    }}
    func.func private @outside({x}) -> {x}""")
    assert multiply_accumulates(module.ops[1]) == expected


def test_a_function_counts_once_for_each_call():
    x = "tensor<4x4xf32>"
    calls = "\n".join(f"%{n + 1} = func.call @layer(%{n}) : ({x}) -> {x}" for n in range(3))
    run = tfviz.lower(f"""
    func.func @main(%0: {x}) -> {x} {{
      {calls}
      return %3 : {x}
    }}
    func.func private @layer(%x: {x}) -> {x} {{
      %y = "tf.MatMul"(%x, %x) : ({x}, {x}) -> {x}
      return %y : {x}
    }}""")
    assert {macs_of(step.ops()) for step in run.steps} == {3 * 4**3}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = math.fma %a, %b, %c : f32", 60),
        ("%p = arith.mulf %a, %b : f32\n%r = arith.maximumf %p, %c : f32", None),
        ("%p = arith.addf %a, %b : f32\n%r = arith.addf %p, %c : f32", 0),
    ],
)
def test_the_body_of_a_generic_op_says_whether_it_is_a_product(body, expected):
    maps = ", ".join(f"affine_map<(d0, d1, d2) -> ({axes})>" for axes in ("d0, d2", "d2, d1", "d0, d1"))
    module = parse(f"""
    func.func @main(%x: memref<3x5xf32>, %y: memref<5x4xf32>, %z: memref<3x4xf32>) {{
      linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%x, %y : memref<3x5xf32>, memref<5x4xf32>) outs(%z : memref<3x4xf32>) {{
      ^bb0(%a: f32, %b: f32, %c: f32):
        {body}
        linalg.yield %r : f32
      }}
    }}""")
    assert macs_of(module.ops) == expected


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        ("tensor<2x3xbf16>", 12),
        ("memref<2x3xf32, strided<[3, 1], offset: 4>>", 24),
        ("tensor<3xcomplex<f64>>", 48),
        ("tensor<3xi4>", 2),
        ("tensor<3xi48>", 18),
        ("tensor<4x!quant.uniform<i8:f32, 0.5:1>>", 4),
        ("f64", 8),
        ("!tf_executor.control", 0),
        ("tensor<?xf32>", None),
        ("tensor<2x!tf_type.string>", None),
        ("!llvm.ptr", None),
    ],
)
def test_bytes_are_unknown_where_the_type_does_not_give_them(type, expected):
    assert bytes_of(parse(f'%0 = "my.op"() : () -> {type}').ops[0].results[0]) == expected
