"""Ops that a module has though its custom forms do not print them."""

import re

# Custom forms leave out a terminator that has no operands.
IMPLIED_TERMINATORS = {
    "scf.for": "scf.yield",
    "scf.if": "scf.yield",
    "affine.for": "affine.yield",
    "affine.if": "affine.yield",
    "tf_executor.island": "tf_executor.yield",
    "tf_executor.graph": "tf_executor.fetch",
}

_APPLIES = re.compile(r"\bapplies ([\w.]+)")
_PAYLOAD = re.compile(r"linalg\.(?:map|reduce)\s*\{\s*([\w.]+)")
_FLOAT_RESULT = re.compile(r"outs\([^()]*[x<]b?f\d+[,>]")
# The body of each family of named linalg ops: for floats, and for integers.
_LINALG_BODIES = (
    (re.compile(r"fill|copy|transpose|broadcast"), (), ()),
    (re.compile(r".*(?:matmul|matvec|vecmat|conv_).*|dot"), ("mulf", "addf"), ("muli", "addi")),
    (re.compile(r"pooling_\w+_max"), ("maximumf",), ("maxsi",)),
    (re.compile(r"pooling_\w+_min"), ("minimumf",), ("minsi",)),
    (re.compile(r"pooling_\w+_sum"), ("addf",), ("addi",)),
)


def implied_body(name: str, text: str) -> tuple[str, ...]:
    """Returns the names of the ops in a region that the op's custom form does not print."""
    dialect, _, operation = name.partition(".")
    if name.endswith("hlo.reduce") and (applies := _APPLIES.search(text)):
        return applies[1], f"{dialect}.return"
    if dialect != "linalg":
        return ()
    if payload := _PAYLOAD.match(text):
        return payload[1], "linalg.yield"
    for family, for_floats, for_integers in _LINALG_BODIES:
        if family.fullmatch(operation):
            body = for_floats if _FLOAT_RESULT.search(text) else for_integers
            return *(f"arith.{scalar}" for scalar in body), "linalg.yield"
    return ()
