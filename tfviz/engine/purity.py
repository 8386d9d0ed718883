"""Which of TensorFlow's ops do nothing but compute. Importing this imports TensorFlow."""

import re

from tfviz.engine.private import op_definition

# TensorFlow calls these stateless, though they read files, write them, end the process or run Python.
_REACHING_OUT = re.compile(
    r"ReadFile|MatchingFiles|ImmutableConst|Abort|.*PyFunc.*|Debug.*|.*Dataset.*|(Save|Restore|Load).*"
    r"|GenerateVocabRemapping|.*Rpc.*|Collective.*"
)
# These have state, but none beyond the model's own variables and arrays.
_SELF_CONTAINED = re.compile(
    r"Assert|CheckNumerics(V2)?|NoOp|If|While|Case|(Stateful)?PartitionedCall|ReadVariableOp|VariableShape"
    r"|Assign(Add|Sub)?VariableOp|Resource(Gather|Scatter|Apply|SparseApply|StridedSlice).*|TensorArray.*"
)


def is_harmless(name: str) -> bool:
    """Whether the op, by its name in a GraphDef, touches nothing outside the model."""
    definition = op_definition(name)
    if definition is None or _REACHING_OUT.fullmatch(name):
        return False
    return not definition.is_stateful or bool(_SELF_CONTAINED.fullmatch(name))


def is_pure(name: str) -> bool:
    """Whether it computes its results from its operands alone."""
    return is_harmless(name) and not op_definition(name).is_stateful
