"""Runs in the worker: loads the files and Hub models whose import needs all of TensorFlow."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from tfviz.sources import huggingface
from tfviz.sources.graphs.frozen import FrozenGraph
from tfviz.sources.graphs.importer import import_graph
from tfviz.sources.keras import keras_files, keras_models
from tfviz.sources.program import Program
from tfviz.sources.request import Request
from tfviz.sources.tf import functions, graphdefs, saved_models


def load_program(request: Request, blob_folder: Path | None, seed: int, loads_floats: bool) -> Program:
    """Loads a source as a program, with stand-ins, or with real weights if `blob_folder` is given."""
    request = replace(request, model=request.model and huggingface.pinned(request.model))
    model = _load_with_values(request, seed) if loads_floats else _load(request, False, seed)
    program = import_graph(model.for_import(request.name, request.format.removesuffix("-text"), blob_folder))
    return replace(program, revision=request.model.revision if request.model else None)


def run_source(request: Request, inputs: dict[str, np.ndarray], seed: int) -> list[np.ndarray] | None:
    try:
        return _load_with_values(request, seed).run(inputs)
    finally:
        _load_with_values.cache_clear()


# A check first writes the weights and then runs the source, usually in the same worker.
@lru_cache(maxsize=1)
def _load_with_values(request: Request, seed: int) -> FrozenGraph:
    return _load(request, True, seed)


def _load(request: Request, with_values: bool, seed: int) -> FrozenGraph:
    choices = request.choices
    if request.model is not None:
        traced = huggingface.trace(request.model, choices.inputs, choices.outputs, with_values, seed)
        return functions.from_traced(traced, None, with_values=with_values)
    if request.format == "saved-model":
        return saved_models.from_file(request.location, choices)
    if request.format == "keras":
        return keras_models.from_model(keras_files.load(request.location), choices)
    return graphdefs.from_file(request.location, request.format == "graphdef-text", choices)
