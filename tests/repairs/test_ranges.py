"""When `int64` may be computed in 32 bits: its range follows from the graph or a transformers config."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import assert_right, traced

import tfviz
from tfviz.ir import parse
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.sources import open_source

TABLE = np.arange(1000, dtype="float32")


def as_floats(x):
    return tf.cast(x, "float32")


UNBOUNDED = {
    "user_segment_ids": lambda x: tf.gather(TABLE, x % 1000),
    "seg_mask": lambda x: as_floats(tf.reduce_sum(x * x)),
    "input_ids": lambda x: tf.gather(TABLE, tf.cast(x, "int32")) + as_floats(x),
    "position_ids": lambda x: tf.gather(TABLE, x[:2]) + as_floats(x[2:]),
    "attention_mask": lambda x: tf.gather(TABLE, tf.where(x < 1000, x, 0)),
    "labels": lambda x: tf.one_hot(x, 5),
    "shift": lambda x: tf.roll(TABLE[:7], x[0], 0),
    "rarely": lambda x: tf.cond(
        tf.reduce_sum(as_floats(x)) < 9, lambda: tf.gather(TABLE, x), lambda: as_floats(x)
    ),
}


@pytest.mark.parametrize("name", UNBOUNDED)
def test_an_input_that_tensorflow_takes_at_any_size_is_not_narrowed(name):
    function = traced(UNBOUNDED[name], tf.TensorSpec([4], "int64", name))
    run = tfviz.lower(function, repair=True)
    assert run.status == "partial" and run.inputs[0].dtype == "int64"
    assert "narrow-integers" in run.findings[0].next_step


def test_an_index_that_an_op_ignores_is_not_wrapped_into_range():
    def model(x):
        ignoring = tf.raw_ops.GatherNd(params=TABLE + 1, indices=x[:, None], bad_indices_policy="IGNORE")
        return ignoring, tf.math.in_top_k(x, np.eye(3, dtype="float32"), 1)

    indices = np.int64([2**32, 1, 2 - 2**32])
    assert_right(traced(model, indices), "stablehlo", values=indices)


def test_a_keras_embedding_takes_int64_ids_with_no_option(tmp_path):
    ids = keras.Input((6,), dtype="int64")
    rows = keras.layers.Embedding(50, 4, "he_normal", mask_zero=True)(ids)
    run = tfviz.lower(keras.Model(ids, keras.layers.GlobalAveragePooling1D()(rows)), repair=True)
    assert (run.status, run.check().outcome, run.inputs[0].dtype) == ("complete", "match", "int32")
    assert run.check(np.int64([[-50, -1, 0, 1, 49, 0]]))


def test_each_column_of_ids_may_have_its_own_table():
    ids = keras.Input((3,), dtype="int64")
    users, items = (keras.layers.Embedding(9 + at, 2, "he_normal")(ids[:, at]) for at in range(2))
    assert_right(keras.Model(ids, users * items))


def test_values_that_need_only_their_low_bits_match_on_large_inputs():
    run = tfviz.lower(traced(lambda x: tf.cast(x * 3, "int32"), tf.TensorSpec([4], "int64")), repair=True)
    assert run.check().outcome == "match" and "large" in run.last_check.method


def test_a_transformers_model_bounds_its_own_inputs_and_a_subclass_does_not(tmp_path):
    from transformers import DistilBertConfig, TFDistilBertModel

    class Summing(TFDistilBertModel):
        def call(self, input_ids=None, attention_mask=None):
            return {"count": as_floats(tf.reduce_sum(attention_mask * input_ids))}

    config = DistilBertConfig(n_layers=1, dim=8, n_heads=2, hidden_dim=8, vocab_size=30)
    inputs = dict.fromkeys(["input_ids", "attention_mask"], "2,5:int64")
    run = tfviz.lower(TFDistilBertModel(config), inputs=inputs, repair=True)
    assert (run.status, run.check().outcome) == ("complete", "match")
    run.write(tmp_path / "model.mlir")
    assert "tfviz.range" not in (tmp_path / "model.mlir").read_text()
    assert tfviz.lower(Summing(config), inputs=inputs, repair=True).status == "partial"


STEPS = [
    lambda x, n: x + n,
    lambda x, n: x - n,
    lambda x, n: n - x,
    lambda x, n: x * n,
    lambda x, n: x // n,
    lambda x, n: x % n,
    lambda x, n: tf.where(x < 0, x + n, x),
    lambda x, n: tf.where(x > n, x - n, x + 1),
    lambda x, n: tf.minimum(x, n),
    lambda x, n: tf.cast(tf.cast(x, "int8"), "int32"),
    lambda x, n: tf.cast(tf.cast(x, "int64"), "int32"),
    lambda x, n: tf.reshape(x, [-1]),
]


def test_no_input_outside_the_inferred_range_is_accepted_by_tensorflow():
    rng, candidates = np.random.default_rng(0), np.r_[-600:600, -(2**31), 2**31 - 1].astype("int32")
    chains = [
        [(STEPS[rng.integers(len(STEPS))], int(rng.integers(1, 9))) for _ in range(2)] for _ in range(60)
    ]

    def index(x, chain):
        for step, number in chain:
            x = step(x, number)
        return x

    def model(*inputs):
        return [tf.gather(TABLE[:20], index(x, chain)) for x, chain in zip(inputs, chains, strict=True)]

    module = parse(open_source(traced(model, *[tf.TensorSpec([1], "int32")] * len(chains))).program.ir)
    found = list(map(bounds_of, module.entry.arguments))
    for (low, high), chain in zip(found, chains, strict=True):
        indices = index(tf.constant(candidates), chain).numpy()
        accepted = candidates[(indices >= 0) & (indices < 20)]
        assert ((low <= accepted) & (accepted <= high)).all()
    assert sum(bounds.size < 10_000 for bounds in found) > 10
