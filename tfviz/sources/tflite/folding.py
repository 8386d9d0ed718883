"""Works out the shapes of a model whose inputs have fixed sizes, and the values that follow from shapes."""

import copy
from typing import Any

import numpy as np

from tfviz.sources.tflite.interpreting import INTERPRETER_ERRORS, started
from tfviz.sources.tflite.schema import (
    DTYPES,
    SUBGRAPHS,
    as_tensor,
    data_of,
    kind_of,
    operators_of,
    present,
    set_values,
    subgraphs_of,
)

_SIZED_BY_DATA = ("where", "unique", "non_max_suppression_v4", "non_max_suppression_v5")
_OF_SHAPES = ("shape", "rank")

# For any other op, an integer operand after the first is taken to decide the shape of the result.
_SIZED_BY_SHAPES = """
    add sub mul div floor_div floor_mod pow maximum minimum squared_difference add_n equal not_equal greater
    greater_equal less less_equal select select_v2 bitwise_xor right_shift concatenation pack gather gather_nd
    embedding_lookup dynamic_update_slice reverse_sequence""".split()  # noqa: SIM905
_SIZED_BY_THE_FIRST = ("fill", "range", "transpose_conv", "conv_3d_transpose", "split", "broadcast_args")
_NEVER_FOLDED = ("while", "if", "read_variable", "random_uniform", "random_standard_normal", "multinomial")
_INDICES = ("int32", "int64")


def fold_sizes(model: Any) -> int:
    """Gives the model static shapes where no data decides them, and returns how many ops changed.

    The interpreter runs each subgraph once. An op whose result follows from shapes alone becomes a constant.
    """
    return _SizeFolding(model, model.subgraphs[0]).count


class _SizeFolding:
    """Folds one subgraph, whose inputs have static shapes."""

    def __init__(self, model: Any, graph: Any) -> None:
        self._model, self._graph, self._interpreter = model, graph, _invoked(model, graph)
        self._shapes = {own["index"]: own["shape"] for own in self._interpreter.get_tensor_details()}
        self._makers = {at: op for op in graph.operators or () for at in present(op.outputs)}
        self.sized = set(range(len(graph.tensors))) - self._makers.keys()
        """The tensors whose shapes are the same in every run."""
        self._fixed = {at for at in self.sized if data_of(model, graph.tensors[at]) is not None}
        self.count = 0
        graph.operators = [op for op in graph.operators or () if not self._folds(op)]

    def _folds(self, op: Any) -> bool:
        """Gives the op's results their shapes, and their values if they are fixed. Returns the latter."""
        kind, inputs, outputs = kind_of(self._model, op), present(op.inputs), present(op.outputs)
        results = [self._graph.tensors[at] for at in outputs]
        was_static, is_sized = all(map(_is_static, results)), self._has_fixed_shapes(op, kind)
        if was_static or is_sized:
            self.sized.update(outputs)
            for at, tensor in zip(outputs, results, strict=True):
                _set_shape(tensor, self._shapes[at])
        is_known = (self.sized if kind in _OF_SHAPES else self._fixed).issuperset(inputs)
        # An op on weights alone stays, since a dequantized weight would take four times the room.
        is_of_sizes = (
            kind in _OF_SHAPES or not self._makers.keys().isdisjoint(inputs) or _are_indices(results)
        )
        is_empty = not (inputs and outputs) or any(0 in self._shapes[at] for at in outputs)
        if is_folded := is_known and is_of_sizes and kind not in _NEVER_FOLDED and not is_empty:
            self._fixed.update(outputs)
            for at, tensor in zip(outputs, results, strict=True):
                set_values(self._model, tensor, self._interpreter.get_tensor(at))
        self.count += is_folded or (is_sized and not was_static)
        return is_folded

    def _has_fixed_shapes(self, op: Any, kind: str) -> bool:
        inputs = present(op.inputs)
        if kind == "concatenation" and self._is_list_update(op):
            return True
        if not self.sized.issuperset(inputs) or kind in _SIZED_BY_DATA:
            return False
        if kind in SUBGRAPHS:
            return self._folds_subgraphs(op, kind)
        return self._fixed.issuperset(_deciding(self._graph, kind, inputs))

    def _is_list_update(self, op: Any) -> bool:
        """Whether `op` puts an item between the two other parts of a list, which keeps its shape."""
        parts = [self._makers.get(at) for at in op.inputs[::2]]
        if len(op.inputs) != 3 or not all(part and kind_of(self._model, part) == "slice" for part in parts):
            return False
        whole, *others = {part.inputs[0] for part in parts if part}
        is_same = np.array_equal(self._shapes[whole], self._shapes[op.outputs[0]])
        return is_same and not others and self.sized.issuperset([whole, op.inputs[1]])

    def _folds_subgraphs(self, op: Any, kind: str) -> bool:
        """Folds the subgraphs of a loop or a branch, and returns whether its results have fixed shapes."""
        places = subgraphs_of(self._model, op)
        if any(_callers(self._model, place) > 1 for place in places):
            return False
        given = [self._shapes[at] for at in op.inputs[kind == "if" :]]
        wanted = given if kind == "while" else [self._shapes[at] for at in op.outputs]
        graphs, count = [copy.deepcopy(self._model.subgraphs[place]) for place in places], 0
        for graph in graphs:
            for at, shape in zip(graph.inputs, given, strict=True):
                _set_shape(graph.tensors[at], shape)
            try:
                folded = _SizeFolding(self._model, graph)
            except INTERPRETER_ERRORS:
                return False
            shapes = (graph.tensors[at].shape for at in graph.outputs)
            is_condition = kind == "while" and graph is graphs[0]
            is_same = is_condition or all(map(np.array_equal, shapes, wanted))
            if not (is_same and folded.sized.issuperset(graph.outputs)):
                return False
            count += folded.count
        for place, graph in zip(places, graphs, strict=True):
            self._model.subgraphs[place] = graph
        self.count += count
        return True


def _invoked(model: Any, graph: Any) -> Any:
    """Returns an interpreter that has run `graph`: on zeros, or on ones if that fails, as a division does."""
    alone = copy.copy(model)
    alone.subgraphs = [graph, *model.subgraphs[1:]]

    def on(value: int) -> Any:
        interpreter = started(alone, True)
        for details in interpreter.get_input_details():
            interpreter.set_tensor(details["index"], np.full(details["shape"], value, details["dtype"]))
        interpreter.invoke()
        return interpreter

    try:
        return on(0)
    except RuntimeError:
        return on(1)


def _callers(model: Any, subgraph: int) -> int:
    return sum(subgraphs_of(model, op).count(subgraph) for op in operators_of(model))


def _set_shape(tensor: Any, shape: np.ndarray) -> None:
    if DTYPES[tensor.type] != "resource":
        tensor.shape, tensor.shapeSignature, tensor.hasRank = shape, None, True


def _is_static(tensor: Any) -> bool:
    """Whether the file states the whole shape. Without `hasRank`, an empty shape means an unknown rank."""
    shape = as_tensor("", tensor).shape
    return (bool(shape) or tensor.hasRank or DTYPES[tensor.type] == "resource") and None not in (shape or ())


def _are_indices(tensors: list[Any]) -> bool:
    return all(DTYPES[tensor.type] in _INDICES for tensor in tensors)


def _deciding(graph: Any, kind: str, inputs: list[int]) -> list[int]:
    """Returns the operands whose values may decide the shape of an op's result."""
    if kind == "range":
        return inputs
    candidates = [] if kind in _SIZED_BY_SHAPES else inputs[kind not in _SIZED_BY_THE_FIRST :]
    return [at for at in candidates if _are_indices([graph.tensors[at]])]
