"""Files as today's tools write them, and as those of 2019 did."""

import sys

import flatbuffers
import numpy as np
import pytest
import tflite_files
from tflite_files import FlatModel, schema, table

import tfviz
from tfviz import InputError
from tfviz.sources.tflite.reading import read_model

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")


def sum_with_a_weight():
    flat = FlatModel()
    x, weight = flat.input("x", (4,), "int8", (0.1, 0)), flat.constant(np.int8([1, -2, 3, 90]), (0.1, 0))
    return flat, flat.op("ADD", [x, weight], [flat.tensor("sum", (4,), "int8", (0.2, 0))], "Add")


def test_weights_behind_the_flatbuffer_are_read_as_arrays(tmp_path):
    flat, outputs = sum_with_a_weight()
    data, flat.model.buffers[1] = flat.model.buffers[1].data.tobytes(), table("Buffer", offset=4096, size=4)
    file = flat.save(tmp_path / "a.tflite", outputs)
    file.write_bytes(file.read_bytes().ljust(4096, b"\0") + data)
    assert isinstance(read_model(file).buffers[1].data, np.ndarray)
    assert tfviz.lower(file).evaluate(np.int8([1, 2, 3, 10]))["sum"].tolist() == [1, 0, 3, 50]
    (tmp_path / "cut.tflite").write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        tfviz.lower(tmp_path / "cut.tflite")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda flat: setattr(flat.graph.tensors[1], "type", 19), "the type int2 in the tensor `constant1`"),
        (lambda flat: setattr(flat.graph.tensors[1], "type", 21), "the type float8"),
        (lambda flat: setattr(flat.graph.tensors[1].quantization, "detailsType", 2), "blockwise scales"),
        (lambda flat: setattr(flat.model.operatorCodes[0], "builtinCode", 240), "the built-in op 240"),
        (lambda flat: flat.op("CUSTOM", [0], [2], custom="ethos-u"), "compiled by Vela already"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(change, words, tmp_path):
    flat, outputs = sum_with_a_weight()
    change(flat)
    with pytest.raises(InputError, match=words):
        tfviz.lower(flat.save(tmp_path / "a.tflite", outputs))


def test_external_buffers_are_refused_by_name(tmp_path):
    builder = flatbuffers.Builder()
    listed = builder.CreateNumpyVector(np.uint32([4]))
    no_graphs = builder.CreateNumpyVector(np.uint32([]))
    builder.StartObject(10)
    builder.PrependUOffsetTRelativeSlot(9, listed, 0)
    schema.ModelAddSubgraphs(builder, no_graphs)
    builder.Finish(builder.EndObject(), b"TFL3")
    (tmp_path / "a.tflite").write_bytes(builder.Output())
    with pytest.raises(InputError, match="external buffers"):
        tfviz.lower(tmp_path / "a.tflite")


def test_a_name_beside_a_built_in_code_and_an_old_axis_of_a_bias_do_not_stop_the_check(tmp_path):
    flat, outputs = sum_with_a_weight()
    flat.model.operatorCodes[0].customCode = "ADD"
    flat.graph.tensors[1].quantization.quantizedDimension = 3
    assert tfviz.lower(flat.save(tmp_path / "a.tflite", outputs)).check().outcome == "match"


@pytest.mark.parametrize("listed", [1, 2])
def test_an_output_keeps_each_of_its_names(listed, tmp_path):
    flat, outputs = sum_with_a_weight()
    aliases = [table("TensorMap", name=name, tensorIndex=outputs[0]) for name in ("embedding", "result")]
    flat.model.signatureDefs = [table("SignatureDef", signatureKey="f", inputs=[], outputs=aliases)]
    run = tfviz.lower(flat.save(tmp_path / "a.tflite", outputs * listed))
    found = run.evaluate(np.int8([1, 2, 3, 10]))
    assert list(found) == ["embedding", "result"] and (found["embedding"] == found["result"]).all()
    assert run.check().outcome == "match"


def test_an_op_that_the_importer_refuses_is_named_and_repaired(tmp_path):
    file = tflite_files.softmax(tmp_path / "a.tflite", "int16", (2**-16, -(2**15)))
    stock = tfviz.lower(file)
    assert (stock.status, stock.leftover) == ("partial", {"tfl.softmax": 1})
    assert any("refuses `tfl.softmax` at `shares`" in note and "element type" in note for note in stock.notes)
    assert tfviz.lower(file, repair=True).check().outcome == "match"
