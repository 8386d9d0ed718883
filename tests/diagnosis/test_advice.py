"""Each next step that is code or flags is followed: it must run, and remove its finding."""

import ast
import re
import runpy
import shlex

import pytest
import tensorflow as tf
from support import CASES

import tfviz


def traced(function, **inputs):
    specs = [
        tf.TensorSpec(*(shape if isinstance(shape, tuple) else [shape]), name=name)
        for name, shape in inputs.items()
    ]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def detector(boxes, logits):
    return tf.image.non_max_suppression(boxes, tf.tanh(logits, name="scores"), 4)


def shapeless(x, scale):
    rows = tf.reshape(x, [-1, 21])
    return (rows + tf.fill([tf.shape(rows)[0], 21], 2.0)) * scale


def with_words(words):
    return tf.tanh(tf.strings.to_number(tf.strings.strip(words), name="numbers"))


def old_dropout(x):
    keep = tf.compat.v1.placeholder_with_default(1.0, [])
    return x * tf.floor(tf.random.uniform([3, 4]) + keep) / keep


MODELS = {
    "detector": (lambda: traced(detector, boxes=[9, 4], logits=[9]), "data-dependent-shape", "scores"),
    "shapeless": (lambda: traced(shapeless, x=None, scale=None), "dynamic-shape", "(1, 21)"),
    "words": (lambda: traced(with_words, words=([3], tf.string)), "host-work", "numbers"),
    "idle dropout": (
        lambda: traced(old_dropout, x=[3, 4]).graph.as_graph_def(),
        "random-values",
        "repair=True",
    ),
    "dropout": (lambda: traced(lambda x: tf.nn.dropout(x, 0.5), x=[3, 4]), "random-values", "training=False"),
    "edge case": (lambda: traced(tf.nn.relu, x=[5]), "edge-case", "repair=True"),
    "wide index": (
        lambda: traced(lambda x: tf.gather(x, tf.argmax(x, 1)), x=[3, 3]),
        "outside-spec",
        "repair=True",
    ),
    "wide sum": (lambda: traced(lambda x: x + x, x=([3], tf.int64)), "outside-spec", "narrow-integers"),
    "selection": (
        lambda: traced(lambda x: tf.where(tf.exp(x) > 2), x=[5]),
        "data-dependent-shape",
        "Greater",
    ),
}


def options_in(next_step):
    """Those of the first way that it offers."""
    for text in re.findall("`([^`]+)`", next_step):
        name, _, value = text.partition("=")
        if name in ("inputs", "outputs", "repair", "target"):
            return {name: ast.literal_eval(value)}
        if name == "--passes" and value:
            return {"passes": shlex.split(value)[0]}
    return {}


def follow(source, target):
    run = tfviz.lower(source, target)
    for finding in run.findings:
        if options := options_in(finding.next_step):
            after = tfviz.lower(source, **{"target": target} | options)
            same = [one for one in after.findings if (one.cause, one.op) == (finding.cause, finding.op)]
            assert sum(one.count for one in same) < finding.count, finding.next_step
            assert not (after.repairs and any("repair=True" in one.next_step for one in after.findings))
    return run


@pytest.mark.parametrize("name", MODELS)
def test_what_an_expert_would_see_is_named_and_its_advice_works(name):
    build, cause, words = MODELS[name]
    finding, *_ = [one for one in follow(build(), "tosa").findings if one.cause == cause]
    assert words in finding.next_step and options_in(finding.next_step)


@pytest.mark.parametrize(
    "case",
    sorted(
        path.name for path in CASES.iterdir() if path.suffix not in ("", ".log", ".toml") and path.is_file()
    ),
)
@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.slow
def test_the_advice_for_each_case_works(case, target):
    path = CASES / case
    defined = runpy.run_path(str(path)) if path.suffix == ".py" else {}
    assert follow(defined["build"]() if defined else path, target).steps


def test_a_size_that_is_given_at_run_time_is_named():
    run = tfviz.lower(
        traced(lambda x, k: tf.ensure_shape(tf.math.top_k(x, k)[0], [2]), x=[7], k=([], tf.int32))
    )
    assert any("constant" in one.next_step or "Python values" in one.next_step for one in run.findings)


def test_drawn_sizes_fit_the_graph():
    run = tfviz.lower(traced(lambda x: tf.reshape(x, [-1, 21]) * 2, x=[None, None]), "stablehlo", repair=True)
    assert run.check().outcome == "match"


def test_a_list_of_remaining_ops_gives_each_with_its_count_and_cause(tmp_path):
    log = tmp_path / "import.log"
    log.write_text(
        "<unknown>:0: error: The following illegal operations still remain:\n"
        "\ttf.Unique (count: 3)\n\ttf.ResizeArea (count: 1)\n"
    )
    findings = tfviz.load(log).findings
    assert [(one.op, one.count, one.cause) for one in findings] == [
        ("tf.Unique", 3, "data-dependent-shape"),
        ("tf.ResizeArea", 1, "no-lowering"),
    ]
