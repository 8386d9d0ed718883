"""Activations and their losses, which TOSA has no lowering for, or a wrong one."""

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Order, defect, rule
from tfviz.repairs.rules.arithmetic.formulas import exp_minus_one, in_float32, log_one_plus
from tfviz.targets.legalizers import TOSA_LEGALIZER

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772
_SPARSE = "tf.SparseSoftmaxCrossEntropyWithLogits"


@rule("tf.Softplus", owner=TOSA_LEGALIZER)
@in_float32
def softplus(build: Builder, x: Value) -> Value:
    """`max(x, 0) + log1p(exp(-abs(x)))`, which cannot overflow."""
    small = build.apply("Exp", build.apply("Neg", build.apply("Abs", x)))
    return build.add(build.apply("Maximum", x, 0), log_one_plus(build, small))


@rule("tf.Softsign", owner=TOSA_LEGALIZER)
@in_float32
def softsign(build: Builder, x: Value) -> Value:
    """`x / (abs(x) + 1)`."""
    return build.div(x, build.add(build.apply("Abs", x), 1))


@rule("tf.Selu", owner=TOSA_LEGALIZER)
@in_float32
def selu(build: Builder, x: Value) -> Value:
    """`scale * x`, or `scale * alpha * expm1(x)` below 0."""
    below = build.mul(exp_minus_one(build, x), _SELU_ALPHA)
    return build.mul(build.select(build.apply("Less", x, 0), below, x), _SELU_SCALE)


@defect(TOSA_LEGALIZER, "LogSoftmax", OpSpec.of("LogSoftmax", "7x9xf32", gives="7x9xf32"))
def overflowing_exponential(op: Op) -> bool:
    """The lowering does not subtract the largest logit, so logits past 88 give NaN."""
    return True


@rule(mends=[overflowing_exponential])
@in_float32
def log_softmax(build: Builder, logits: Value) -> Value:
    """`z - log(sum(exp(z)))` with `z = x - max(x)`, which cannot overflow."""
    shifted = build.sub(logits, build.reduce("Max", logits, [-1], keepdims=True))
    total = build.reduce("Sum", build.apply("Exp", shifted), [-1], keepdims=True)
    return build.sub(shifted, build.apply("Log", total))


@rule(_SPARSE, "tf.SoftmaxCrossEntropyWithLogits", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def cross_entropy(op: Op, build: Builder) -> list[Value]:
    """Spells a softmax cross-entropy with LogSoftmax."""
    logits, labels = op.operands
    logarithms = build.apply("LogSoftmax", logits)
    if op.name == _SPARSE:
        column = build.reshape(build.cast(labels, "i32"), (-1, 1))
        is_label = build.apply("Equal", column, build.iota(build.shape(logits), 1))
        # A product would turn a logit of -inf in another class into NaN.
        terms, labels = build.select(is_label, logarithms, 0), build.cast(is_label, build.element(logits))
    else:
        terms = build.mul(labels, logarithms)
    loss = build.apply("Neg", build.reduce("Sum", terms, [1]))
    return [loss, build.sub(build.apply("Exp", logarithms), labels)]
