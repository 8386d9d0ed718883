"""Forms that the stock passes get right for every finite number, and wrong for NaN or infinity."""

import math

from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.ir.attributes import scalar
from tfviz.ir.editing.holding import deferred
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.moves import moves
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import CANONICALIZER, Order, defect, rule, tf_ops
from tfviz.targets.legalizers import TOSA_LEGALIZER

_VECTOR, _FLAGS = "63xf32", "63xi1"
_ORDERINGS = tf_ops("Less LessEqual Greater GreaterEqual")
_LESS = OpSpec.of("Less", _VECTOR, _VECTOR, gives=_FLAGS)


def _of(name: str, operand: object = _VECTOR, *others: object) -> OpSpec:
    return OpSpec.of(name, operand, *others, gives=_VECTOR)


@defect(TOSA_LEGALIZER, "Less LessEqual", _LESS, is_edge_case=True)
def negated_opposite(op: Op) -> bool:
    """The lowering negates the opposite comparison, so `NaN < 1` is true."""
    return op.operands[0].is_float


@rule(mends=[negated_opposite])
def mirrored_comparisons(op: Op, build: Builder) -> Value:
    """`x < y` as `y > x`."""
    return build.apply(op.name.removeprefix("tf."), *op.operands)


@defect(CANONICALIZER, "LogicalNot Log", OpSpec.of("LogicalNot", _LESS, gives=_FLAGS), is_edge_case=True)
def merged_pair(op: Op) -> bool:
    """It makes `x >= y` of `not x < y`, which differs for NaN, and a `LogSoftmax` of `log(softmax(x))`,
    which is finite where that is -inf."""
    first = _ORDERINGS if op.name == "tf.LogicalNot" else ("tf.Softmax",)
    # Whatever lies between the two may fold away.
    found = flow_of(op.module).upstream(
        op.operands, lambda producer, at: moves(producer, at) or producer.name == op.name
    )
    is_kept = (before := op.operands[0].inner.producer) is not None and before.name == "tf.Identity"
    return not is_kept and any(
        x.producer is not None and x.producer.name in first and x.producer.operands[0].is_float for x in found
    )


@rule(mends=[merged_pair], stage="early")
def kept_pairs(op: Op, build: Builder) -> Value:
    """Puts an identity between two ops that `canonicalize` would merge."""
    [x] = op.operands
    return build.like([build.op("tf.Identity", [x], x.type)], op.result_types)[0]


@defect(TOSA_LEGALIZER, "Relu", _of("Relu"), is_edge_case=True)
def finite_ceiling(op: Op) -> bool:
    """The lowering clamps to the largest float, so infinity becomes 3.4e38."""
    return op.results[0].element == "f32" and bounds_of(op.operands[0]).high == math.inf


@rule("tosa.clamp", stage="late", owner=TOSA_LEGALIZER, mends=[finite_ceiling])
def open_clamps(op: Op, build: Builder) -> Value | None:
    """Lets infinity through the `clamp` that stands for a ReLU."""
    [x] = op.operands
    if x.element != "f32" or not 3.4e38 < build.attribute("max_fp", 0) < math.inf:
        return None
    return build.like([x], op.result_types, max_fp=scalar(math.inf, "f32"))[0]


@defect(TOSA_LEGALIZER, "Sign", _of("Sign"), is_edge_case=True)
def unsigned_nan(op: Op) -> bool:
    """The lowering gives 0 for NaN."""
    return op.results[0].is_float


@rule(mends=[unsigned_nan])
def sign(op: Op, build: Builder) -> Value:
    """1, -1, or else the value itself."""
    [x] = op.operands
    return build.select(build.apply("Greater", x, 0), 1, build.select(build.apply("Less", x, 0), -1, x))


@defect(TOSA_LEGALIZER, "Mul RealDiv LeakyRelu", _of("Mul", _VECTOR, 0.0), is_edge_case=True)
def folded_zero(op: Op) -> bool:
    """A product with a constant 0 is folded to 0, though it is NaN for NaN and infinity."""
    if op.name == "tf.LeakyRelu":
        return op.attribute("alpha", 0.2) == 0
    factors = op.operands if op.name == "tf.Mul" else op.operands[:1]
    return op.results[0].is_float and any(bounds_of(x).size == 0 for x in factors)


@rule(mends=[folded_zero])
def zero_products(op: Op, build: Builder) -> Value:
    """`x * 0` as `x - x`, which does not fold."""
    x = op.operands[0]
    if op.name == "tf.LeakyRelu":
        return build.select(build.apply("Greater", x, 0), x, build.sub(x, x))
    y = build.apply("Reciprocal", op.operands[1]) if op.name == "tf.RealDiv" else op.operands[1]
    return build.add(build.sub(x, x), build.sub(y, y))


@defect(TOSA_LEGALIZER, "Log", _of("Exp", _of("Log")), is_edge_case=True)
def cancelled_logarithm(op: Op) -> bool:
    """`exp(log(x))` and `log(exp(x))` are folded to `x`, also where TensorFlow gives NaN or infinity."""
    flow = flow_of(op.module)

    def passes(other: Op, at: int) -> bool:
        return moves(other, at) or other.name == "tf.Neg"

    before = (x.producer for x in flow.upstream(op.operands, passes))
    after = (user for user, _ in flow.ends(op.results[0], passes))
    return any(
        neighbour is not None and neighbour.name in ("tf.Exp", "tf.Elu") for neighbour in (*before, *after)
    )


@rule(mends=[cancelled_logarithm], order=Order.FINISH)
def kept_logarithms(op: Op, build: Builder) -> Value:
    """Takes a logarithm past the passes that would cancel it against an exponential."""
    return build.op(deferred("tosa.log"), op.operands, op.results[0].type)


_WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}


@defect(
    None,
    "ArgMax ArgMin MaxPool MaxPoolV2 MaxPool3D",
    OpSpec.of("ArgMax", "9x7xf32", 1, gives="9xi32"),
    OpSpec.of("MaxPool", "1x8x8x4xf32", gives="1x4x4x4xf32", **_WINDOW),
    is_edge_case=True,
)
def winning_nan(op: Op) -> bool:
    """NaN can win the search for an extreme, where TensorFlow's kernel passes over it."""
    x = op.operands[0]
    found = flow_of(op.module).upstream([x], _keeps_numbers) if x.is_float else []
    return not all(_is_number(source.producer) for source in found)


def _keeps_numbers(op: Op, position: int) -> bool:
    is_kept = (moves(op, position) and op.name != "tf.SelectV2") or op.name in tf_ops("Neg Pad PadV2 MaxPool")
    return is_kept and op.operands[position].is_float


def _is_number(op: Op | None) -> bool:
    """Returns whether `op` cannot produce a NaN that its operands do not have."""
    if op is None or op.name != "tf.SelectV2":
        return op is not None and (
            op.is_constant or any(_keeps_numbers(op, at) for at in range(len(op.operands)))
        )
    test, chosen, other = op.operands
    compared = test.producer.operands if test.producer and test.producer.name == "tf.Greater" else []
    return chosen in compared and other.is_constant


@rule(mends=[winning_nan], order=Order.STRUCTURE)
def ignored_nan(op: Op, build: Builder) -> list[Value]:
    """Puts the value that the kernel's search starts from in the place of NaN."""
    x, *others = op.operands
    lowest, highest = build.limits(x)
    start = highest if op.name == "tf.ArgMin" else lowest
    is_better = build.apply("Less" if op.name == "tf.ArgMin" else "Greater", x, start)
    return build.like([build.select(is_better, x, start), *others], op.result_types)
