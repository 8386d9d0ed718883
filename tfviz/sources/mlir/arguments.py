"""Turns placeholders and variables into arguments of the entry function, and applies the user's shapes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tfviz.errors import InputError
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.editing.building import dictionary_text
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.parsing.forms import dictionary
from tfviz.ir.parsing.syntax import quote, unquote
from tfviz.ir.types import TensorType, tensor_type
from tfviz.record.tensor import Tensor
from tfviz.sources.inputs import InputSpec, plain_name, refine_all
from tfviz.sources.preparing import variables

_NAMES = "tf.entry_function"
_VARIABLES = ("tf.VariableV2", "tf.Variable", "tf.VarHandleOp")
_PLAIN_OF_REFERENCE = {
    **{f"!tf_type.{name}ref": name for name in ("f16", "f32", "f64", "bf16")},
    **{f"!tf_type.int{bits}ref": f"i{bits}" for bits in (8, 16, 32, 64)},
    "!tf_type.boolref": "i1",
}


@dataclass
class _Argument:
    name: str
    type: str
    is_variable: bool
    sources: Sequence[Op] = ()
    """The ops that the argument replaces. Empty for an argument that the function already has."""


@dataclass(frozen=True)
class EntryFunction:
    text: str
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    variables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def without_references(module: Module) -> str:
    """Returns the text with plain types for reference variables, provided that nothing assigns to one."""
    names, rewriter = module.counts(), Rewriter(module)
    if names.keys() & _VARIABLES[:2] and not any(name.startswith(("tf.Assign", "tf.Ref")) for name in names):
        rewriter.retype_elements(_PLAIN_OF_REFERENCE)
    return rewriter.text()


def bind_arguments(entry: Op, written: Op, specs: tuple[InputSpec, ...]) -> EntryFunction:
    """Makes placeholders and variables arguments of `entry`, and applies the shapes in `specs`.

    `entry` is the function as TensorFlow printed it. `written` is the same function with the user's value
    names.
    """
    module = entry.module
    names = listed_names(entry, "inputs", [value.name[1:] for value in written.arguments])
    arguments = [
        _Argument(name, x.type, x.holds("resource")) for name, x in zip(names, entry.arguments, strict=True)
    ]
    is_called = any(entry.symbol in op.callees for op in module.ops)
    # A SavedModel's module binds its variables to values by itself.
    is_fixed = is_called or entry.is_generic or "tf_saved_model.semantics" in module.ops[0].attributes
    added = [] if is_fixed else list(_unbound(entry, written))
    arguments += added
    for position, argument in enumerate(arguments):
        if any(argument.name == other.name for other in arguments[:position]):
            argument.name += f"_{position}"
    declared = [as_tensor(argument.name, argument.type) for argument in arguments]
    inputs = refine_all(declared, specs)
    returned = [op for block in entry.regions[0].blocks for op in block.ops if op.name.endswith(".return")]
    types = [value.type for op in returned[:1] for value in op.operands]
    numbered = [f"output_{index}" if types[1:] else "output" for index in range(len(types))]
    outputs = tuple(map(as_tensor, listed_names(entry, "outputs", numbered), types))
    text = module.text
    if added or list(inputs) != declared:
        if is_called or entry.is_generic or not any(op.dialect == "tf" for op in module.ops):
            raise InputError(
                f"The inputs of @{entry.symbol} cannot be sized here. Edit their types in the text."
            )
        text = _bound(entry, arguments, inputs)
    placeholders = ", ".join(argument.name for argument in added if not argument.is_variable)
    notes = (f"Placeholders became arguments of @{entry.symbol}: {placeholders}.",) if placeholders else ()
    return EntryFunction(text, inputs, outputs, tuple(a.name for a in arguments if a.is_variable), notes)


def listed_names(entry: Op, key: str, fallback: list[str]) -> list[str]:
    """Returns the names that `tf.entry_function` lists under `key`, completed from `fallback`."""
    listed = unquote(dictionary(entry.attributes.get(_NAMES, "{}")).get(key, ""))
    names = [plain_name(name) for name in listed.split(",") if name]
    return (names + fallback[len(names) :])[: len(fallback)]


def set_names(
    rewriter: Rewriter, entry: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor] = ()
) -> None:
    names = dictionary(entry.attributes.get(_NAMES, "{}"))
    for key, tensors in (("inputs", inputs), ("outputs", outputs)):
        if tensors:
            names[key] = quote(",".join(tensor.name.replace(",", "_") for tensor in tensors))
    rewriter.set_attributes(entry, {_NAMES: dictionary_text(names)})


def as_tensor(name: str, type_text: str) -> Tensor:
    type = tensor_type(type_text)
    if type is None:
        return Tensor(name, None, type_text)
    is_resource = type.element.startswith(TensorType.resource().element)
    return Tensor(name, type.shape, type.dtype or ("resource" if is_resource else type.element))


def _unbound(entry: Op, written: Op) -> Iterable[_Argument]:
    """Yields a new argument for each placeholder, and for each variable that is only read."""
    groups: dict[object, list[Op]] = {}
    own_names = {}
    for op, original in zip(
        _placeholders_and_variables(entry), _placeholders_and_variables(written), strict=True
    ):
        groups.setdefault(op.attribute("shared_name") or op, []).append(op)
        own_names[op] = (
            op.attribute("shared_name") or op.node or original.results[0].name[1:].partition("#")[0]
        )
    for ops in groups.values():
        first, name = ops[0], own_names[ops[0]]
        [value], users = first.results, [user for op in ops for user in op.results[0].outer.users]
        if (
            any(op.function is not entry for op in ops)
            or not value.tensor
            or value.tensor.element.endswith("ref")
        ):
            continue
        if not value.holds("resource"):
            yield _Argument(name, value.type, first.name in _VARIABLES, ops)
        elif users and all(user.results for user in users) and (type := variables.value_type(value, users)):
            yield _Argument(name, str(type), True, ops)
        # A handle with a name of its own is never merged with another, and passes know what to do with it.
        elif first.name not in _VARIABLES:
            yield _Argument(name, value.type, True, ops)


def _placeholders_and_variables(entry: Op) -> list[Op]:
    return [op for op in entry.module.ops if op.name in ("tf.Placeholder", *_VARIABLES) and op.results]


def _bound(entry: Op, arguments: list[_Argument], inputs: tuple[Tensor, ...]) -> str:
    rewriter = Rewriter(entry.module)
    read: dict[int, TensorType] = {}
    for position, (argument, tensor) in enumerate(zip(arguments, inputs, strict=True)):
        declared = tensor_type(argument.type)
        type = declared and TensorType(tensor.shape, declared.element)
        if argument.sources and type:
            first: Value = argument.sources[0].results[0]
            if first.holds("resource") and tensor.dtype != "resource":
                read[position] = type
            value = rewriter.add_argument(entry, first.type if position in read else type)
            for op in argument.sources:
                rewriter.replace(op, [rewriter.before(op).cast(value, op.results[0].type)])
        elif type != declared:
            rewriter.resize_argument(entry.arguments[position], type)
    if _NAMES in entry.attributes:
        set_names(rewriter, entry, inputs)
    entry = parse(rewriter.text()).functions[entry.symbol]
    return variables.promote(entry, {entry.arguments[position]: type for position, type in read.items()})
