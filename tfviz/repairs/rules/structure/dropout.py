"""Removes dropout that keeps everything: `floor(1 + u)` is 1 and `u >= 0` is true for any u in [0, 1)."""

from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.repairs.definition import rule, tf_ops
from tfviz.repairs.patch import Patch

_UNIFORM = tf_ops("RandomUniform StatelessRandomUniform StatelessRandomUniformV2")


@rule(tidy="canonicalize")
def idle_dropout(patch: Patch) -> int:
    """Removes dropout whose probability of keeping is the constant 1."""
    count = 0
    for op in patch.module.ops:
        if op.name in _UNIFORM and not op.is_wrapped and (chain := _to_mask(op.results[0])):
            mask = chain[-1].results[0].tensor
            if mask is not None and mask.is_static:
                patch.rewriter.replace(chain[-1], [patch.before(chain[-1]).full(mask.sizes, 1, mask.element)])
                for idle in (op, *chain[:-1]):
                    patch.rewriter.erase(idle)
                count += 1
    return count


def _to_mask(drawn: Value) -> list[Op]:
    """Returns the ops from the random numbers `drawn` to a mask of all ones, or none if there is no mask."""
    if len(drawn.users) != 1 or not drawn.is_float:
        return []
    [user] = drawn.users
    sources = [source for x in user.operands if x is not drawn for source in flow_of(user.module).sources(x)]
    other = sources[0].constant if len(sources) == 1 else None
    if other is None:
        return []
    if user.name == "tf.GreaterEqual" and user.operands[0] is drawn and (other <= 0).all():
        return [user]
    following = user.results[0].users if user.name in ("tf.Add", "tf.AddV2") and (other == 1).all() else []
    return [user, *following] if [op.name for op in following] == ["tf.Floor"] else []
