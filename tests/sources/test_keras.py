import json
import zipfile

import keras
import pytest
import tensorflow as tf
import tf_keras
from importing import assert_computes, described, op_names

from tfviz.errors import InputError
from tfviz.sources import open_source

both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf-keras"])


def two_way(library):
    layers = library.layers
    tokens, extra = library.Input([5], name="tokens", dtype="int32"), library.Input([4], name="extra")
    text = layers.Flatten()(layers.Embedding(6, 50)(tokens))
    joined = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Concatenate()([text, extra])))
    heads = [layers.Dense(3, "gelu", name="score")(joined), layers.Dense(1, name="age")(joined)]
    return library.Model([tokens, extra], heads)


@both
@pytest.mark.parametrize("suffix", [None, ".keras", ".h5"])
def test_a_model_or_its_file_is_imported_for_inference(library, suffix, tmp_path):
    source = model = two_way(library)
    if suffix:
        model.save(source := str(tmp_path / f"model{suffix}"))
    program = assert_computes(source, lambda *inputs: model(list(inputs))).program
    assert described(program.inputs) == ["tokens: 1x5 int32", "extra: 1x4 float32"]
    assert described(program.outputs) == ["score: 1x3 float32", "age: 1x1 float32"]
    assert "Chose tokens: 1x5 int32; extra: 1x4 float32" in program.notes[0]


def test_one_batch_size_serves_all_inputs():
    model = two_way(keras)
    for batch in "3?":
        inputs = open_source(model, inputs=[f"extra={batch},4"]).program.inputs
        assert described(inputs) == [f"tokens: {batch}x5 int32", f"extra: {batch}x4 float32"]
    with pytest.raises(InputError, match="Choose from: tokens, extra"):
        open_source(model, inputs={"x": (1, 4)})


@both
def test_dictionaries_of_inputs_and_outputs(library):
    inputs = {"b": library.Input([2], name="b"), "a": library.Input([2], name="a")}
    model = library.Model(inputs, {"difference": inputs["b"] - inputs["a"]})
    program = assert_computes(model, lambda a, b: b - a).program
    assert [tensor.name for tensor in program.inputs + program.outputs] == ["a", "b", "difference"]


@both
def test_recurrent_layers(library):
    layers = library.layers
    recurrent = [layers.Bidirectional(layers.LSTM(9, return_sequences=True)), layers.GRU(4)]
    model = library.Sequential([library.Input([3, 8]), *recurrent])
    assert "tf.ReadVariableOp" not in op_names(assert_computes(model, model))


def test_the_state_of_a_stateful_layer_is_an_argument_and_a_result():
    model = keras.Sequential([keras.Input([3, 2], batch_size=1), keras.layers.SimpleRNN(2, stateful=True)])

    def expected(x, state):
        model.layers[0].states[0].assign(state)
        return [model(x)] * 2

    assert_computes(model, expected)


@both
def test_a_subclassed_model_is_traced_with_the_inputs(library):
    class Gated(library.Model):
        def __init__(self):
            super().__init__()
            self.dense = library.layers.Dense(3)

        def call(self, x, gate):
            return self.dense(x) * gate

    model = Gated()
    with pytest.raises(InputError, match=r"inputs=\{'x': "):
        open_source(model)
    source = assert_computes(model, model, inputs={"gate": (2, 3), "x": (2, 4)})
    assert described(source.program.inputs) == ["x: 2x4 float32", "gate: 2x3 float32"]


@both
def test_a_subclassed_model_remembers_its_first_call(library):
    class Difference(library.Model):
        def call(self, parts):
            return parts["b"] - parts["a"]

    model = Difference()
    model({"a": tf.ones((2, 3)), "b": tf.ones((2, 3))})
    source = assert_computes(model, lambda a, b: b - a, inputs={"a": (1, 3)})
    assert described(source.program.inputs) == ["a: 1x3 float32", "b: 2x3 float32"]


@both
def test_a_single_layer(library):
    layer = library.layers.Dense(2)
    assert_computes(layer, layer, inputs={"x": (1, 3)})
    assert_computes(layer, layer, inputs={"x": (5, 3)})


def test_a_file_with_tensorflow_ops_as_layers(tmp_path):
    x = tf_keras.Input([3])
    model = tf_keras.Model(x, tf.reduce_sum(tf.nn.relu(x)[:, 1:] * 2, axis=1))
    model.save(tmp_path / "ops.h5")
    assert_computes((tmp_path / "ops.h5").rename(tmp_path / "OPS.KERAS"), model)


@both
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_the_bytecode_of_a_lambda_layer_is_never_run(library, suffix, tmp_path):
    def leave_a_mark(x, path):
        open(path, "w").close()  # noqa: PTH123  (bytecode is saved without its imports)
        return x

    mark = tmp_path / "mark"
    leave_a_mark.__name__ = "<lambda>"
    layer = library.layers.Lambda(leave_a_mark, arguments={"path": str(mark)})
    library.Sequential([library.Input([2]), layer]).save(tmp_path / f"model{suffix}")
    mark.unlink()
    with pytest.raises(InputError, match="needs a Lambda layer, and tfviz never runs code from a file"):
        open_source(tmp_path / f"model{suffix}")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"module": "my_layers", "class_name": "Mine"}, "Mine from the module my_layers"),
        ({"module": "keras.utils", "class_name": "get_file"}, "get_file from the module keras.utils"),
        ({"module": "builtins", "class_name": "function", "config": "eval"}, "the function eval"),
        (
            {"class_name": "TFOpLambda", "config": {"function": "io.write_file"}},
            "the function tf.io.write_file",
        ),
        ({"module": None, "class_name": "Mine", "config": {}}, "Keras .* cannot load .* load it in Python"),
    ],
)
def test_a_file_that_needs_outside_code_is_refused(tmp_path, layer, message):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "3.0.0"}))
        archive.writestr(
            "config.json", json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}})
        )
    with pytest.raises(InputError, match=message):
        open_source(tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.keras", "cut short"), ("a.h5", "cut short"), ("a.weights.h5", "weights but no model")],
)
def test_files_without_a_whole_model_are_refused(tmp_path, name, message):
    model, path = keras.Sequential([keras.Input([2]), keras.layers.Dense(2)]), tmp_path / name
    if "weights" in name:
        model.save_weights(path)
    else:
        model.save(path)
        path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=message):
        open_source(path)
