"""Cutting any source at its nodes, and one step or one half of a generating model."""

import zipfile

import keras
import pytest
import tensorflow as tf
import transformers
from exploring import attention

import tfviz
from tfviz.sources.graphs.protos import read_proto
from tfviz.sources.huggingface import recognise


def layers():
    x, unused = keras.Input((4,), name="x"), keras.Input((2,), name="extra")
    hidden = keras.layers.Dense(5, "tanh", name="hidden")(x)
    return keras.Model(
        [x, unused], keras.layers.Dense(3, name="head")(keras.layers.Concatenate()([hidden, unused]))
    )


@pytest.mark.parametrize("form", ["live", "keras", "folder", "saved-model"])
def test_a_layer_ends_or_starts_the_model_and_unused_inputs_go(form, tmp_path):
    source = model = layers()
    if form == "saved-model":
        model.export(source := tmp_path / "saved", verbose=False)
    elif form != "live":
        model.save(source := tmp_path / "model.keras")
    if form == "folder":
        zipfile.ZipFile(source).extractall(source := tmp_path / "unzipped")
    node = next(op.origin for op in tfviz.lower(source).steps[0].ops("tf.Tanh"))
    front, back = tfviz.lower(source, outputs=[node]), tfviz.lower(source, inputs=[node])
    assert ([one.name for one in front.inputs], [one.shape for one in front.outputs]) == (["x"], [(1, 5)])
    assert [one.name for one in back.inputs] == ["extra", node] and "tosa.tanh" not in back.steps[-1].counts
    assert front.check() and back.check()


def test_mlir_is_cut_by_scope_and_an_unknown_node_lists_the_nearest():
    run = tfviz.lower(attention(3), inputs=["net/layer_0"], outputs=["layer_1/mix/softmax"])
    assert run.steps[0].counts["tf.Softmax"] == 1 and [one.name for one in run.inputs] == ["net/layer_0"]
    with pytest.raises(tfviz.InputError, match=r"Unknown output.*layer_1/mix/softmax"):
        tfviz.lower(attention(8), outputs=["net/layer_1/mix/softmx"])


def test_one_decoding_step_takes_and_gives_its_cache():
    config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=50, n_positions=32)
    run = tfviz.lower(config, inputs=["input_ids=1,1", "past_key_values"], repair=True)
    assert [one.shape for one in run.inputs[1:]] == [(2, 1, 2, 16, 8)] * 2
    assert {one.name: one.shape for one in run.outputs}["past_key_values.1"] == (2, 1, 2, 17, 8)
    assert run.check()
    with pytest.raises(tfviz.InputError, match=r"past_key_values\.0 is missing"):
        tfviz.lower(config, inputs=["input_ids=1,1", "past_key_values.1=2,1,2,4,8"])


@pytest.mark.slow
def test_whispers_halves_lower_alone():
    sizes = dict.fromkeys(
        ("encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"), 1
    )
    config = transformers.WhisperConfig(
        d_model=8, encoder_ffn_dim=8, decoder_ffn_dim=8, max_source_positions=6, **sizes
    )
    encoder = tfviz.lower(
        config, inputs=["input_features"], outputs=["encoder_last_hidden_state"], repair=True
    )
    decoder = tfviz.lower(config, inputs=["decoder_input_ids=1,3", "encoder_outputs=1,6,8"], repair=True)
    assert [one.shape for one in (*encoder.outputs, *decoder.outputs)] == [(1, 6, 8), (1, 3, 8)]
    assert (
        not any("encoder/" in op.origin for op in decoder.steps[0].ops())
        and encoder.check()
        and decoder.check()
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("org/model@v1.2", ("org/model", "v1.2", "")),
        ("org/model/text/encoder", ("org/model", None, "text/encoder")),
        ("org/model@refs/pr/7/part", ("org/model", "refs/pr/7", "part")),
        ("https://huggingface.co/org/model?library=transformers", ("org/model", None, "")),
        ("https://huggingface.co/org/model/blob/main/part/config.json", ("org/model", "main", "part")),
        ("hf.co/gpt2/tree/refs%2Fpr%2F1", ("gpt2", "refs/pr/1", "")),
    ],
)
def test_a_hub_id_takes_a_revision_and_a_subfolder(name, expected):
    model = recognise(name)
    assert (model.location, model.revision, model.subfolder) == expected


def test_the_well_known_recipe_works_as_typed(tmp_path, monkeypatch, capsys):
    from tfviz.cli import main

    monkeypatch.chdir(tmp_path)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 30], "x")
        weights = tf.constant(tf.compat.v1.Session().run(tf.random.stateless_normal([30, 40], [1, 2])))
        tf.identity(x @ weights)
    tf.io.write_graph(graph, ".", "m.pbtxt")
    importing = (
        "--tf-input-arrays=x:0 --tf-input-shapes=3,30 --tf-output-arrays=Identity:0 "
        "--tf-enable-shape-inference-on-import --graphdef-to-mlir"
    )
    passes = "--tf-to-tosa-pipeline --tf-executor-break-up-islands --tf-executor-graph-pruning"
    line = f"tf-mlir-translate {importing} m.pbtxt -o - | tf-opt {passes} --mlir-print-op-generic"
    whole = tfviz.lower(line, repair=True)
    assert (whole.status, whole.inputs[0].shape) == ("complete", (3, 30))
    assert whole.steps[-1].ir == tfviz.lower("m.pbtxt", passes=line, repair=True).steps[-1].ir
    assert main(["lower", "m.pbtxt", *importing.split(), *passes.split(), "--repair", "--check"]) == 0
    assert "match" in capsys.readouterr().out
    parsed = read_proto(tf.compat.v1.GraphDef(), "m.pbtxt", True)
    assert parsed == graph.as_graph_def()


def test_a_section_of_a_lit_test_is_chosen_by_number():
    sections = [attention(1), attention(2)]
    text = "\n// -----\n".join(sections)
    with pytest.raises(tfviz.InputError, match=r"sections.*--signature 1"):
        tfviz.lower(text)
    assert tfviz.lower(text, signature="2").steps[0].counts["tf.Softmax"] == 2


def test_a_cut_keeps_the_write_that_a_read_follows():
    table = tf.Variable([1.0, 2.0], name="table")

    def step(x):
        table.scatter_add(tf.IndexedSlices(x, [1]))
        return tf.exp(tf.tanh(table, "squashed"))

    run = tfviz.lower(step, "stablehlo", inputs={"x": (1,)}, outputs=["squashed"])
    assert "tf.ResourceScatterAdd" in run.steps[0].counts and "tf.Exp" not in run.steps[0].counts


def test_a_saved_model_is_cut_around_a_custom_op(tmp_path):
    module = tf.Module()
    module.gain = tf.Variable(3.0)

    @tf.function
    def serve(x):
        return {
            "y": tf.tanh(tf.identity(tf.sinh(tf.multiply(x, module.gain, "before")), "after") * module.gain)
        }

    tf.saved_model.save(module, tmp_path, serve.get_concrete_function(tf.TensorSpec([4])))
    file = tmp_path / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"Sinh", b"Ours"))
    with pytest.raises(tfviz.InputError, match=r"'Ours'.*nodes before it as `outputs`"):
        tfviz.lower(tmp_path)
    front, back = tfviz.lower(tmp_path, outputs="before"), tfviz.lower(tmp_path, inputs={"after": (4,)})
    assert [one.name for run in (front, back) for one in (*run.inputs, *run.outputs)] == [
        "x",
        "before",
        "after",
        "y",
    ]
    assert front.check() and back.check()
