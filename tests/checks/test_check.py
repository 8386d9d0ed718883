import re

import numpy as np
import pytest
import tensorflow as tf
from support import assert_right, case, traced

import tfviz
from tfviz.targets import TARGETS
from tfviz.targets.runners.model import Invocation, NotRun

RNG = np.random.default_rng(0)


def confirmed(finding):
    """The check of a finding's reproducer, as its command runs it."""
    assert "--check" in finding.reproducer
    return tfviz.lower(finding.reproducer).check()


def test_a_mismatch_names_the_first_wrong_op_and_repairs_mend_it():
    # Large enough to be kept outside the text.
    first, second = (tf.Variable(RNG.standard_normal((160, 160)).astype("float32") / 12) for _ in range(2))

    def model(x):
        hidden = tf.tanh(tf.matmul(x, first, name="right"))
        scores = tf.matmul(hidden, hidden, transpose_b=True, name="first_wrong")
        return tf.math.floormod(tf.matmul(scores, second), 1e3, name="later_wrong")

    run = tfviz.lower(traced(model, (160, 160)))
    check = run.check()
    assert (check.outcome, run.status) == ("mismatch", "wrong")
    assert check._repr_html_().count("differs") == 1
    assert "real weights" in check.method
    [blamed] = [finding for finding in run.findings if "apart from the model" in " ".join(finding.evidence)]
    assert (blamed.cause, blamed.op, blamed.origins) == ("wrong-values", "tf.MatMul", ("first_wrong",))

    repaired = tfviz.lower(traced(model, (160, 160)), repair=True)
    assert (repaired.check().outcome, repaired.status) == ("match", "complete")


def test_a_fault_that_no_detector_knows_gets_a_reproducer_with_its_values():
    run = tfviz.lower(traced(lambda x: tf.sin(tf.abs(x) * 1e-3, name="wave"), (3, 5)))
    assert run.status == "complete"
    assert (run.check().outcome, run.status) == ("mismatch", "wrong")
    [finding] = run.findings
    assert (finding.op, finding.origins, finding.step) == ("tf.Sin", ("wave",), "tosa-legalize-tf")
    assert confirmed(finding).outcome == "mismatch"


def test_the_users_inputs_show_what_seeded_ones_do_not():
    run = tfviz.lower(case("softmax-large-logits").build())
    assert (run.check().outcome, run.status) == ("match", "wrong")
    check = run.check(np.reshape([100, 200, 300], run.inputs[0].shape))
    assert (check.outcome, check.max_error) == ("mismatch", None)
    assert "NaN" in check.reason
    assert "Your inputs" in check.method


def test_seeded_inputs_move_to_where_the_model_is_defined():
    run = tfviz.lower(traced(tf.acosh, (3, 5)), repair=True)
    assert run.check().outcome == "match"
    assert "between 1 and 2" in run.last_check.method
    assert "all NaN" in run.check(np.zeros((3, 5))).reason


def test_unused_inputs_constant_outputs_and_every_kind_of_dtype_run():
    def model(x, unused):
        return tf.cast(x, "bfloat16"), x > 0, tf.cast(tf.abs(x) * 9, "uint8"), tf.argmax(x), tf.ones(3)

    check = tfviz.lower(traced(model, (3, 5), (None,)), "stablehlo").check()
    assert [output.matches for output in check.outputs] == [True] * 5


@pytest.mark.parametrize(
    ("function", "dtype", "reason"),
    [
        (lambda x: tf.sqrt(x), "float32", "holds tf.Sqrt. Lower it with repairs"),
        (lambda x: x + x, "int64", "holds tosa.add. Lower it with repairs"),
    ],
)
def test_what_cannot_run_says_why(function, dtype, reason):
    run = tfviz.lower(traced(function, tf.TensorSpec([3], dtype)))
    status = run.status
    check = run.check()
    assert (check.outcome, check.max_error, run.status) == ("not run", None, status)
    assert re.search(reason, check.reason)


def test_a_module_that_the_judge_refuses_is_partial(tmp_path):
    grouped = traced(lambda x: tf.nn.conv2d(x, np.ones((1, 1, 2, 4), "float32"), 1, "SAME"), (1, 2, 2, 4))
    run = tfviz.lower(grouped)
    assert run.leftover == {} and run.check().outcome == "not run"
    [refusal] = [finding for finding in run.findings if finding.cause == "not-runnable"]
    assert run.status == "partial" and "channel" in refusal.evidence[0] and "--repair" in refusal.next_step
    run.save(tmp_path / "run.tfviz")
    assert tfviz.load(tmp_path / "run.tfviz").status == "partial"
    assert_right(grouped)


def test_one_module_that_cannot_run_does_not_stop_the_others():
    def doubling(element):
        type = f"tensor<2x{element}>"
        body = f"%0 = tosa.add %x, %x : ({type}, {type}) -> {type}\nreturn %0 : {type}"
        return f"func.func @main(%x: {type}) -> {type} {{\n{body}\n}}"

    invocations = [Invocation(doubling(element), [[np.array([1, 2])]]) for element in ("i32", "f64", "f32")]
    first, refused, last = TARGETS["tosa"].runner.run_each(invocations, None)
    assert first[0][0].tolist() == last[0][0].tolist() == [2, 4]
    assert isinstance(refused, NotRun)
    with pytest.raises(NotRun, match="no function"):
        TARGETS["tosa"].runner.run("module {}", [])


@pytest.mark.needs_mlir_opt
def test_the_llvm_dialect_is_checked_too():
    model = traced(lambda x, y: (tf.pad(x[:, 1:] * y, [[1, 0], [0, 2]]), tf.reduce_sum(x), x > y), (3, 5), ())
    run = tfviz.lower(model, "llvm")
    assert "memrefCopy" in run.steps[-1].ir
    assert [output.matches for output in run.check().outputs] == [True] * 3


@pytest.mark.needs_hub
@pytest.mark.slow
def test_a_pretrained_checkpoint_matches_once_it_is_repaired():
    run = tfviz.lower("sentence-transformers/all-MiniLM-L6-v2", inputs={"input_ids": (1, 32)}, repair=True)
    check = run.check()
    assert (run.status, check.outcome) == ("complete", "match")
    assert "real weights" in check.method
    assert check.max_error < 1e-4
