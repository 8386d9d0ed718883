import numpy as np
import pytest
import tensorflow as tf
from importing import assert_computes, weights

import tfviz
from tfviz.compilation.driver import Compilation
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.ir.constants import blobs
from tfviz.record.model import Record
from tfviz.record.verdict import assess
from tfviz.runner.job import Job, plan
from tfviz.sources import open_source
from tfviz.sources.huggingface import ModelRef
from tfviz.sources.preparing.standins import StandIns, is_weight
from tfviz.targets import TARGETS


def network():
    """Weights of one shape, equal weights, and zeros and ones: each tempts a pass to merge or to fold."""
    query, key, copy = (tf.Variable(weights(130, 130, seed=seed)) for seed in (1, 2, 2))
    zeros, ones = tf.Variable(tf.zeros([130, 130])), tf.Variable(tf.ones([130, 130]))

    def function(x):
        branches = [tf.cumsum(x @ kernel) for kernel in (query, key, copy)]
        return tf.add_n([*branches, tf.cumsum(x + zeros), tf.cumsum(x * ones), tf.cumsum(x)])

    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([130, 130]))


def leftover_with_real_weights(source, target, folder):
    """What is left when the passes run on the whole text, with no stand-in and no blob."""
    text = "".join(blobs.expand(open_source(source).materialize(folder), folder))
    counts = parse(Compiler().run(text, TARGETS[target].passes)).counts()
    legal = TARGETS[target].specification.dialects | {"builtin"}
    return {name: count for name, count in counts.items() if name.partition(".")[0] not in legal}


@pytest.mark.parametrize(("target", "status"), [("tosa", "partial"), ("stablehlo", "complete")])
def test_status_and_leftover_ops_equal_those_with_real_weights(target, status, tmp_path):
    run = tfviz.lower(network(), target)
    assert run.leftover == leftover_with_real_weights(network(), target, tmp_path)
    assert run.status == status
    assert len(run.steps[0].ir) < 20_000


@pytest.mark.slow
def test_a_transformer_ends_the_same_with_and_without_its_weights(tmp_path):
    model = ModelRef("gpt2", "architecture", "gpt2", shrunken=True)
    real = "".join(blobs.expand(open_source(model).materialize(tmp_path), tmp_path))
    # The text of a module is a source too, but its weights would get stand-ins again.
    steps = Compilation(real, plan(Job(model)).plan, Compiler()).step_by_step(lambda *_: None).steps
    verdict, explored = assess(Record("gpt2", "mlir", "tosa", steps)), tfviz.lower(model)
    assert explored.leftover
    assert (explored.status, explored.leftover) == (verdict.status, verdict.leftover)


def test_a_frozen_file_is_explored_without_its_weights_and_written_with_them(tmp_path):
    kernels = [weights(500, 500, seed=seed) for seed in range(3)]
    with tf.Graph().as_default() as graph:
        y = tf.compat.v1.placeholder(tf.float32, [1, 500], "x")
        for kernel in kernels:
            y = tf.tanh(y @ kernel)
    path = tf.io.write_graph(graph, str(tmp_path), "frozen.pb", as_text=False)
    assert open_source(path).program.weight_bytes == 3_000_000
    run = tfviz.lower(path, "stablehlo")
    assert max(len(step.ir) for step in run.steps) < 10_000
    run.write(tmp_path / "out.mlir")
    written = (tmp_path / "out.mlir").read_text().lower()
    assert all(kernel.tobytes().hex() in written for kernel in kernels)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "int64"])
def test_weights_of_every_type_come_back(dtype):
    table = tf.cast(weights(300, 300) * 200, dtype)
    function = tf.function(lambda rows: tf.cast(tf.gather(table, rows), tf.float32), autograph=False)
    source = assert_computes(function, function, inputs={"rows": "4:int32"})
    assert (source.program.weights, len(source.program.ir) < 5000) == ("real", True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_stand_ins_differ_and_never_fold(dtype):
    stand_ins = StandIns()
    values = np.array([stand_ins.for_unread((2,), np.dtype(dtype)) for _ in range(12_000)], np.float64)
    assert len(set(values)) == len(values)
    assert values.min() > 0
    assert 1 not in values


def test_index_tables_keep_their_values_or_their_range():
    assert not is_weight(np.arange(5000))
    table = np.arange(100_000) % 3 + 7
    stand_ins = StandIns()
    assert {stand_ins.for_weight(np.roll(table, shift)) for shift in range(3)} <= {7, 8, 9}


def test_a_large_mask_decides_without_the_float_weights_being_loaded(monkeypatch):
    import transformers

    from tfviz.sources import opening

    monkeypatch.setattr(opening, "require_room", None)
    config = transformers.GPTJConfig(
        n_layer=1, n_embd=16, n_head=2, rotary_dim=4, vocab_size=50, n_positions=512
    )
    assert any("computed from the real" in note for note in opening.open_source(config).program.notes)
