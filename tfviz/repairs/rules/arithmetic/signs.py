"""The repair of a bitcast that only reads a float's sign, which TOSA has no op for.

signbit(x) = x < 0 or 1 / x < 0, which also tells -0 from 0.
"""

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, rule
from tfviz.targets.legalizers import TOSA_LEGALIZER

_INTEGER_OF_FLOAT = {"f32": "i32", "f16": "i16", "bf16": "i16"}


def sign_bit(build: Builder, x: Value) -> Value:
    """Returns whether `x` is negative or -0. It is false for NaN."""
    inverse = build.apply("Reciprocal", x)
    return build.apply("LogicalOr", build.apply("Less", x, 0), build.apply("Less", inverse, 0))


@rule("tf.Bitcast", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def sign_of_bitcast(op: Op, build: Builder) -> Value:
    """Compares a float with zero, where only the sign of its bits is used."""
    [x], [bits] = op.operands, op.results
    if _INTEGER_OF_FLOAT.get(x.element) != bits.element or not all(
        _reads_only_sign(build, user, bits) for user in bits.users
    ):
        raise Decline("TOSA cannot read the bits of a value, and more than a float's sign is used")
    return build.select(sign_bit(build, x), build.limits(bits)[0], 0, bits.element)


def _reads_only_sign(build: Builder, user: Op, bits: Value) -> bool:
    others = [x for x in user.operands if x is not bits]
    values = build.constant(others[0]) if len(others) == 1 else None
    if values is None:
        return False
    lowest, is_first = build.limits(bits)[0], user.operands[0] is bits
    needed = {"tf.BitwiseAnd": lowest}
    if is_first:
        needed |= {"tf.RightShift": int(bits.element[1:]) - 1, "tf.Less": 0, "tf.GreaterEqual": 0}
    else:
        needed |= {"tf.Greater": 0, "tf.LessEqual": 0}
    return user.name in needed and bool((values == needed[user.name]).all())
