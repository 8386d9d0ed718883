"""Runs TFLite's calibrator and its quantizer on a float `.tflite` file. This runs in the worker."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfviz.engine import pass_runner, private
from tfviz.errors import InputError
from tfviz.quantization.corrections import (
    CONVERSIONS,
    dequantize_shared_operands,
    rescale_copied_results,
    widen_cell_ranges,
    widen_imposed_ranges,
    without_right_kernel,
)
from tfviz.quantization.samples import SampleFiles
from tfviz.record.quantized import quantized
from tfviz.sources.tflite.importing import imported
from tfviz.sources.tflite.interpreting import INTERPRETER_ERRORS, invoke, started
from tfviz.sources.tflite.naming import add_signature
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.resetting import remove_resets, reset_states
from tfviz.sources.tflite.schema import (
    ABSENT,
    DTYPES,
    data_of,
    is_quantized,
    kind_of,
    made,
    new_operator,
    operators_of,
    present,
    scale_of,
    set_values,
    text_of,
)

Ranges = list[tuple[int, int, float, float]]
"""For each float tensor: its subgraph, its index there, and the least and the largest value that it took."""
_TOKEN = re.compile(r"tensor\d+_")
_FAILED_NODE = re.compile(r"Node number \d+ \((\w+)\)")
# The calibrator records an infinity as the largest float, and masks use that number for one too.
_UNBOUNDED = 1e38


def ranges_on(file: Path, samples: SampleFiles, chosen: list[int], is_stateless: bool) -> Ranges:
    """Returns the ranges that the calibrator sees on the `chosen` samples.

    With `is_stateless`, each sample starts from a cleared state, as each call of the written file does.
    """
    model = read_model(file)
    # A custom op may be any of TensorFlow's, such as one that writes a file.
    if any(kind_of(model, op) == "custom" for op in operators_of(model)):
        raise InputError("the model has a custom op, and tfviz runs none")

    def calls() -> Iterator[list[np.ndarray]]:
        return (samples[at] for at in chosen)

    # The intermediates come before the resets' tensors, so that `write_calibrated` has the same indices.
    content = private.with_tflite_intermediates(file.read_bytes())
    model = _unpacked(content)
    counts = [len(graph.tensors) for graph in model.subgraphs]
    if is_stateless and reset_states(model):
        content = bytes(pass_runner.write_tflite(model))
    model = _unpacked(private.calibrate_tflite(content, calls))
    return [
        (number, at, float(own.min[0]), float(own.max[0]))
        for number, graph in enumerate(model.subgraphs)
        for at, tensor in enumerate(graph.tensors[: counts[number]])
        if (own := tensor.quantization) and own.min is not None and len(own.min)
    ]


def write_calibrated(file: Path, ranges: Ranges, calibrated: Path) -> tuple[str, list[str]]:
    """Writes the model in `file` with the widest of each tensor's `ranges`.

    Returns it as `tfl` IR, and the results of the ops that take or give an infinity.
    """
    model = _unpacked(private.with_tflite_intermediates(file.read_bytes()))
    widest: dict[tuple[int, int], tuple[float, float]] = {}
    for number, at, least, most in ranges:
        earlier = widest.get((number, at), (least, most))
        widest[number, at] = min(least, earlier[0]), max(most, earlier[1])
    widen_cell_ranges(model, widest)
    infinite = {place for place, ends in widest.items() if not (np.abs(ends) < _UNBOUNDED).all()}
    for number, at in widest.keys() - infinite:
        least, most = widest[number, at]
        model.subgraphs[number].tensors[at].quantization = made(
            "QuantizationParameters", min=[least], max=[most]
        )
    unbounded = [
        text_of(graph.tensors[result].name)
        for number, graph in enumerate(model.subgraphs)
        for op in graph.operators or ()
        if any((number, at) in infinite for at in (*present(op.inputs), *present(op.outputs)))
        for result in present(op.outputs)
    ]
    calibrated.write_bytes(pass_runner.write_tflite(model))
    return imported(model, calibrated, "the calibrated model")[0], unbounded


def write_quantized(
    calibrated: Path,
    dtype: str,
    kept: list[str],
    ends: tuple[list[str], list[str]],
    samples: SampleFiles,
    file: Path,
    narrow: list[str],
) -> list[str]:
    """Quantizes all but the ops whose results are named in `kept`. `ends` names the inputs and outputs.

    The quantizer also takes ops that the interpreter has no such kernel for. Those are left in float too.
    Returns the results whose ranges `widen_imposed_ranges` has widened. It skips those in `narrow`.
    """
    left = set(kept)
    while True:
        model = read_model(calibrated)
        # The quantizer would fold the resets away, and the state would last from one call to the next.
        has_resets = remove_resets(model)
        widened = widen_imposed_ranges(model, set(narrow)) if dtype == "int8" else []
        model = _quantized(model, dtype, left | without_right_kernel(model, dtype))
        if has_resets:
            reset_states(model)
        _drop_conversions_at_the_ends(model, kept)
        add_signature(model, *ends)
        file.write_bytes(pass_runner.write_tflite(model))
        if (refused := _without_a_kernel(model, file, samples)) <= left:
            return widened
        left |= refused


def _quantized(before: Any, dtype: str, kept: set[str]) -> Any:
    names = _name_by_tokens(before)
    left = [token for token, name in names.items() if name in kept]
    results = [names[before.subgraphs[0].tensors[at].name] for at in present(before.subgraphs[0].outputs)]
    try:
        model = _to_int16(before, left) if dtype == "int16" else _to_int8(before, left)
    except RuntimeError as error:
        raise InputError(_TOKEN.sub(lambda token: names.get(token[0], token[0]), str(error))) from None
    rescale_copied_results(model)
    _restore_names(model, names, results)
    return model


def _without_a_kernel(model: Any, file: Path, samples: SampleFiles) -> set[str]:
    """Returns the results of all ops of the first kind that the interpreter refuses, if there is one."""
    graph, sample = model.subgraphs[0], samples[0]
    inputs = [as_stored(array, graph.tensors[at]) for array, at in zip(sample, graph.inputs, strict=True)]
    try:
        invoke(started(model, True, file, [array.shape for array in sample], False), graph.inputs, inputs)
    except INTERPRETER_ERRORS as error:
        kinds = [kind.lower() for kind in _FAILED_NODE.findall(str(error))[:1]]
        ops = (op for op in graph.operators if kind_of(model, op) in kinds)
        return {text_of(graph.tensors[at].name) for op in ops for at in present(op.outputs)}
    return set()


def as_stored(values: np.ndarray, tensor: Any) -> np.ndarray:
    """Returns `values` as `tensor` holds them, which for a quantized one is as its levels."""
    return quantized(values, *scale_of(tensor), DTYPES[tensor.type]) if is_quantized(tensor) else values


def _to_int8(model: Any, kept: list[str]) -> Any:
    return _unpacked(private.quantize_to_int8(bytes(pass_runner.write_tflite(model)), kept))


def _to_int16(model: Any, kept: list[str]) -> Any:
    """This quantizer takes no list of ops to leave. So each poses as an op that it cannot quantize."""
    originals = {}
    for graph in model.subgraphs:
        for op in graph.operators or ():
            if any(text_of(graph.tensors[at].name) in kept for at in present(op.outputs)):
                original, op.opcodeIndex = op.opcodeIndex, new_operator(model, "ceil", (), ()).opcodeIndex
                originals[op.opcodeIndex] = model.operatorCodes[original]
                op.inputs = [_own_copy(model, graph, int(at)) for at in op.inputs]
    # The quantizer refuses a code that no op has, so each such code poses as one that is used.
    used = {op.opcodeIndex for op in operators_of(model)}
    for index in set(range(len(model.operatorCodes))) - used:
        originals[index] = model.operatorCodes[index]
        model.operatorCodes[index] = model.operatorCodes[max(used, default=index)]
    model = _unpacked(private.quantize_to_int16(bytes(pass_runner.write_tflite(model))))
    for index, original in originals.items():
        model.operatorCodes[index] = original
    dequantize_shared_operands(model)
    return model


def _drop_conversions_at_the_ends(model: Any, kept: list[str]) -> None:
    """Makes each input and output an integer, or a float where the layers next to it are `kept`."""
    graph = model.subgraphs[0]
    graph.inputs, graph.outputs = present(graph.inputs), present(graph.outputs)

    def users(place: int) -> list[Any]:
        return [op for op in graph.operators if place in present(op.inputs)]

    def is_kept(place: int) -> bool:
        return text_of(graph.tensors[place].name) in kept

    for op in [op for op in graph.operators or () if kind_of(model, op) in CONVERSIONS]:
        before, after = int(op.inputs[0]), int(op.outputs[0])
        takes_floats, gives_floats = (not is_quantized(graph.tensors[at]) for at in (before, after))
        if after in graph.outputs and not users(after) and (gives_floats or is_kept(before)):
            graph.outputs = [before if at == after else at for at in graph.outputs]
            graph.operators.remove(op)
        is_first = before in graph.inputs and before not in graph.outputs and users(before) == [op]
        feeds_kept = users(after) and all(is_kept(user.outputs[0]) for user in users(after))
        if is_first and (takes_floats or feeds_kept):
            graph.inputs = [after if at == before else at for at in graph.inputs]
            graph.operators.remove(op)


def _own_copy(model: Any, graph: Any, place: int) -> int:
    """Returns the place of a copy of a constant, since the quantizer changes one that is shared in place."""
    if place == ABSENT or (data := data_of(model, graph.tensors[place])) is None:
        return place
    graph.tensors.append(copy.copy(graph.tensors[place]))
    set_values(model, graph.tensors[-1], data)
    return len(graph.tensors) - 1


def as_ir(file: Path) -> str:
    return imported(read_model(file), file, "the quantized model")[0]


def _name_by_tokens(model: Any) -> dict[str, str]:
    """Gives the tensors names that the quantizer does not shorten, and returns the old name of each."""
    names: dict[str, str] = {}
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors or ()):
        token = f"tensor{len(names)}_"
        names[token], tensor.name = text_of(tensor.name), token
    return names


def _restore_names(model: Any, names: dict[str, str], outputs: list[str]) -> None:
    """Gives each op's result the name that it had as a float, and each new conversion a name after it."""
    for graph in model.subgraphs:
        for tensor in graph.tensors or ():
            tensor.name = names.get(text_of(tensor.name), text_of(tensor.name))
    graph = model.subgraphs[0]
    makers = {result: op for op in graph.operators or () for result in present(op.outputs)}
    for at, name in zip(present(graph.outputs), outputs, strict=True):
        # The quantizer hands an output's name on to the conversion that it puts after the op.
        while at in makers and kind_of(model, makers[at]) in CONVERSIONS and makers[at].inputs[0] in makers:
            at = int(makers[at].inputs[0])
        if at in makers:
            graph.tensors[at].name = name
    taken = set(names.values())
    for op in graph.operators or ():
        if (kind := kind_of(model, op)) in CONVERSIONS:
            stem = name = f"{graph.tensors[op.inputs[0]].name.partition(';')[0]};{kind}"
            while name in taken:
                name = f"{stem}{len(taken)}"
            taken.add(name)
            graph.tensors[op.outputs[0]].name = name


def _unpacked(content: bytes) -> Any:
    return pass_runner.tflite_schema().ModelT.InitFromPackedBuf(content, 0)
