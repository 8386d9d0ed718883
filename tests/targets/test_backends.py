"""Described backends: their files, what they leave, and the repairs that aim at them."""

import json
import math
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import CASES, assert_right, traced

import tfviz
from tfviz import Backend, InputError
from tfviz.sources.huggingface import recognise
from tfviz.views.controls import Controls

NPU = CASES / "npu.toml"


def block():
    return traced(lambda x, y: tf.math.erf(x @ y, name="bend") @ y, [2, 3], [3, 3])


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (
            'NAME = "Small NPU"\r\nBase = "TOSA"\r\n'
            'without = ["ERF", "Cond_If", "tosa.while_loop"]\r\nmax-rank = 4',
            "utf-8-sig",
        ),
        (
            '# Café\nname = " Small NPU"\nbase = "tosa"\nwithout = "erf, cond_if while_loop"\nmax_rank=4',
            "cp1252",
        ),
        (NPU.read_text(), "utf-16"),
    ],
)
def test_a_description_reads_the_same_however_it_was_saved(tmp_path, content, encoding):
    (tmp_path / "a.TOML").write_bytes(content.encode(encoding))
    assert repr(Backend.read(tmp_path / "a.TOML")) == repr(Backend.read(NPU))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_rnak = 4", "Unknown key 'max_rnak'. The nearest: max_rank"),
        ('without = ["tosa.eft"]', "Unknown op 'tosa.eft'. The nearest: .*tosa.erf"),
        ('without = ["stablehlo.tanh"]', "Unknown op"),
        ('dtypes = ["flaot32"]', "Unknown dtype"),
        ('extensions = ["control"]', "The nearest: controlflow"),
        ('ops = ["add"]\nwithout = ["sub"]', "either `ops` or `without`"),
        ('max_rank = "4"', "whole number"),
        ("without = 3", "Give a list"),
        ("without = [erf]", "not TOML"),
    ],
)
def test_a_mistake_in_a_description_is_named(tmp_path, line, message):
    (tmp_path / "a.toml").write_text(f'name = "A"\nbase = "tosa"\n{line}')
    with pytest.raises(InputError, match=message):
        tfviz.lower("bert", tmp_path / "a.toml")


def test_a_backend_cannot_take_a_targets_name_or_anothers_keys():
    with pytest.raises(InputError, match="a target already"):
        tfviz.lower("bert", Backend("TOSA"))
    with pytest.raises(InputError, match="StableHLO has no `profiles`"):
        Backend("A", "stablehlo", level="8k")


def test_what_the_backend_lacks_is_left_with_its_rule_source_and_cost(tmp_path):
    run = tfviz.lower(block(), NPU)
    assert (run.target, run.status, run.leftover) == ("Small NPU", "partial", {"tosa.erf": 1})
    assert (run.coverage, run.mac_coverage, run.crossings) == (3 / 4, 1, 2)
    [finding] = run.findings
    assert (finding.cause, finding.op, finding.origins) == ("not-on-backend", "tosa.erf", ("bend",))
    assert (
        "`without`" in finding.message
        and "`tf.Erf`" in finding.message
        and "repair=True" in finding.next_step
    )
    assert run.table().set_index("op").lowered["tf.Erf"] == 0
    # It is valid TOSA all the same.
    assert run.check().outcome == "match" and run.status == "partial"
    with pytest.warns(UserWarning, match="partial"):
        run.write(tmp_path / "a.tosa")


def test_multiply_accumulates_count_where_they_would_run():
    function = traced(lambda x, k: tf.nn.conv2d(x, k, 1, "VALID")[0, 0] @ k[0, 0], [1, 2, 2, 4], [1, 1, 4, 4])
    run = tfviz.lower(function, Backend("A", without=["matmul"]), repair=True)
    assert run.mac_coverage == pytest.approx(64 / (64 + 32))


@pytest.mark.parametrize(
    ("keys", "left", "words"),
    [
        ({"ops": ["matmul", "erf"]}, "tosa.reshape", "`ops` does not list it"),
        ({"dtypes": ["f16", "i32"]}, "tosa.erf", "does not list float32"),
        ({"max_rank": 2}, "tosa.matmul", "it has 3 axes"),
        ({"profiles": ["PRO-INT"]}, "tosa.erf", "integers alone"),
        ({"rule": lambda op: "too wide" if op.name == "tosa.matmul" else None}, "tosa.matmul", "too wide"),
        ({"base": "stablehlo", "without": ["dot"]}, "stablehlo.dot", "`without`"),
    ],
)
def test_each_key_leaves_what_breaks_it_and_a_saved_file_holds_that(tmp_path, keys, left, words):
    run = tfviz.lower(block(), Backend("A", **keys))
    assert any(
        one.cause == "not-on-backend" and left in one.ops and words in one.message for one in run.findings
    ), run
    run.save(tmp_path / "a.tfviz")
    opened = tfviz.load(tmp_path / "a.tfviz")
    assert opened.to_json() == run.to_json() and json.loads(opened.to_json())["backend"]["name"] == "A"


def test_a_parameter_of_an_op_is_not_held_to_the_dtypes():
    assert (
        tfviz.lower(traced(lambda x: x * x + x, [3]), Backend("A", dtypes=["float32"])).status == "complete"
    )


def test_a_level_of_none_allows_more():
    wide = traced(lambda *parts: tf.concat(parts, 0), *[[2]] * 70)
    assert tfviz.lower(wide).status == "partial"
    run = tfviz.lower(wide, Backend("A", level="none"))
    assert run.status == "complete" and run.check()


def test_a_rule_that_fails_says_so():
    with pytest.raises(InputError, match="raised ZeroDivisionError"):
        tfviz.lower(block(), Backend("A", rule=lambda op: 1 / 0))


def test_a_saved_lowering_is_not_passed_off_as_one_for_another_backend(tmp_path):
    tfviz.lower(block()).save(tmp_path / "a.tfviz")
    with pytest.raises(InputError, match=r"saved for tosa.*lower the model again"):
        tfviz.load(tmp_path / "a.tfviz", NPU)
    tfviz.lower(block(), NPU).save(tmp_path / "a.tfviz")
    assert tfviz.load(tmp_path / "a.tfviz", NPU).leftover == {"tosa.erf": 1}


def test_a_log_is_judged_for_a_backend(tmp_path):
    (tmp_path / "a.mlir").write_text(tfviz.lower(block()).steps[-1].ir)
    assert tfviz.load(tmp_path / "a.mlir", NPU).leftover == {"tosa.erf": 1}


@pytest.mark.parametrize(
    "backend",
    [
        Backend("A", without=["erf", "tanh", "sigmoid"]),
        Backend("B", ops=["add", "mul", "reciprocal", "clamp", "minimum", "maximum"]),
        Backend("C", "stablehlo", without=["tanh", "logistic"]),
    ],
    ids=repr,
)
def test_saturating_functions_come_from_other_ops_to_the_last_digits(backend):
    x = np.float32([*np.linspace(-12, 12, 2001), 1e-20, -1e-5, 3e38, np.inf, -np.inf, np.nan])
    function = traced(lambda x: (tf.math.erf(x), tf.tanh(x), tf.sigmoid(x)), x.shape)
    run = tfviz.lower(function, backend, repair=True)
    assert run.status == "complete", run
    check = run.check([x], tolerance=1e-4)
    assert check.outcome == "match" and check.max_error < 1e-6, check
    runner, text = run._run._origin.artifact.plan.target.runner, run.steps[-1].ir
    erf, tanh, _ = runner.run(text, [x])
    assert [erf[0], tanh[0], erf[2000], tanh[2000]] == [-1, -1, 1, 1]
    assert erf[2001] == pytest.approx(math.erf(1e-20), 1e-5)


def test_repairs_fire_only_where_the_backend_needs_them():
    function = traced(lambda x: tf.gather(tf.sigmoid(tf.tanh(tf.math.erf(x))), [2, 0]), [3])
    assert tfviz.lower(function, NPU, repair=True).repairs == {"erf-and-tanh": 1}
    assert not tfviz.lower(function, "tosa", repair=True).repairs
    picky = Backend("A", rule=lambda op: "no" if op.name == "tosa.sigmoid" else None)
    assert tfviz.lower(function, picky, repair=True).repairs == {"sigmoid": 1}


@pytest.mark.parametrize(
    "backend", [Backend("A", without=["gather"]), Backend("B", "stablehlo", without=["gather"])], ids=repr
)
def test_gathers_with_constant_indices_become_slices(backend):
    def gathers(x):
        rows = [[3, 0, 1, 2], [1, 1, 2, 0]]
        return (
            tf.gather(x, rows, axis=1),
            tf.gather(x, [4, 0], axis=-1),
            tf.gather(x, rows, axis=2, batch_dims=1),
        )

    assert_right(traced(gathers, [2, 4, 5]), backend, "gather-by-slices")


@pytest.mark.parametrize("base", ["tosa", "stablehlo"])
@pytest.mark.parametrize("rank", [3, 4])
def test_ops_of_many_axes_take_fewer(base, rank):
    def windows(x):
        x = tf.transpose(tf.reshape(x, [2, 3, 2, 2, 3, 2]), [0, 3, 1, 5, 2, 4])
        first, second = tf.unstack(x, axis=1)
        joined = tf.stack([tf.nn.softmax(first), second[:, ::-1] + first[:1]], 2)
        left, _ = tf.split(joined, [1, 2], -1)
        parts = left, tf.reduce_max(joined, [1, 4]), tf.cast(tf.argmax(joined, 3, tf.int32), tf.float32)
        return [tf.reshape(one, [-1]) for one in parts]

    assert_right(traced(windows, [144]), Backend("A", base, max_rank=rank), "high-ranks", "fewer-axes")


@pytest.mark.parametrize(
    "backend",
    [NPU, Backend("A", extensions=[]), Backend("B", "stablehlo", without=["if", "case", "while"])],
    ids=str,
)
@pytest.mark.slow
def test_loops_are_unrolled_and_branches_selected(backend):
    def flow(x):
        x = tf.while_loop(lambda i, x: i < 300, lambda i, x: (i + 1, x * 0.999 + 0.01), (0, x))[1]
        return tf.cond(tf.reduce_sum(x) > 7.8, lambda: x * 2, lambda: tf.exp(x))

    assert_right(traced(flow, [3]), backend, "unroll-all-loops", "select-branches")


def test_a_loop_that_the_data_ends_stays_and_the_finding_says_why():
    function = traced(lambda x: tf.while_loop(lambda x: x < 9, lambda x: (x * x + 2,), [x]), [])
    [finding] = tfviz.lower(function, NPU, repair=True).findings
    assert (finding.cause, finding.op) == ("not-on-backend", "tosa.while_loop")
    assert "a fixed number of rounds" in " ".join(finding.evidence)


@pytest.mark.slow
def test_an_lstm_fits_the_small_npu():
    assert_right(keras.Sequential([keras.Input((40, 5), 1), keras.layers.LSTM(4)]), NPU)


@pytest.mark.parametrize("architecture", ["bert", "gpt2", "swin"])
@pytest.mark.slow
def test_transformers_fit_the_small_npu(architecture):
    assert_right(replace(recognise(architecture), shrunken=True), NPU)


@pytest.mark.parametrize(
    ("op", "message"), [("tosa.erf", "comes from: tf.Erf"), ("tf.math.erf", "never sees")]
)
def test_a_repair_on_an_op_that_is_never_seen_is_refused(op, message):
    with pytest.raises(InputError, match=message):
        tfviz.repair(op)


def test_a_repair_on_a_misspelt_op_is_refused_and_one_on_a_custom_op_is_not():
    with pytest.raises(InputError, match=r"The nearest: tf\.Softplus"):
        tfviz.lower(block(), repair=[tfviz.repair("tf.SoftPlus")(lambda op, build: None)])
    assert (
        tfviz.lower(block(), repair=[tfviz.repair("tf.OurKernel")(lambda op, build: None)]).status
        == "complete"
    )


def test_a_repair_may_be_for_one_backend():
    linear = tfviz.repair("tf.Erf", name="linear", targets=[NPU])(
        lambda op, build: build.mul(op.operands[0], 2)
    )
    assert "linear" in tfviz.lower(block(), NPU, repair=[linear]).repairs
    assert "linear" not in tfviz.lower(block(), "tosa", repair=[linear]).repairs


def test_the_controls_take_a_backends_path_and_keep_one_from_python(tmp_path):
    controls = Controls(print, print)
    (tmp_path / "a.toml").write_text('name = "A"\nbase = "stablehlo"')
    controls.model.value, controls.target.value = "bert", controls.target.options[-1]
    controls.backend.value = str(tmp_path / "a.toml")
    assert (controls.job().target, controls.job().passes) == (str(tmp_path / "a.toml"), None)
    backend = Backend("B", rule=lambda op: None)
    controls.fill(tfviz.lower(block(), backend)._run)
    assert controls.job().target is backend


def pooled():
    return traced(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), [1, 4, 4, 2])


@pytest.mark.parametrize(
    ("function", "keys", "repair", "is_edge_case"),
    [
        (pooled, {"without": ["select"]}, "ignored-nan", True),
        (lambda: traced(lambda x: x + x, tf.TensorSpec([3], tf.int32)), {"ops": "add"}, "wrap-around", True),
        (
            lambda: traced(lambda x: tf.reduce_sum(x, 0), tf.TensorSpec([3, 2], tf.float16)),
            {"dtypes": "float16"},
            "half-precision",
            False,
        ),
    ],
)
def test_a_repair_never_loses_complete_and_says_what_it_left(function, keys, repair, is_edge_case):
    run = assert_right(function(), Backend("A", **keys))
    assert not run.repairs and f"The repair {repair} was dropped: its result needs" in " ".join(run.notes)
    assert [(one.cause, repair in one.next_step) for one in run.findings] == [
        ("edge-case", True)
    ] * is_edge_case


def test_a_repair_of_ordinary_values_runs_whatever_the_backend_lacks():
    transposed = traced(lambda x: tf.matmul(x, x, transpose_a=True), [3, 3])
    run = tfviz.lower(transposed, Backend("A", without=["transpose"]), repair=True)
    assert (run.leftover, [one.cause for one in run.findings]) == ({"tosa.transpose": 1}, ["not-on-backend"])


def test_an_op_is_avoided_where_it_brings_others_that_the_backend_lacks():
    loop = traced(lambda x: tf.while_loop(lambda i, x: i < 300, lambda i, x: (i + 1, x * x), (0, x))[1], [3])
    assert_right(loop, Backend("A", ops=["mul", "while_loop"]), "unroll-all-loops")
    # By `exp` a sigmoid would need a reciprocal too. By `tanh` it is right to within 3e-7, as its note says.
    run = tfviz.lower(traced(tf.sigmoid, [3]), Backend("A", ops=["add", "mul", "tanh", "exp"]), repair=True)
    assert run.status == "complete" and run.check([np.float32([-3, 0, 3])]).max_error < 3e-7


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"dtypes": "float16"}, "partial"),
        ({"base": "stablehlo", "dtypes": "float16"}, "partial"),
        ({"max_rank": 1}, "partial"),
        ({"profiles": "pro_int"}, "partial"),
        ({"profiles": "pro_fp", "dtypes": "float32", "ops": []}, "complete"),
    ],
)
def test_an_input_that_is_returned_as_it_is_must_fit_the_backend(keys, status):
    text = "func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> { return %x : tensor<2x2xf32> }"
    run = tfviz.lower(text, Backend("A", **keys))
    assert run.status == status
    assert ["returns as it is" in one.message for one in run.findings] == [True] * (status == "partial")


def test_a_profile_needs_no_list_of_extensions():
    assert tfviz.lower(block(), Backend("A", profiles="pro_fp")).status == "complete"


def test_a_finding_gives_every_reason_and_a_rule_may_rely_on_the_rest():
    def rule(op):
        return "too long" if op.results[0].shape[1] > 2 else None

    backend = Backend("A", without=["exp"], dtypes="float16", rule=rule)
    [finding] = tfviz.lower(traced(tf.exp, [2, 3]), backend).findings
    assert "`without`, and `dtypes` does not list float32, and too long." in finding.message
    assert tfviz.lower(traced(tf.exp, [3]), backend).leftover == {"tosa.exp": 1}
