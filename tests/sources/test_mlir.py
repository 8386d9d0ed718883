import numpy as np
import pytest
import tensorflow as tf
from importing import assert_computes, described, op_names, weights
from support import CASES

import tfviz
from tfviz.checks import TENSORFLOW
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.attributes import dense
from tfviz.ir.parsing.syntax import bare_lines
from tfviz.sources import open_source

RESOURCE = "tensor<!tf_type.resource>"
VECTOR = "tensor<3xf32>"


def times_constant(literal, size, trailer=""):
    matrix = f"tensor<{size}x{size}xf32>"
    return f"""func.func @main(%x: tensor<1x{size}xf32>) -> tensor<1x{size}xf32> {{
      %w = "tf.Const"() {{value = {literal} : {matrix}}} : () -> {matrix}
      %y = "tf.MatMul"(%x, %w) : (tensor<1x{size}xf32>, {matrix}) -> tensor<1x{size}xf32>
      return %y : tensor<1x{size}xf32>
    }}{trailer}"""


def test_text_keeps_its_names_and_gets_line_numbers():
    program = open_source((CASES / "entry-not-main.mlir").read_text()).program
    assert parse(program.ir).entry.symbol == "pair_up"
    assert described(program.inputs + program.outputs) == [
        "a: 3 float32",
        "b: 3 float32",
        "pair: 2x3 float32",
    ]
    assert [op.origin for op in parse(program.ir).ops if op.name == "tf.TensorListStack"] == ["10:8"]


def test_too_many_weights_can_be_explored_but_are_never_made(tmp_path):
    source = open_source(times_constant("dense_resource<__elided__>", 1_000_000))
    with pytest.raises(InputError, match="has 4,000,000 MB of weights"):
        source.materialize(tmp_path)


def test_text_copied_from_a_web_page():
    text = times_constant("dense<2.0>", 2)
    copied = text.replace("  ", "\N{NO-BREAK SPACE} ").replace("\n", "\r\n")
    assert open_source(copied).program.ir == open_source(text).program.ir


def test_old_syntax_is_upgraded_and_its_placeholder_becomes_an_argument():
    source = assert_computes(CASES / "old-syntax-2021.mlir", lambda x: 1 / (1 + np.exp(-x)))
    assert described(source.program.inputs) == ["in: ?x4 float32"]
    assert "upgraded" in source.program.notes[0]
    assert "tf.Placeholder" not in op_names(source)


@pytest.mark.parametrize("name", ["in", "x"])
def test_a_chosen_size_reaches_every_op(name):
    text = """func.func @main(%x : tensor<?x4xf32> {tf.note = "a, b"}) -> tensor<?x4xf32> {
      %y = "tf.Sigmoid"(%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
      return %y : tensor<?x4xf32>
    }"""
    run = tfviz.lower(text if name == "x" else CASES / "old-syntax-2021.mlir", inputs={name: (2, 4)})
    assert run.status == "complete"
    assert "?" not in run.steps[-1].ir
    assert "cast" not in run.steps[-1].ir


def test_a_chosen_size_passes_ops_that_leave_attributes_to_their_defaults():
    batch = "tensor<?x4x4xf32>"
    text = f"""func.func @main(%x : {batch}, %i : tensor<4xi32>) -> {batch} {{
      %axis = "tf.Const"() {{value = dense<1> : tensor<i32>}} : () -> tensor<i32>
      %y = "tf.BatchMatMulV2"(%x, %x) : ({batch}, {batch}) -> {batch}
      %z = "tf.GatherV2"(%y, %i, %axis) : ({batch}, tensor<4xi32>, tensor<i32>) -> {batch}
      return %z : {batch}
    }}"""
    run = tfviz.lower(text, inputs={"x": (2, 4, 4)})
    assert run.status == "complete"
    assert "?" not in run.steps[-1].ir


def test_variables_in_islands_become_distinct_arguments():
    names = 'tf.entry_function = {inputs = "", outputs = "y"}'
    text = f"""func.func @main() -> {VECTOR} attributes {{{names}}} {{
      %r = tf_executor.graph {{
        %x, %c0 = tf_executor.island wraps "tf.Placeholder"() : () -> {VECTOR} loc("x")
        %a:2 = tf_executor.island wraps "tf.Placeholder"() : () -> {RESOURCE} loc("gain")
        %b, %c1 = tf_executor.island wraps "tf.Placeholder"() : () -> {RESOURCE} loc("offset")
        %g:2 = tf_executor.island wraps "tf.ReadVariableOp"(%a#0) : ({RESOURCE}) -> {VECTOR}
        %o, %c2 = tf_executor.island wraps "tf.ReadVariableOp"(%b) : ({RESOURCE}) -> {VECTOR}
        %s, %c3 = tf_executor.island wraps "tf.Mul"(%x, %g#0) : ({VECTOR}, {VECTOR}) -> {VECTOR}
        %y, %c4 = tf_executor.island(%g#1, %c2) wraps "tf.AddV2"(%s, %o) : ({VECTOR}, {VECTOR}) -> {VECTOR}
        tf_executor.fetch %y : {VECTOR}
      }}
      return %r : {VECTOR}
    }}"""
    program = assert_computes(text, lambda x, gain, offset: x * gain + offset).program
    assert program.variable_arguments == ("gain", "offset")
    assert 'inputs = "x,gain,offset"' in program.ir
    assert tfviz.lower(text).status == "complete"


def test_handles_of_one_variable_are_one_argument_and_references_are_plain():
    handle, reference = f"tensor<!tf_type.resource<{VECTOR}>>", "tensor<3x!tf_type.f32ref>"
    text = f"""func.func @main() -> {VECTOR} {{
      %h = "tf.VarHandleOp"() {{container = "", shared_name = "v"}} : () -> {handle}
      %k = "tf.VarHandleOp"() {{container = "", shared_name = "v"}} : () -> {handle}
      %bias = "tf.VariableV2"() {{container = "", shape = #tf_type.shape<3>, shared_name = ""}}
        : () -> {reference}
      %a = "tf.ReadVariableOp"(%h) : ({handle}) -> {VECTOR}
      %b = "tf.ReadVariableOp"(%k) : ({handle}) -> tensor<*xf32>
      %s = "tf.Mul"(%a, %b) : ({VECTOR}, tensor<*xf32>) -> {VECTOR}
      %y = "tf.AddV2"(%s, %bias) : ({VECTOR}, {reference}) -> {VECTOR}
      return %y : {VECTOR}
    }}"""
    assert assert_computes(text, lambda v, bias: v * v + bias).program.variable_arguments == ("v", "bias")


def test_a_graph_converted_without_inputs_and_outputs_gets_both():
    graph = (CASES / "resource-placeholders.pbtxt").read_text()
    text = tf.mlir.experimental.convert_graph_def(graph, "", show_debug_info=True)
    program = open_source(text).program
    assert [tensor.name for tensor in program.inputs] == ["gain/resource", "offset/resource", "x"]
    source = assert_computes(text, lambda gain, offset, x: x * gain + offset)
    assert described(source.program.outputs) == ["y: 3 float32"]
    assert_computes(text, lambda gain, offset, x: x * gain, outputs="scaled")
    with pytest.raises(InputError, match=r"Choose from: y\. A node's name works too"):
        open_source(text, outputs="z")


def test_a_module_in_generic_form():
    text = f""""builtin.module"() ({{
      "func.func"() <{{function_type = () -> {VECTOR}, sym_name = "main"}}> ({{
        %0 = "tf.Placeholder"() : () -> {VECTOR}
        %1 = "tf.Neg"(%0) : ({VECTOR}) -> {VECTOR}
        "func.return"(%1) : ({VECTOR}) -> ()
      }}) : () -> ()
    }}) : () -> ()"""
    assert_computes(text, np.negative)


@pytest.mark.parametrize(("form", "size"), [("hex", 20), ("hex", 130), ("decimal", 20), ("resource", 130)])
def test_weights_in_any_form_get_stand_ins_and_come_back(form, size):
    kernel = weights(size, size)
    blobs = f'\n{{-#\n dialect_resources: {{ builtin: {{ w: "0x04000000{kernel.tobytes().hex()}" }} }}\n#-}}'
    text = {
        "hex": times_constant(dense(kernel).rpartition(" : ")[0], size),
        "decimal": times_constant(f"dense<{kernel.tolist()}>".replace("], ", "],\n"), size),
        "resource": times_constant("dense_resource<w>", size, blobs),
    }[form]
    program = assert_computes(text, lambda x: x @ kernel).program
    assert (program.weights, program.weight_bytes) == ("real", kernel.nbytes)
    assert len(program.ir) < 1000
    line = text[: text.index("%y =")].count("\n") + 1
    assert [op.origin for op in parse(program.ir).ops if op.name == "tf.MatMul"] == [f"{line}:12"]


@pytest.mark.parametrize("literal", ["dense_resource<__elided__>", 'opaque<"_", "0xDEADBEEF">'])
def test_elided_weights_are_missing_and_get_seeded_values(literal, tmp_path):
    source = open_source(times_constant(literal, 4))
    assert source.program.weights == "missing"
    assert tfviz.lower(times_constant(literal, 4)).status == "complete"
    first, again, other = (source.materialize(tmp_path, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert len(set(TENSORFLOW.run(first, [np.ones((1, 4), np.float32)], tmp_path)[0].flat)) == 4


@pytest.mark.parametrize("op", [f"tosa.abs %x : ({VECTOR}) -> {VECTOR}", f"mhlo.abs %x : {VECTOR}"])
def test_ir_that_tensorflow_cannot_parse_can_be_viewed(op):
    text = f"func.func @main(%x: {VECTOR}) -> {VECTOR} {{\n  %y = {op}\n  return %y : {VECTOR}\n}}"
    program = open_source(text).program
    assert (program.parseable, described(program.inputs)) == (False, ["x: 3 float32"])
    assert "\n".join(bare_lines(program.ir)) == text


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        ("// nothing\n// here", {}, "holds no MLIR"),
        (times_constant("dense<1.0>", 2)[:-30], {}, "not valid MLIR"),
        (
            times_constant("dense<1.0>", 2).replace("%x, %w", "%x, %v"),
            {},
            "line 3, column 28: .*undeclared SSA",
        ),
        (times_constant(f'dense<"0x{"00" * 400}">', 20), {}, "line 2 does not fit its type"),
        ((CASES / "int32-add.pbtxt").read_text(), {}, "a GraphDef, not MLIR"),
        ("Dear reader,\nthis is prose.", {}, "not valid MLIR"),
        ((CASES / "cast-on-index-tensor.log").read_text(), {}, "log of IR dumps. Open it with `tfviz show`"),
        (times_constant("dense<1.0>", 2), {"inputs": {"z": (1, 2)}}, "Choose from: x"),
        (times_constant("dense<1.0>", 2), {"outputs": "y"}, "Unknown output 'y'"),
    ],
    ids=["comments", "cut", "undefined", "short-constant", "graph", "prose", "log", "input", "output"],
)
def test_bad_text_is_refused(text, choices, message):
    with pytest.raises(InputError, match=message):
        open_source(text, **choices)
