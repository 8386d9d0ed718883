"""Reads the types that an op's own text states. If a custom form is ambiguous, the type is unknown."""

import re
from collections.abc import Callable
from functools import lru_cache

from tfviz.ir.parsing.forms import CONTROL_TYPE, is_plain
from tfviz.ir.parsing.syntax import blank_nested, leading_types, split_list

Types = tuple[str, ...]

_COLON = re.compile(r"(?<!:):(?!:)")
# The arrow in a convolution's layout points at a list.
_ARROW = re.compile(r"->(?! *\[)")
_CONVERSION = re.compile(r" (?:to|into) ")
_SHAPED = re.compile(r"(\w+<(?:(?:[\d?*]+|\[\d+\])x)*)(.+)>")
_TERMINATOR = re.compile(r"(?:func\.)?return |\w+\.(?:return|yield) ")
# IREE writes a result as `tensor<4xf32> in !stream.resource<*>`, `%3 as tensor<4xf32>`, or just `%3`.
_IREE_PREFIX = re.compile(r" *(?:to\(\x00*\) |\S+ in )?(?:%\S+ as )?")
_TIED = re.compile(r"%[\w$.\-#]+")
_TIMEPOINT = "!stream.timepoint"
# In these dialects, a custom form without an arrow ends with its result type, but for `_EXCEPTIONS`.
_REGULAR_DIALECTS = frozenset(
    "affine arith chlo complex llvm math memref mhlo stablehlo tensor tf tfl tosa vm".split()  # noqa: SIM905
)


def result_types(name: str, body: str, count: int) -> Types:
    """Returns the types of an op's `count` results, or nothing where its text leaves them in doubt.

    A result that has the type of an operand may be given as that operand's name.
    """
    _, arrow, tail = body.rpartition(") -> ")
    is_simple = tail.startswith("tensor<") and tail.endswith(">") and "}" not in tail and " in " not in tail
    if arrow and count == 1 and is_simple:
        return (tail,)
    blanked = blank_nested(body)
    if name == "func.constant" and not body.startswith('"'):
        types: Types = (body.partition(" : ")[2],)
    elif found := _ARROW.search(blanked):
        types = _listed(body[found.end() :])
    elif rule := _exception(name):
        types = rule(body, _after_colon(body, blanked), count)
    elif (colon := _last_colon(blanked)) and (found := _CONVERSION.search(blanked, colon)):
        types = _listed(body[found.end() :])
    elif name.partition(".")[0] in _REGULAR_DIALECTS:
        types = _after_colon(body, blanked)
        types = types[-count:] if len(types) >= count else types[:1] * count
    else:
        types = ()
    if blanked.endswith(f"=> {_TIMEPOINT}"):
        types = (*(types or named_types(body))[: count - 1], _TIMEPOINT)
    return types[:count] if len(types) >= count and all(types) else ()


def named_types(body: str) -> Types:
    """Returns the types at the end of a custom form, which may belong to its operands or its results."""
    blanked = blank_nested(body)
    if _ARROW.search(blanked, _last_colon(blanked)):
        return ()
    arrow = blanked.rfind("=> !", 0, len(blanked) - len(_TIMEPOINT) - 3)
    return _after_colon(body, blanked) or (_listed(body[arrow + 2 :]) if arrow >= 0 else ())


def operand_types(body: str, is_generic: bool) -> Types:
    """Returns the types of an op's operands, where its text lists them all in their order."""
    if is_generic or is_plain(body) or _TERMINATOR.match(body):
        colon = _last_colon(blank_nested(body))
        return leading_types(body[colon:]) if colon else ()
    return ()


def element_of(type: str) -> str:
    """Returns the element type of a tensor, a memref or a vector, and "" for any other type."""
    shaped = _SHAPED.fullmatch(type)
    return split_list(shaped[2])[0] if shaped else ""


def _last_colon(blanked: str) -> int:
    """Returns the place after the colon that introduces the types, or 0. A value may follow them."""
    colons = [colon.end() for colon in _COLON.finditer(blanked)]
    value = blanked.find(" = ", colons[0]) if colons else -1
    return max((colon for colon in colons if value < 0 or colon <= value), default=0)


def _after_colon(body: str, blanked: str) -> Types:
    return _listed(body[colon:]) if (colon := _last_colon(blanked)) else ()


@lru_cache(maxsize=4096)
def _listed(text: str) -> Types:
    """Returns the types at the start of `text`, which may be in parentheses."""
    text = text.strip()
    if "%" not in text and " in " not in text and not text.startswith("to("):
        return leading_types(text)
    if text.startswith("("):
        text = text[1 : blank_nested(text).find(")")]
    types: list[str] = []
    for item in split_list(text):
        item = item[_IREE_PREFIX.match(blank_nested(item)).end() :]  # type: ignore[union-attr]
        types += [tied[0]] if (tied := _TIED.match(item)) else leading_types(item)[:1] or [""]
    return tuple(types)


def _with_element(type: str, element: str) -> str:
    shaped = _SHAPED.fullmatch(type)
    return f"{shaped[1]}{element}{shaped[2].removeprefix(element_of(type))}>" if shaped else element


def _member(body: str, types: Types, count: int) -> Types:
    """Follows the indices of `llvm.extractvalue` into its struct or array."""
    type = "".join(types[:1])
    for index in re.findall(r"\d+", body.partition("[")[2].partition("]")[0]):
        if array := re.fullmatch(r"(?:!llvm\.)?array<\d+ x (.+)>", type):
            type = array[1]
        elif struct := re.fullmatch(r"(?:!llvm\.)?struct<(?:\"[^\"]*\", )?(?:packed )?\((.*)\)>", type):
            type = "".join(split_list(struct[1])[int(index) :][:1])
        else:
            return ()
    # Inside a struct or an array, LLVM's own types are printed without their dialect.
    return (f"!llvm.{type}" if type.startswith(("ptr", "array<", "struct<")) else type,)


def _shuffled(body: str, types: Types, count: int) -> Types:
    length = body.partition("[")[2].partition("]")[0].count(",") + 1
    return tuple(f"vector<{length}x{element_of(type)}>" for type in types[:1])


def _as_tensor(body: str, types: Types, count: int) -> Types:
    if " to tensor<" in body:
        return leading_types(body.rpartition(" to ")[2])
    return tuple(
        f"tensor<{shaped[1].partition('<')[2]}{element_of(type)}>"
        for type in types
        if (shaped := _SHAPED.fullmatch(type))
    )


def _as_listed(body: str, types: Types, count: int) -> Types:
    return types


def _outputs(body: str, types: Types, count: int) -> Types:
    outputs = re.search(r"\bouts\((\x00*)\)", blank_nested(body))
    return leading_types(body[slice(*outputs.span(1))].partition(":")[2]) if outputs else ()


_Rule = Callable[[str, Types, int], Types]
"""Takes an op's text, the types after its colon and its number of results. Returns the result types."""


def _always(type: str) -> _Rule:
    return lambda body, types, count: (type,) * count


def _of_first(change: Callable[[str], str]) -> _Rule:
    return lambda body, types, count: tuple(map(change, types[:1]))


_EXCEPTIONS: dict[str, _Rule] = {
    r"arith\.cmp[fi]|llvm\.[fi]cmp|math\.is\w+": _of_first(lambda type: _with_element(type, "i1")),
    r"complex\.n?eq|index\.(cmp|bool\.constant)|util\.cmp\.\w+": _always("i1"),
    r"vm\.cmp\..*": _always("i32"),
    r"(tensor|memref)\.(dim|rank)|linalg\.index|affine\.(apply|min|max|linearize_index)": _always("index"),
    r"gpu\.\w+_(id|dim)|\w+\.dispatch\.workgroup_count_from_\w+|index\.(?!cast)\w+": _always("index"),
    r"shape\.cstr_\w+": _always("!shape.witness"),
    r"(flow\.)?tensor\.(extract|load)|(memref|affine)\.load": _of_first(element_of),
    r"memref\.generic_atomic_rmw|complex\.(abs|angle|im|re)|llvm\.extractelement": _of_first(element_of),
    r"math\.fpowi|vector\.(extract|fma)": _of_first(str),
    r"vector\.transfer_(read|write)": lambda body, types, count: types[-1:],
    r"vector\.from_elements|spirv\.[FI](Add|Sub|Mul)|stream\.timepoint\.await": _as_listed,
    r"util\.(assume\.int|optimization_barrier)|affine\.delinearize_index": _as_listed,
    r"llvm\.extractvalue": _member,
    r"llvm\.shufflevector": _shuffled,
    r"llvm\.cmpxchg": lambda body, types, count: (),
    r"bufferization\.to_tensor": _as_tensor,
    r"arith\.constant": lambda body, types, count: types or ("i1",),
    r"vm\.const\.[if]\d+(\.zero)?": lambda body, types, count: (re.split(r"[. ]", body)[2],),
    r"linalg\.\w+": _outputs,
    r"tf_executor\..*": lambda body, types, count: (*types[:1] * (count - 1), CONTROL_TYPE),
}


@lru_cache(maxsize=4096)
def _exception(name: str) -> _Rule | None:
    return next((rule for pattern, rule in _EXCEPTIONS.items() if re.fullmatch(pattern, name)), None)
