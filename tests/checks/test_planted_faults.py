"""Repairs that are wrong on purpose, which the default check must catch, and rounding, which it must not."""

import numpy as np
import pytest
import tensorflow as tf
from support import assert_right, planted

import tfviz

RNG = np.random.default_rng(0)


def fresh_bert():
    from transformers import BertConfig, TFBertModel

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64, "vocab_size": 100}
    model = TFBertModel(BertConfig(num_hidden_layers=1, **sizes))
    model.build_in_name_scope()
    return lambda x: model(x).last_hidden_state


def in_loop(x):
    return tf.while_loop(
        lambda at, _: at < 99, lambda at, y: (at + 1, y + tf.nn.relu(tf.tanh(y) - 5e3)), (0, x)
    )[1]


TANH = planted("tf.Tanh", lambda build, x: build.mul(x, -5))
SOFTMAX = planted("tf.Softmax", lambda build, x: build.full(build.shape(x), 1 / build.shape(x)[-1], "f32"))
THROUGH_FLOATS = planted(
    "tf.Abs",
    lambda build, x: build.cast(build.cast(build.apply("Maximum", x, build.apply("Neg", x)), "f32"), "i32"),
)
FAULTS = {
    "behind an all-zero output": (lambda x: tf.nn.relu(tf.tanh(x) - 5e3), "8", TANH),
    "behind a large offset": (lambda x: tf.tanh(x) + 1e7, "8", TANH),
    "in a large offset": (lambda x: 1e4 - x, "8", planted("tf.Sub", lambda build, x, y: build.add(x, y))),
    "beside a float16 output": (lambda x: (tf.tanh(x) + 1000, tf.cast(x, "float16")), "8", TANH),
    "behind an argmax": (
        lambda x: tf.argmax(tf.sigmoid(x)),
        "8",
        planted("tf.Sigmoid", lambda build, x: build.mul(x, 0.1)),
    ),
    "in a rare branch": (lambda x: tf.cond(tf.reduce_min(x) > 500, lambda: tf.tanh(x), lambda: x), "8", TANH),
    "hidden in a loop": (in_loop, "8", TANH),
    "only on halves": (
        tf.round,
        "40",
        planted("tf.Round", lambda build, x: build.apply("Floor", build.add(x, 0.5))),
    ),
    "only on ties": (
        lambda x: x >= 3.0,
        "40",
        planted("tf.GreaterEqual", lambda build, x, y: build.apply("Greater", x, y)),
    ),
    "only on multiples": (
        lambda x: x // 41.0,
        "90",
        planted(
            "tf.FloorDiv",
            lambda build, x, y: build.apply("Floor", build.mul(x, build.apply("Reciprocal", y))),
        ),
    ),
    "only on large integers": (tf.abs, "8:int32", THROUGH_FLOATS),
    "only on negative integers": (
        tf.abs,
        "8:int32",
        planted("tf.Abs", lambda build, x: build.apply("Maximum", x, 0)),
    ),
    "small, in float32": (
        tf.tanh,
        "8",
        planted(
            "tf.Tanh", lambda build, x: build.sub(build.mul(build.apply("Sigmoid", build.mul(x, 2.05)), 2), 1)
        ),
    ),
    "with fresh weights": (fresh_bert, "3,5:int32", SOFTMAX),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_default_check_catches_a_fault(name):
    function, spec, fault = FAULTS[name]
    function = fresh_bert() if function is fresh_bert else function
    run = tfviz.lower(function, inputs={"x": spec}, repair=[fault])
    assert (run.status, "planted" in run.repairs) == ("complete", True)
    assert (run.check().outcome, run.status) == ("mismatch", "wrong")
    assert run.findings[0].op == fault.ops[0]


@pytest.mark.parametrize("target", ["stablehlo", pytest.param("llvm", marks=pytest.mark.needs_mlir_opt)])
def test_other_targets_are_checked_inside_too(target):
    run = tfviz.lower(
        lambda x: tf.nn.relu(tf.tanh(tf.exp(-x * x)) - 50), target, inputs={"x": (8,)}, repair=[TANH]
    )
    check = run.check()
    assert (check.outcome, check.max_error) == ("mismatch", 0)
    assert [(one.op, one.matches) for one in check.ops if one.op in ("tf.Exp", "tf.Tanh")] == [
        ("tf.Exp", True),
        ("tf.Tanh", False),
    ]


def layers(x, after):
    for _ in range(4):
        x = after(x @ tf.constant(RNG.standard_normal((256, 256)) / 16, x.dtype))
    return x


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: layers(x, lambda y: tf.quantization.fake_quant_with_min_max_args(y, -4, 4, 12)),
        lambda x: tf.cast(layers(tf.cast(x, "float16"), tf.tanh), "float32"),
        lambda x: tf.cast(layers(tf.cast(x, "bfloat16"), tf.sigmoid), "float32"),
        lambda x: tf.floor(layers(x, tf.sin) * 1e4),
        lambda x: tf.reduce_sum(x - tf.reduce_mean(x, 1, True), 1),
    ],
)
def test_rounding_is_no_fault(function, target):
    assert_right(function, target, inputs={"x": (32, 256)})


def test_a_tolerance_is_taken_and_a_mismatch_stays_known():
    function, spec, fault = FAULTS["small, in float32"]
    run = tfviz.lower(function, inputs={"x": spec}, repair=[fault])
    assert not run.check()
    assert (run.check(np.full(8, 20)).outcome, run.status) == ("match", "wrong")
    assert "earlier check" in run.last_check.method
    assert (run.check(tolerance=0.1).outcome, run.status) == ("match", "complete")
    with pytest.raises(tfviz.InputError, match="tolerance"):
        run.check(tolerance=-1)


def test_what_was_not_exercised_is_said():
    run = tfviz.lower(
        lambda x: tf.cond(tf.reduce_sum(x * x) < 0, lambda: x + 1, lambda: x * 2),
        inputs={"x": (4,)},
        repair=True,
    )
    assert "Not exercised: the true branch of `tf.If`" in run.check().method
    check = tfviz.lower(tf.tanh, inputs={"x": (4,)}).check(np.zeros(4))
    assert (check.outcome, "nothing but zeros" in check.reason) == ("not run", True)


def test_each_public_function_is_checked_and_a_signature_picks_one():
    def function(name, op):
        body = f'%0 = "tf.{op}"(%x) : (tensor<4xf32>) -> tensor<4xf32>\nreturn %0 : tensor<4xf32>'
        return f"func.func @{name}(%x: tensor<4xf32>) -> tensor<4xf32> {{\n{body}\n}}\n"

    text = function("first", "Exp") + function("second", "Tanh")
    assert "of @second" in tfviz.lower(text, repair=[TANH]).check().reason
    assert tfviz.lower(text, signature="first", repair=[TANH]).check()
    with pytest.raises(tfviz.InputError, match="second"):
        tfviz.lower(text, signature="third")
