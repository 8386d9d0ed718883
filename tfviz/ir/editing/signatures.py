"""Reads and edits a module's signature, mostly for tools that do not know TensorFlow's dialects."""

from collections.abc import Mapping, Sequence

from tfviz.ir.attributes import decode, integers
from tfviz.ir.constants import blobs
from tfviz.ir.editing.headers import Header, attributes_in
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.model import Op, Value
from tfviz.ir.parsing.parser import parse
from tfviz.ir.parsing.syntax import quote, unquote

_RANGE = "tfviz.range"


def for_other_tools(text: str) -> str:
    """Returns `text` without what other tools cannot parse: TensorFlow's attributes and packed booleans."""
    module = parse(blobs.with_listed_booleans(text))
    rewriter = Rewriter(module)
    for op in module.ops:
        if op.is_structure and op.regions and op.pieces and not op.is_generic:
            header = rewriter.header(op)
            header.attributes = _portable(header.attributes)
            if op.is_function:
                described = (header.arguments.values(), header.results or ())
                header.describe(*([_portable(attributes_in(part)) for part in parts] for parts in described))
    return rewriter.text()


def _portable(attributes: Mapping[str, str]) -> dict[str, str]:
    # A SavedModel's attributes are verified against each other, so they must all be removed.
    return {
        key: value
        for key, value in attributes.items()
        if "tf_type." not in value and not key.startswith(("tf_saved_model.", _RANGE))
    }


def state_ranges(rewriter: Rewriter, function: Op, ranges: Mapping[Value, tuple[int, int]]) -> None:
    """Mark some arguments of `function` with their lowest and highest value. Passes keep the marks."""
    header = rewriter.header(function)
    arguments = [
        attributes_in(described) | ({_RANGE: integers(ranges[value])} if value in ranges else {})
        for value, described in header.arguments.items()
    ]
    header.describe(arguments, [attributes_in(result) for result in header.results or ()])


def stated_ranges(function: Op) -> dict[Value, tuple[int, int]]:
    """Return the lowest and the highest value of each argument that `state_ranges` marked."""
    described = {} if function.is_generic else Header(function).arguments
    marks = {value: decode(attributes_in(text).get(_RANGE, "[]")) for value, text in described.items()}
    return {value: (ends[0], ends[1]) for value, ends in marks.items() if len(ends) == 2}


def named(text: str, key: str, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    """Returns `text` with each name as the attribute `key` of the entry function's argument or result."""
    entry = parse(text).entry
    if entry is None or entry.is_generic:
        return text
    rewriter = Rewriter(entry.module)
    header = rewriter.header(entry)
    header.describe(
        *(
            [
                attributes_in(part) | ({key: quote(names[at])} if at < len(names) else {})
                for at, part in enumerate(parts)
            ]
            for parts, names in ((header.arguments.values(), inputs), (header.results or (), outputs))
        )
    )
    return rewriter.text()


def names_under(text: str, key: str) -> tuple[list[str], list[str]]:
    """Returns the input and output names that `named` stored under `key`. Missing names are numbered."""
    entry = parse(text).entry
    assert entry is not None
    header = Header(entry)
    return (
        [
            unquote(attributes_in(argument).get(key, f"input_{at}"))
            for at, argument in enumerate(header.arguments.values())
        ],
        [
            unquote(attributes_in(result).get(key, f"output_{at}"))
            for at, result in enumerate(header.results or ())
        ],
    )


def with_entry(text: str, symbol: str) -> str:
    """Returns `text` with the names of the functions `symbol` and `main` swapped."""
    rewriter = Rewriter(parse(text))
    rewriter.rename_symbols({symbol: "main", "main": symbol})
    return rewriter.text()


def with_open_sizes_declared(text: str) -> str:
    """Marks a module with unknown sizes as shape-polymorphic, so that XLA takes them from the inputs."""
    module = parse(text)
    if not module.has_unknown_sizes or module.ops[0].name != "builtin.module":
        return text
    rewriter = Rewriter(module)
    rewriter.set_attributes(module.ops[0], {"jax.uses_shape_polymorphism": "true"})
    return rewriter.text()
