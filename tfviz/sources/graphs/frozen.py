"""A model as a frozen graph with chosen inputs and outputs. All sources but MLIR and TFLite become one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz.engine.purity import is_harmless
from tfviz.errors import InputError
from tfviz.ir.constants import blobs
from tfviz.ir.types import Shape
from tfviz.record.tensor import Tensor
from tfviz.sources.complaints import complaint
from tfviz.sources.graphs.copies import copies_of
from tfviz.sources.graphs.freezing import freeze
from tfviz.sources.graphs.nodes import DTYPE_NAMES, RESOURCE, AttrValue, Body, Content, Node, shape_proto
from tfviz.sources.graphs.reading import Graph
from tfviz.sources.graphs.tables import freeze_tables
from tfviz.sources.graphs.transfer import BLOB_ATTRIBUTE, GraphImport
from tfviz.sources.graphs.writing import Filler, Names, Writer
from tfviz.sources.inputs import InputSpec, dropped_notes, refine_all, shape_notes, with_batch_size
from tfviz.sources.preparing.standins import LEAST_BLOB_BYTES, StandIns, is_splat, is_weight
from tfviz.sources.program import Domain, Program

Evaluate = Callable[[list[np.ndarray]], list[np.ndarray]]


@dataclass(frozen=True)
class GraphEndpoints:
    """The part of a graph that is the model. `body` has one argument or result for each name."""

    body: Body
    input_names: Sequence[str]
    output_names: Sequence[str]
    output_shapes: Sequence[Shape | None] = ()
    notes: tuple[str, ...] = ()
    domains: dict[str, Domain] = field(default_factory=dict)
    variables: Sequence[Content] = ()
    """All the model's variables, since a constant may be a copy of one that the graph never reads."""
    dropped: Sequence[str] = ()
    """The inputs that a cut has left without a use. The user may still name them."""


class FrozenGraph:
    """A graph with its calls inlined and its variables frozen, ready to be imported or run.

    `original` runs the unfrozen source. `specs` is None if tracing has already applied them.
    """

    def __init__(
        self,
        graph: Graph,
        ends: GraphEndpoints,
        specs: tuple[InputSpec, ...] | None,
        original: Evaluate | None,
        has_weights: bool = True,
        fixes_batch: bool = False,
    ) -> None:
        body = ends.body
        specs = specs and tuple(spec for spec in specs if spec.name not in ends.dropped)
        graph.inline(body)
        copies = copies_of(ends.variables, body)
        entries, table_notes = freeze_tables(graph, body)
        frozen = freeze(body)
        names = dict(zip(body.arguments, ends.input_names, strict=True))
        taken = Names(ends.input_names)
        names |= {
            node: taken.claim(node.name) for node in (*frozen.arguments, *frozen.states) if node not in names
        }
        body.arguments = list(names)
        declared = tuple(node.as_tensor(name) for node, name in names.items())
        self._inputs = refine_all(declared, specs or ())
        notes = () if specs is None else shape_notes(self._inputs, specs)
        if fixes_batch and all(
            tensor.shape is not None and None not in tensor.shape[1:] for tensor in self._inputs
        ):
            self._inputs, notes = with_batch_size(declared, specs or ())
        self._is_resized = self._inputs != declared
        if self._is_resized:
            # The importer would prefer the recorded shapes to the more precise ones that it can now infer.
            for node in body.nodes():
                node.attributes.pop("_output_shapes", None)
        for node, tensor in zip(body.arguments, self._inputs, strict=True):
            node.become_placeholder(tensor.shape, node.attribute("dtype").type)
        self._states, self._constants = frozen.states, [*frozen.constants, *copies, *entries]
        for node in self._states:
            node.content = Content(node.recorded_shape(), node.attribute("dtype").type, None)
            node.become_placeholder((), RESOURCE)
        self._versions, self._ends, self._has_weights = graph.versions, ends, has_weights
        self._variables = tuple(names[node] for node in frozen.arguments)
        self._notes = (
            *ends.notes,
            *dropped_notes(ends.dropped),
            *notes,
            *table_notes,
            *frozen.notes,
            *_state_notes([names[node] for node in frozen.states]),
        )
        # Variables that became arguments exist as such only in the frozen graph.
        self._original = None if frozen.arguments or frozen.states else original

    def for_import(self, name: str, kind: str, blob_folder: Path | None = None) -> GraphImport:
        """Returns the graph to import, with stand-ins, or with real weights if `blob_folder` is given."""
        stand_ins = StandIns()
        body = self._ends.body
        written = Writer(body, self._versions, _filler(stand_ins, blob_folder))
        stated = self._ends.output_shapes
        shapes = [*stated, *(node.recorded_shape(index) for node, index in body.results[len(stated) :])]
        dtypes = [tf.as_dtype(node.slots()[index][1]).name for node, index in body.results]
        program = Program(
            name,
            kind,
            ir="",
            inputs=self._inputs,
            outputs=tuple(map(Tensor, self._ends.output_names, shapes, dtypes)),
            weights=("real" if self._has_weights else "missing") if stand_ins.count else "none",
            weight_bytes=stand_ins.total_bytes,
            stand_ins=tuple(stand_ins.values),
            variable_arguments=self._variables,
            variables=tuple(written.names[node] for node in self._constants if node in written.names),
            notes=self._notes,
            domains=self._ends.domains,
        )
        feed_types = tuple(map(_feed_type, body.arguments))
        return GraphImport(
            program,
            written.graph_def.SerializeToString(),
            written.feeds,
            feed_types,
            written.fetches,
            self._is_resized,
            tuple(map(body.arguments.index, self._states)),
        )

    def run(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray] | None:
        """Runs the model. Returns None if it has side effects or needs a variable that is not frozen."""
        ops = (node.op for body in self._ends.body.bodies() for node in body.nodes())
        has_handles = any(tensor.dtype == "resource" for tensor in self._inputs)
        if self._original is None and (has_handles or not all(map(is_harmless, ops))):
            return None
        arrays = [inputs[tensor.name] for tensor in self._inputs]
        try:
            return [np.asarray(result) for result in (self._original or self._run_frozen)(arrays)]
        except (tf.errors.OpError, ValueError, TypeError) as error:
            raise InputError(
                f"TensorFlow cannot run the source: {complaint(error)} Give other inputs."
            ) from None

    def _run_frozen(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        written = Writer(self._ends.body, self._versions, _filler(None, None))
        fetches = [name if ":" in name else f"{name}:0" for name in written.fetches]
        feeds = {f"{name}:0": array for name, array in zip(written.feeds, arrays, strict=True)}
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            names = (f"{written.feeds[self._ends.body.arguments.index(node)]}:0" for node in self._states)
            states = {name: tf.Variable(feeds.pop(name)) for name in names}
            handles = {name: variable.handle for name, variable in states.items()}
            results = tf.import_graph_def(written.graph_def, handles, fetches, name="model")
            session.run([variable.initializer for variable in states.values()])
            outputs = session.run(results, {f"model/{name}": array for name, array in feeds.items()})
            return [*outputs, *session.run(list(states.values()))]


def _state_notes(names: list[str]) -> list[str]:
    note = (
        f"The model writes {', '.join(f'`{name}`' for name in names)}. Each is an argument after the "
        "inputs, and its new value is a result after the outputs: pass that to the next call."
    )
    return [note] if names else []


def _filler(stand_ins: StandIns | None, blob_folder: Path | None) -> Filler:
    def fill(content: Content) -> dict[str, Any]:
        attributes = {"dtype": AttrValue(type=content.dtype)}
        dtype = tf.as_dtype(content.dtype)
        if content.read is None:
            assert stand_ins is not None, "only a model that is never run may leave its weights unloaded"
            shape = tuple(tf.TensorShape(content.shape).as_list())
            tensor = _splat(stand_ins.for_unread(shape, np.dtype(dtype.as_numpy_dtype)), shape, dtype)
            return attributes | {"value": AttrValue(tensor=tensor)}
        values = np.asarray(content.read())
        is_large = blob_folder is None or values.nbytes >= LEAST_BLOB_BYTES
        if stand_ins is not None and is_large and is_weight(values):
            stand_in = stand_ins.for_weight(values) if blob_folder is None else values.flat[0]
            tensor = _splat(stand_in, values.shape, dtype)
            if blob_folder is not None:
                attributes[BLOB_ATTRIBUTE] = AttrValue(s=blobs.store(values, blob_folder).encode())
        elif is_splat(values):
            tensor = _splat(values.flat[0], values.shape, dtype)
        else:
            tensor = tf.make_tensor_proto(values, dtype)
        return attributes | {"value": AttrValue(tensor=tensor)}

    return fill


def _splat(value: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    tensor = tf.make_tensor_proto(np.asarray(value), dtype)
    tensor.tensor_shape.CopyFrom(shape_proto(shape))
    return tensor


def _feed_type(argument: Node) -> str:
    """Returns an argument's dtype as tf-mlir-translate spells it, such as `DT_RESOURCE(2,3:DT_FLOAT)`."""
    dtype, content = argument.attribute("dtype").type, argument.content
    if dtype == RESOURCE and content is not None and content.shape is not None:
        sizes = "".join(f"{'?' if size is None else size}," for size in content.shape).rstrip(",")
        return f"DT_RESOURCE({sizes}:{DTYPE_NAMES[content.dtype]})"
    return DTYPE_NAMES[dtype]
