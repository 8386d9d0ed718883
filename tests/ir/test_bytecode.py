"""Weights that are put into bytecode afterwards give the file that the tool itself would write."""

import numpy as np

from tfviz.ir.attributes import dense
from tfviz.ir.constants import blobs, bytecode
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.types import TensorType
from tfviz.targets.formats import tosa_tools


def emit(text):
    return tosa_tools.opt(text, "--emit-bytecode")


def test_random_weights_beside_constants_that_look_like_markers(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(4):
        builder, results = ModuleBuilder(), []
        builder.location = "loc(unknown)"
        for number in range(12):
            dtype = np.dtype(rng.choice(["float32", "float16", "bfloat16", "int16", "int8", "int32"]))
            values = rng.uniform(-99, 99, rng.choice([9, 40, 5000])).astype(dtype)
            lookalike = np.full(values.shape, number + 12, f"u{dtype.itemsize}").view(dtype)
            for literal in (blobs.store(values, tmp_path), dense(lookalike)):
                results += builder.add("tosa.const", [], [TensorType.of(values)], {"values": literal})
        text = builder.text(results)
        assert b"".join(bytecode.with_weights(text, tmp_path, emit)) == emit(
            "".join(blobs.expand(text, tmp_path))
        )
