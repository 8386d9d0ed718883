"""Gives a converted model the names of its source's inputs and outputs."""

from pathlib import Path
from typing import Any

from tfviz.engine import pass_runner
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.resetting import reset_states
from tfviz.sources.tflite.schema import made, present, text_of
from tfviz.sources.tflite.selecting import DEFAULT_SIGNATURE


def add_signature(model: Any, inputs: list[str], outputs: list[str]) -> None:
    """Gives `model` one signature with these names, in the order of its inputs and outputs."""
    graph = model.subgraphs[0]
    takes, gives = (
        [
            made("TensorMap", name=name, tensorIndex=at)
            for name, at in zip(names, present(places), strict=True)
        ]
        for names, places in ((inputs, graph.inputs), (outputs, graph.outputs))
    )
    model.signatureDefs = [made("SignatureDef", inputs=takes, outputs=gives, signatureKey=DEFAULT_SIGNATURE)]


def name_ends(model: Any, inputs: list[str], outputs: list[str]) -> None:
    """Names the tensors of the inputs and outputs too. One that serves as several keeps its first name."""
    add_signature(model, inputs, outputs)
    graph = model.subgraphs[0]
    places = [*present(graph.inputs), *present(graph.outputs)]
    names = dict(reversed(list(zip(places, [*inputs, *outputs], strict=True))))
    taken = set(names.values())
    for at, tensor in enumerate(graph.tensors):
        own = text_of(tensor.name)
        tensor.name = names.get(at) or (f"{own};inner" if own in taken else own)


def write_named(file: Path, inputs: list[str], outputs: list[str], is_stateless: bool, written: Path) -> None:
    model = read_model(file)
    if is_stateless:
        reset_states(model)
    name_ends(model, inputs, outputs)
    written.write_bytes(pass_runner.write_tflite(model))
