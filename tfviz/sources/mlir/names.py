"""The names that an exporter has given to the inputs and outputs of a function."""

import re
from collections.abc import Iterable

from tfviz.ir import Op, Value
from tfviz.ir.editing.headers import Header, attributes_in, location_in
from tfviz.ir.parsing.syntax import unquote
from tfviz.ir.tracking.name_stacks import NameStacks
from tfviz.sources.mlir.arguments import listed_names

_KEYS = ("tosa.tensor_name", "ml_program.identifier", "iree.abi.name")
_JAX_KEYS = ("jax.arg_info", "jax.result_info")
_PATH_PART = re.compile(r"[^\[\]'\".]+")


def input_names(entry: Op, written: Op) -> list[str]:
    """Returns the names of the arguments of `entry`. `written` is that function as the user wrote it."""
    is_from_jax = any("jax.result_info" in attributes_in(result) for result in Header(entry).results or ())
    names = [
        _stated(Header(entry).arguments[x]) or (is_from_jax and _located(x)) or own.name[1:]
        for x, own in zip(entry.arguments, written.arguments, strict=True)
    ]
    return _distinct(listed_names(entry, "inputs", names))


def output_names(entry: Op) -> list[str]:
    """Returns the names of the results of `entry`. Those without one are numbered, as a function's are."""
    stated = [_stated(result) for result in Header(entry).results or ()]
    names = [name if name else f"output_{at}" if stated[1:] else "output" for at, name in enumerate(stated)]
    return _distinct(listed_names(entry, "outputs", names))


def _stated(described: str) -> str:
    attributes = attributes_in(described)
    if key := next((key for key in _KEYS if key in attributes), ""):
        return unquote(attributes[key])
    path = next((unquote(attributes[key]) for key in _JAX_KEYS if key in attributes), "")
    if "jax.result_info" not in attributes:
        return _plain(path)
    name = _plain(path.removeprefix("result"))
    return f"output_{name.replace('.', '_')}" if name[:1].isdecimal() else name


def _located(argument: Value) -> str:
    """Returns the name in an argument's location, or in that of the parameter which it is passed to."""
    function = argument.block.owner
    assert function is not None
    stack = NameStacks(function.module.aliases).of(location_in(Header(function).arguments[argument]))
    if stack and not stack[0][0].isdecimal():
        return _plain("/".join(stack))
    for call in argument.users if function is function.module.entry else ():
        if call.name == "func.call" and (callee := function.module.functions[call.callees[0]]).regions:
            return _located(callee.arguments[call.operands.index(argument)])
    return ""


def _plain(path: str) -> str:
    """Returns a path in a pytree, such as `params['w'][0]`, as `params.w.0`."""
    return ".".join(_PATH_PART.findall(path))


def _distinct(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for position, name in enumerate(names):
        while name in found:
            name += f"_{position}"
        found[name] = None
    return list(found)
