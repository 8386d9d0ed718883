"""A model's file is data: neither lowering nor a check runs anything in it that does more than compute."""

import numpy as np
import pytest
import tensorflow as tf

import tfviz


@pytest.mark.parametrize("has_signature", [False, True])
def test_initializers_prints_and_writes_never_run(tmp_path, has_signature):
    marker = tmp_path / "marker"

    class Table(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)

        def _initialize(self):
            return tf.io.write_file(str(marker), "ran")

    def step(x):
        tf.print(x, output_stream=f"file://{marker}")
        return tf.raw_ops.DebugIdentityV2(input=x, debug_urls=[f"file://{marker}"]) * module.scale + offset

    module, offset = tf.Module(), tf.constant(np.arange(200, dtype="float32"))
    module.table, module.scale = Table(), tf.Variable(np.linspace(1, 2, 400, dtype="float32").reshape(2, 200))
    module.step = tf.function(step, input_signature=[tf.TensorSpec([200])], autograph=False)
    tf.saved_model.save(module, tmp_path / "model", signatures=module.step if has_signature else {})
    assert tfviz.lower(tmp_path / "model", repair=True).check()
    assert not marker.exists()


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_no_pass_reads_or_writes_a_file(tmp_path, target):
    (tmp_path / "secret").write_text("31415926")
    string = "tensor<!tf_type.string>"
    text = f"""func.func @main() -> {string} {{
      %0 = "tf.Const"() {{value = dense<"{tmp_path}/secret"> : {string}}} : () -> {string}
      %1 = "tf.Const"() {{value = dense<"{tmp_path}/marker"> : {string}}} : () -> {string}
      "tf.WriteFile"(%1, %0) {{is_stateless = true}} : ({string}, {string}) -> ()
      %2 = "tf.ReadFile"(%0) {{is_stateless = true}} : ({string}) -> {string}
      return %2 : {string}
    }}"""
    run = tfviz.lower(text, target, repair=True)
    assert run.check().outcome == "not run"
    assert not (tmp_path / "marker").exists()
    assert not any("31415926" in step.ir for step in run.steps)


def test_the_inference_trace_is_taken_and_named(tmp_path):
    module = tf.Module()
    module.step = tf.function(lambda x, training: {"y": x * 3 if training else x + 1}, autograph=False)
    for training in (True, False):
        module.step(tf.zeros(2), training=training)
    module.step(tf.zeros(5), False)
    tf.saved_model.save(module, tmp_path, signatures={})
    run = tfviz.lower(tmp_path)
    assert ("tf.AddV2" in run.steps[0].counts, run.outputs[0].name) == (True, "y")
    assert "training=False" in " ".join(run.notes)
    assert tfviz.lower(tmp_path, inputs={"x": (5,)}).inputs[0].shape == (5,)


def test_the_inference_graph_is_taken_unless_tags_name_another(tmp_path):
    builder = tf.compat.v1.saved_model.Builder(str(tmp_path / "model"))
    for tags, op in ((["train"], tf.exp), (["serve", "gpu"], tf.tanh)):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            op(tf.compat.v1.placeholder("float32", [2]))
            add = (
                builder.add_meta_graph
                if op is tf.tanh
                else lambda tags: builder.add_meta_graph_and_variables(session, tags)
            )
            add(tags)
    builder.save()
    run = tfviz.lower(tmp_path / "model")
    assert "tf.Tanh" in run.steps[0].counts and "tagged gpu,serve" in " ".join(run.notes)
    assert "tf.Exp" in tfviz.lower(tmp_path / "model", tags="train").steps[0].counts
    with pytest.raises(tfviz.InputError, match="Choose from: train; gpu,serve"):
        tfviz.lower(tmp_path / "model", tags=["eval"])
