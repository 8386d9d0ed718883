"""What is made for sharing has no variable's values, no large constant and none of the author's folders.

The oracle knows only the values that it put into the model, and searches the unpacked files for them.
"""

import base64
import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import CASES

import tfviz
from tfviz.cli import main
from tfviz.ir.constants.elision import Elider, with_stand_ins
from tfviz.record.folders import FolderRemover

SECRET = "secret project"
IDS = np.random.default_rng(1).permutation(60_000).astype("int32") + 7_000_000


def drawn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.3, 0.9, shape).astype("float32")


def unpacked(data):
    """The text of a file, and of every gzipped part of it in base64."""
    text = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()
    parts = re.findall(r"H4sI[A-Za-z0-9+/]+=*", text)
    rest = re.sub(r"H4sI[A-Za-z0-9+/]+=*|<style.*?</style>|\"seconds\": ?[\d.e-]+", "", text, flags=re.DOTALL)
    return "\n".join([rest, *(unpacked(base64.b64decode(part)) for part in parts)])


def shared(result, folder):
    result.save(folder / "shared.tfviz")
    texts = [result.to_html(), result.to_json(), *([result.to_csv()] if hasattr(result, "to_csv") else [])]
    return "\n".join(map(unpacked, [(folder / "shared.tfviz").read_bytes(), *map(str.encode, texts)]))


def found_in(text, *arrays):
    """The values that `text` has in decimal, to six digits, or in hexadecimal."""
    numbers = {f"{abs(float(number)):.5e}" for number in set(re.findall(r"\d+\.\d+(?:[eE][-+]?\d+)?", text))}
    integers, digits = set(re.findall(r"\d+", text)), " ".join(re.findall(r"0x\w+", text)).upper()
    return [
        value
        for array in arrays
        for value in np.asarray(array).reshape(-1)[:20]
        if (f"{abs(value):.5e}" in numbers if value.dtype.kind == "f" else str(value) in integers)
        or value.tobytes().hex().upper() in digits
    ]


def text_of(run):
    return "\n".join(step.ir for step in run.steps)


def assert_says_the_same(opened, run):
    for name in ("status", "leftover", "coverage", "mac_coverage"):
        assert getattr(opened, name) == getattr(run, name)
    for after, before in zip(opened.steps, run.steps, strict=True):
        assert after.ir.count("\n") == before.ir.count("\n")
        assert repr(after.diff()) == repr(before.diff())


def test_a_large_constant_is_left_out_in_pieces_too(tmp_path):
    kernel = drawn(8, 32)
    run = tfviz.lower(lambda x: [x @ part for part in tf.split(kernel, 4, 1)], inputs={"x": (2, 8)})
    assert len(found_in(run.steps[-1].ir, kernel)) == 20
    assert found_in(shared(run, tmp_path), kernel) == []
    assert_says_the_same(tfviz.load(tmp_path / "shared.tfviz"), run)


def test_statistics_that_keras_traces_as_constants_and_tables_are_left_out(tmp_path):
    import keras

    normalize = keras.layers.Normalization()
    normalize.adapt(drawn(9, 3) * 70)
    model = keras.Sequential([keras.Input((3,)), normalize])
    model.export(tmp_path / "exported", verbose=False)
    table = tf.lookup.experimental.MutableHashTable("int32", "float32", -1)
    table.insert(IDS[:3], drawn(3))
    statistics = [weight.numpy() for weight in normalize.weights[:2]]
    for source, inputs, values in (
        (model, None, statistics),
        (tmp_path / "exported", None, statistics),
        (tf.saved_model.load(tmp_path / "exported"), None, statistics),
        (lambda x: table.lookup(x), {"x": "2:int32"}, [IDS[:3], drawn(3)]),
    ):
        run = tfviz.lower(source, inputs=inputs, repair=True)
        assert len(found_in(text_of(run), *values)) == 6
        assert found_in(shared(run, tmp_path), *values) == []


def network():
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [layers.Conv2D(3, 1, input_shape=(2, 2, 2)), layers.BatchNormalization(), layers.Dense(30)]
    )
    model.set_weights([drawn(*array.shape, seed=at) for at, array in enumerate(model.get_weights())])
    scale, top, step = tf.Variable(3.217654), tf.Variable(7.654321), tf.Variable(4_321_987)

    @tf.function(input_signature=[tf.TensorSpec((1, 2, 2, 2)), tf.TensorSpec([2], tf.int32)])
    def function(x, i):
        y = tf.clip_by_value(model(x) / scale, -1.5, top)
        return tf.transpose(y, [0, 3, 1, 2]) * 2.625, i * (step + 2) + 17, scale * 3

    _, _, gamma, beta, mean, variance, *_ = model.get_weights()
    factor = gamma / np.sqrt(variance + np.float32(1e-3))
    folded = [factor, beta - mean * factor, variance + np.float32(1e-3), 1 / scale, scale * 3, step + 2]
    return function, [*model.get_weights(), scale, top, step, *folded]


@pytest.mark.parametrize(
    ("target", "repair"),
    [
        ("tosa", True),
        ("tosa-0.80", False),
        ("stablehlo", False),
        pytest.param("llvm", False, marks=pytest.mark.needs_mlir_opt),
    ],
)
def test_variables_and_what_is_folded_from_them_are_left_out(target, repair, tmp_path):
    function, values = network()
    run = tfviz.lower(function, target, repair=repair)
    assert len(found_in(text_of(run), *values)) > 40
    assert found_in(shared(run, tmp_path), *values) == []
    opened = tfviz.load(tmp_path / "shared.tfviz")
    assert_says_the_same(opened, run)
    assert "2.625" in opened.steps[-1].ir and "dense<[0, 3, 1, 2]>" in opened.steps[0].ir
    assert "◆ elided" in opened.steps[0].graph().source
    suffixes = {"tosa": [".tosa", ".mlirbc"], "stablehlo": [".mlirbc"]}.get(target, [])
    for suffix in (*suffixes, ".mlir"):
        with pytest.warns(UserWarning, match="stand-ins"):
            opened.write(tmp_path / f"out{suffix}")
    assert "elided" not in (tmp_path / "out.mlir").read_text()


def test_tables_vocabularies_and_folders_are_left_out(tmp_path, monkeypatch):
    (folder := tmp_path / SECRET).mkdir()
    (folder / "words.txt").write_text("a\nb\n")
    words, bounds = [f"word{number}z" for number in range(100)], np.sort(drawn(70))
    module = tf.Module()
    module.kernel, module.file = tf.Variable(drawn(4, 4)), tf.saved_model.Asset(str(folder / "words.txt"))

    @tf.function(input_signature=[tf.TensorSpec([4], tf.int32), tf.TensorSpec([4, 4])])
    def serve(i, x):
        buckets = tf.raw_ops.Bucketize(input=x, boundaries=bounds.tolist())
        text = tf.io.read_file(str(folder / "words.txt"))
        return tf.gather(IDS, i), tf.gather(words, i), buckets, tf.linalg.solve(x, module.kernel), text

    tf.saved_model.save(module, folder / "model", serve)
    shutil.copy(CASES / "npu.toml", folder)
    monkeypatch.chdir(tmp_path)
    options = ["--to", str(folder / "npu.toml"), "--reproducers", "found"]
    assert main(["lower", str(folder / "model"), *options]) == 1
    run = tfviz.lower(folder / "model", folder / "npu.toml")
    both = tfviz.compare(run, tfviz.lower(folder / "model", "stablehlo"))
    reproducers = [file.read_text() for file in Path("found").iterdir()]
    text = "\n".join([shared(run, tmp_path), unpacked(both.to_html().encode()), both.to_json(), *reproducers])
    values = IDS, bounds, module.kernel
    assert len(found_in(text_of(run), *values)) > 50 and SECRET in text_of(run) and reproducers
    assert found_in(text, *values) == []
    assert not re.search(f"secret|word42z|KEPT|{tmp_path.name}", text)
    assert_says_the_same(tfviz.load("shared.tfviz"), run)


def test_a_tflite_file_and_a_log_lose_their_large_constants(tmp_path):
    kernel = drawn(4, 30)
    function = tf.function(lambda x: x @ kernel).get_concrete_function(tf.TensorSpec([1, 4]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    (tmp_path / "net.tflite").write_bytes(converter.convert())
    run = tfviz.lower(tmp_path / "net.tflite")
    (tmp_path / "net.log").write_text(f"// -----// IR Dump After Mine (mine) //----- //\n{run.steps[-1].ir}")
    for result in (tfviz.load(tmp_path / "net.log"), run):
        assert found_in(text_of(result), kernel) and not found_in(shared(result, tmp_path), kernel)
    with pytest.warns(UserWarning, match="stand-ins"):
        tfviz.load(tmp_path / "shared.tfviz").write(tmp_path / "out.tosa")


def test_a_variable_that_ends_in_an_attribute_is_left_out(tmp_path):
    slope = tf.Variable(0.3217654)

    @tfviz.repair("tf.Maximum")
    def as_attribute(op, build):
        return build.op(
            "tf.LeakyRelu", op.operands[:1], op.results[0].type, alpha=float(op.operands[1].constant)
        )

    function = tf.function(lambda x: tf.maximum(x, slope), input_signature=[tf.TensorSpec([4])])
    run = tfviz.lower(function, repair=[as_attribute])
    assert re.search(r"alpha = [0.]*3\.?217", text_of(run)) and not found_in(shared(run, tmp_path), slope)
    clamp = "{min_val = #tfviz.elided<1> : f32, max_val = -2.0 : f32}"
    assert with_stand_ins(clamp) == "{min_val = -3.4028235e+38 : f32, max_val = -2.0 : f32}"


def test_a_global_tensor_is_a_variable(tmp_path):
    text = """module attributes {tf_saved_model.semantics} {
      "tf_saved_model.global_tensor"() {sym_name = "v", type = tensor<f32>,
          value = dense<3.217654> : tensor<f32>} : () -> ()
      func.func @main(%x: tensor<f32> {tf_saved_model.index_path = [0]},
          %v: tensor<!tf_type.resource<tensor<f32>>> {tf_saved_model.bound_input = @v})
          -> (tensor<f32> {tf_saved_model.index_path = []})
          attributes {tf_saved_model.exported_names = ["main"]} {
        %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
        %1 = "tf.RealDiv"(%x, %0) : (tensor<f32>, tensor<f32>) -> tensor<f32>
        return %1 : tensor<f32>
      }
    }"""
    run = tfviz.lower(text, passes="tf-saved-model-freeze-global-tensors,canonicalize")
    values = np.float32([3.217654, 1 / 3.217654])
    assert found_in(text_of(run), values) and not found_in(shared(run, tmp_path), values)


def test_a_reproducer_of_a_mismatch_keeps_only_what_its_fault_needs(tmp_path):
    bias = tf.Variable(drawn(4))
    function = tf.function(lambda x: tf.maximum(x, bias), input_signature=[tf.TensorSpec([4])])

    @tfviz.repair("tf.Maximum")
    def always_wrong(op, build):
        return build.apply("Minimum", *op.operands)

    @tfviz.repair("tf.Maximum")
    def wrong_for_these_values(op, build):
        values = op.operands[1].constant
        return build.apply("Minimum", *op.operands) if values is not None and np.ptp(values) else None

    run = tfviz.lower(function, repair=[always_wrong])
    assert run.check().outcome == "mismatch" and "--check" in run.findings[0].reproducer
    assert found_in(shared(run, tmp_path), bias) == []
    run = tfviz.lower(function, repair=[wrong_for_these_values])
    assert run.check().outcome == "mismatch"
    reproducer = json.loads(run.to_json())["findings"][0]["reproducer"]
    assert found_in(reproducer, bias) and "// KEPT: the fault needs the model's own values" in reproducer


def test_a_saved_survey_has_no_folders_and_still_pairs_and_opens(tmp_path, monkeypatch):
    table = drawn(70)
    text = f"""func.func @main(%x: tensor<70xf32>) -> tensor<70xf32> {{
      %c = "tf.Const"() {{value = dense<{table.tolist()}> : tensor<70xf32>}} : () -> tensor<70xf32>
      %y = "tf.OP"(%x, %c) : (tensor<70xf32>, tensor<70xf32>) -> tensor<70xf32>
      return %y : tensor<70xf32>
    }}"""
    ops = {"one/net.mlir": "Zeta", "two/net.mlir": "AddV2", "own.mlir": "Mul"}
    for name, op in ops.items():
        (tmp_path / SECRET / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / SECRET / name).write_text(text.replace("OP", op))
    models = [tmp_path / SECRET / name for name in (*ops, "gone.pb")]
    survey = tfviz.survey(models, workers=1, progress=False)
    text = shared(survey, tmp_path)
    assert not found_in(text, table) and not re.search(f"secret|{tmp_path.name}", text)
    opened = tfviz.load(tmp_path / "shared.tfviz")
    assert list(opened.table().model) == ["net.mlir", "net.mlir #2", "own.mlir", "gone.pb"]
    assert tfviz.survey(models[::-1], workers=1, progress=False).compare(opened).empty
    assert opened.lowering("net.mlir").leftover["tf.Zeta"] == 1
    assert found_in(text_of(opened.lowering(str(models[2]))), table)
    with pytest.raises(tfviz.InputError, match="Give its path to `lower`"):
        opened.lowering("gone.pb")
    monkeypatch.chdir(tmp_path / SECRET)
    assert found_in(text_of(tfviz.load("../shared.tfviz").lowering("own.mlir")), table)


NUMBERS = ", ".join(str(7_000_000 + number) for number in range(70))


@pytest.mark.parametrize(
    "text",
    [
        f"error: 'tf.Const' op dense<[{NUMBERS[:40]}…",
        f"… {NUMBERS[:34]}]> : tensor<70xi32>",
        'see current operation: dense<"0x7000001A',
        f"sparse<[[0], [1]], [{NUMBERS[:16]}]> : tensor<100xi32>",
        f"memref.global @a : memref<70xi32> = dense<[{NUMBERS}]> {{alignment = 64 : i64}}",
        f"{{sizes = array<i64: {NUMBERS}>}}",
        f'#tf_type<tensor_proto : "0x{"7000001A" * 70}"> : tensor<70x!tf_type.qint8>',
        f'"tf.XlaCallModule"() <{{module = "ML\\EFR\\01{"7000001" * 20}"}}>',
        f"tensor<70x!quant.uniform<i8:f32:0, {{{NUMBERS}}}>>",
        '{-#\n dialect_resources: { builtin: { a: "0x040000007000001A" } }\n#-}',
    ],
)
def test_every_spelling_of_a_large_constant_is_elided(text):
    elided = Elider().prose(text)
    assert "7000001" not in elided and elided.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('loc("/any/wh ere/model.py":3:4)', 'loc("model.py":3:4)'),
        ("/any/wh ere/in.mlir:3:4: error: no", "in.mlir:3:4: error: no"),
        ('"hash_table_/corp/team/vocab.txt_-2_-1"', '"hash_table_vocab.txt_-2_-1"'),
        ("Cannot read ~/work/net.pb: no, nor ../../bob/net.pb.", "Cannot read net.pb: no, nor net.pb."),
        ("in /home/alice, or /Users/bob/work/model", "in ., or model"),
        (r'loc("C:\\Users\\bob\\net.py":1:2)', 'loc("net.py":1:2)'),
        ('loc("/model/layer1/Conv") loc("/layer.0/conv.weight") "/device:CPU:0"', None),
        ("google/bert at https://example.org/a/b.html, 1 / 2 // note", None),
    ],
)
def test_paths_lose_their_folders_and_node_names_stay(text, expected):
    assert FolderRemover(nodes=lambda: ["/layer.0/conv.weight"])(text) == (expected or text)
