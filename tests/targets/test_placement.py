"""A binary file is written with every weight that a result needs, or not at all."""

import numpy as np
import pytest

from tfviz.errors import TfvizError
from tfviz.ir import parse
from tfviz.ir.constants import blobs, bytecode
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.targets.formats import tosa_files, tosa_tools

USED, UNUSED = np.random.default_rng(0).standard_normal((2, 4, 50)).astype("float32")


def module(folder, *weights):
    """Returns `weights`, and has one more that only a dead op uses."""
    builder = ModuleBuilder()
    builder.location = "loc(unknown)"
    unused, *used = (
        builder.add("tosa.const", [], [TensorType.of(one)], {"values": blobs.store(one, folder)})[0]
        for one in (UNUSED, *weights)
    )
    builder.add("tosa.abs", [unused], [unused.type])
    return builder.text(used)


def test_weights_of_each_type_and_shape_reach_a_flatbuffer(tmp_path):
    weights = [
        USED.reshape(8, 25),
        *((USED * 40).astype(one) for one in ("float16", "bfloat16", "int8", "int32")),
    ]
    written = b"".join(tosa_files.write_flatbuffer(module(tmp_path, USED, *weights), tmp_path))
    assert all(one.tobytes() in written for one in weights)


def test_a_flatbuffer_without_a_place_for_a_weight_is_refused(tmp_path, monkeypatch):
    with_markers = blobs.with_markers

    def with_other_markers(text):
        text, files = with_markers(text)
        return text, {marker[::-1]: file for marker, file in files.items()}

    monkeypatch.setattr(blobs, "with_markers", with_other_markers)
    with pytest.raises(TfvizError, match=r"no place for 1 of .* 2 large constants.*4x50xf32.*Write `.mlir`"):
        next(tosa_files.write_flatbuffer(module(tmp_path, USED), tmp_path))


def test_bytecode_may_lose_only_an_unused_weight(tmp_path):
    def pruned(text):
        rewriter = Rewriter(parse(text))
        for op in rewriter.module.ops:
            if op.name == "tosa.abs":
                rewriter.erase(op)
                rewriter.erase(op.operands[0].producer)
        return tosa_tools.opt(rewriter.text(), "--emit-bytecode")

    written = b"".join(bytecode.with_weights(text := module(tmp_path, USED), tmp_path, pruned))
    assert USED.tobytes() in written and UNUSED.tobytes() not in written
    with pytest.raises(TfvizError, match="no place for 1 of"):
        next(bytecode.with_weights(text, tmp_path, lambda _: pruned(ModuleBuilder().text([]))))
