"""The parser's op counts against MLIR's own, on all that the targets print."""

import json
import re
import subprocess
from itertools import pairwise

import pytest
import tensorflow as tf
from support import case

import tfviz
from tfviz.engine import tools
from tfviz.ir import parse


def mixed():
    @tf.function
    def model(x, image):
        values, indices = tf.math.top_k(tf.nn.softmax(x), 2)
        left, right = tf.split(x, 2, axis=1)
        pooled = tf.nn.max_pool2d(tf.nn.conv2d(image, tf.ones((3, 3, 2, 4)), 1, "SAME"), 2, 2, "VALID")
        _, total = tf.while_loop(lambda i, _: i < 3, lambda i, t: (i + 1, t * right), (0, left))
        return values, indices, tf.argmax(x, 1), pooled, total, tf.math.erf(tf.cumsum(x, 1))

    return model.get_concrete_function(tf.TensorSpec((2, 4)), tf.TensorSpec((1, 4, 4, 2)))


def dense():
    @tf.function
    def model(x, image):
        pooled = tf.nn.max_pool2d(tf.nn.conv2d(image, tf.ones((3, 3, 2, 4)), 1, "SAME"), 2, 2, "VALID")
        return tf.nn.softmax(tf.matmul(x, x, transpose_b=True)), tf.concat([x, -x], 0), pooled

    return model.get_concrete_function(tf.TensorSpec((2, 4)), tf.TensorSpec((1, 4, 4, 2)))


def stats(printed):
    return json.loads(re.search(r"^\{\n.*?^\}", printed, re.DOTALL | re.MULTILINE)[0])


@pytest.mark.parametrize(
    ("build", "target", "dialects"),
    [
        (mixed, "tosa", {"tf_executor", "tf", "tosa", "func"}),
        (mixed, "stablehlo", {"mhlo", "stablehlo"}),
        (lambda: case("dynamic-batch-conv-flatten").build(), "stablehlo", {"shape"}),
        pytest.param(
            dense,
            "llvm",
            {"linalg", "tensor", "arith", "math", "memref", "scf", "cf", "llvm"},
            marks=pytest.mark.needs_mlir_opt,
        ),
    ],
)
def test_counts_equal_those_of_print_op_stats(build, target, dialects, capfd):
    steps = tfviz.lower(build(), target).steps
    seen = set()
    for before, step in pairwise(steps):
        if step.outcome != "changed" or step.set_aside:
            continue
        if step.tool:
            command = [tools.find(step.tool), "--print-op-stats=json", "-o", "/dev/null"]
            done = subprocess.run(command, input=step.ir, capture_output=True, text=True, check=True)
            printed = done.stdout + done.stderr
        else:
            if step.kind == "tfviz":
                break
            prefix = [earlier.spec for earlier in steps[1 : step.index + 1]]
            if any(earlier.set_aside for earlier in steps[: step.index]):
                break
            capfd.readouterr()
            tf.mlir.experimental.run_pass_pipeline(
                steps[0].ir, ",".join([*prefix, "print-op-stats{json=true}"])
            )
            printed = "".join(capfd.readouterr())
        assert parse(step.ir).counts() == stats(printed), step.name
        seen |= {name.partition(".")[0] for name in (*step.counts, *before.counts)}
    assert dialects <= seen
