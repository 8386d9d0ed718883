"""A frozen graph as plain data, in which form it crosses from the user's TensorFlow to the engine's."""

from dataclasses import dataclass, field

from tfviz.sources.program import Program

# Marks a constant whose values are in a blob, so that they never pass through the importer.
BLOB_ATTRIBUTE = "_blob"


@dataclass(frozen=True)
class Maker:
    """The TensorFlow that made a graph."""

    version: str
    defaults: dict[str, dict[str, bytes]]
    """For each op of the graph, the default of each attribute, as a serialized `AttrValue`."""
    dtypes: dict[int, str] = field(default_factory=dict)
    """The name of each of its dtypes, by number."""


@dataclass(frozen=True)
class GraphImport:
    """A program that lacks only its IR, and the frozen GraphDef to make that from."""

    program: Program
    graph_def: bytes
    feeds: tuple[str, ...]
    feed_types: tuple[str, ...]
    fetches: tuple[str, ...]
    is_resized: bool
    """Whether the inputs have more precise shapes than the graph was made for."""
    states: tuple[int, ...]
    """The positions, among the inputs, of the variables that the model writes."""
    maker: Maker | None = None
    """The user's TensorFlow, for a live model."""
