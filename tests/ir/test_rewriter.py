"""Each result is read by TensorFlow, and run on its kernels."""

import random

import numpy as np
import pytest

from tfviz.checks import TENSORFLOW
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.ir.attributes import dense
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.pipelines import parse_passes

PAIR = TensorType((2,), "f32")
X, Y = np.float32([1, -2]), np.float32([0.5, 3])


def random_module(draw):
    """With branches in branches, whose ops use values from every level around them."""
    builder = ModuleBuilder()
    flag = builder.argument(TensorType((), "i1"))

    def fill(point, values, depth):
        for _ in range(draw.randint(1, 4)):
            if depth and draw.random() < 0.4:
                sides = [point.region(), point.region()]
                for side in sides:
                    side.add("tf.Yield", fill(side, list(values), depth - 1)[-2:])
                values += point.add("tf.IfRegion", [flag], [PAIR] * 2, {"is_stateless": "true"}, sides)
            else:
                values += point.add(
                    draw.choice(["tf.AddV2", "tf.Sub", "tf.Mul"]), draw.choices(values, k=2), [PAIR]
                )
        return values

    return builder.text(fill(builder, [builder.argument(PAIR), builder.argument(PAIR)], 2)[-2:])


def results(text, *inputs):
    return np.array(TENSORFLOW.run(Compiler().run(text, []), inputs))


@pytest.mark.parametrize("seed", range(12))
def test_cloning_ops_and_inlining_the_branch_that_is_taken_keep_the_values(seed):
    draw = random.Random(seed)
    text = random_module(draw)
    text = Compiler().run(text, []) if seed % 2 else text
    rewriter = Rewriter(parse(text))
    for op in rewriter.module.entry.terminator.block.ops[:-1]:
        point = rewriter.before(op)
        is_inlined = op.regions and draw.random() < 0.5
        rewriter.replace(op, point.inline(op.regions[0].blocks[0], []) if is_inlined else point.clone(op, {}))
    np.testing.assert_array_equal(results(rewriter.text(), True, X, Y), results(text, True, X, Y))


@pytest.mark.parametrize("in_islands", [False, True])
def test_a_signature_gains_an_argument_and_a_result(in_islands):
    builder = ModuleBuilder()
    doubled = builder.add(
        "tf.Mul", [builder.argument(PAIR), builder.constant(dense(X * 0 + 2), PAIR)], [PAIR]
    )
    passes = parse_passes("tf-functional-to-executor-conversion,tf-executor-break-up-islands") * in_islands
    module = parse(Compiler().run(builder.text(builder.add("tf.Neg", doubled, [PAIR])), passes))
    rewriter, (constant, product, _) = Rewriter(module), [op for op in module.ops if op.dialect == "tf"]
    rewriter.replace(constant, [rewriter.add_argument(module.entry, PAIR)])
    rewriter.add_results(module.entry, [product.results[0].outer])
    np.testing.assert_array_equal(results(rewriter.text(), X, Y), [-X * Y, X * Y])


CALLING = """module {
  func.func @first(%x: tensor<?xf32> {tf.note = "a, @first"}) -> (tensor<?xf32> {tf.note = "b"}) {
    %y = func.call @leaky(%x) : (tensor<?xf32>) -> tensor<?xf32>
    return %y : tensor<?xf32>
  }
  func.func private @leaky(%x: tensor<?xf32>) -> tensor<?xf32> {
    %y = "tf.LeakyRelu"(%x) <{alpha = 0.5 : f32}> : (tensor<?xf32>) -> tensor<?xf32> loc("here")
    return %y : tensor<?xf32>
  }
}"""


def test_symbols_attributes_and_types_change_and_the_rest_stays():
    module = parse(CALLING)
    rewriter = Rewriter(module)
    rewriter.set_attributes(module.ops[-2], {"alpha": "0.25 : f32"})
    rewriter.set_attributes(module.entry, {"tf.marked": "true"})
    rewriter.resize_argument(module.entry.arguments[0], PAIR)
    rewriter = Rewriter(parse(rewriter.text()))
    rewriter.rename_symbols({"first": "main", "leaky": 'odd "name"'})
    after = parse(Compiler().run(rewriter.text(), []))
    assert list(after.functions) == ["main", 'odd "name"']
    assert (after.entry.arguments[0].tensor, after.entry.attribute("tf.marked")) == (PAIR, True)
    assert '"a, @first"' in after.text and 'tf.note = "b"' in after.text
    assert after.ops[-2].origin == "here"
    assert results(after.text, X).tolist() == [[1, -0.5]]
