"""TOSA of any age and in any format as a source, and the binary files that `show` opens."""

import numpy as np
import pytest
from support import CASES

import tfviz
from tfviz.targets.formats import tosa_tools

X = np.arange(-16, 16, dtype="float32").reshape(1, 4, 4, 2)

OF_2022 = """
func @forward(%x: tensor<1x4x4x2xf32>, %q: tensor<1x2x!quant.uniform<i8:f32, 0.5:3>>)
    -> (tensor<1x2xf32>, tensor<1x1xi32>, tensor<1x4x4x2xf32>, tensor<1x4x4xi32>) {
  %0 = "tosa.avg_pool2d"(%x) {kernel = [2, 2], pad = [0, 0, 0, 0], stride = [2, 2]} : (tensor<1x4x4x2xf32>) -> tensor<1x2x2x2xf32>
  %1 = "tosa.reduce_sum"(%0) {axis = 1 : i64} : (tensor<1x2x2x2xf32>) -> tensor<1x1x2x2xf32>
  %2 = "tosa.slice"(%1) {start = [0, 0, 1, 0], size = [1, 1, 1, 2]} : (tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32>
  %3 = "tosa.reshape"(%2) {new_shape = [1, -1]} : (tensor<1x1x1x2xf32>) -> tensor<1x2xf32>
  %4 = "tosa.reluN"(%3) {max_fp = 3.0 : f32, max_int = 3 : i64} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %w = "tosa.const"() {value = dense<[[2, -1]]> : tensor<1x2xi8>} : () -> tensor<1x2x!quant.uniform<i8<-127:127>:f32, 0.1>>
  %b = "tosa.const"() {value = dense<100> : tensor<1xi32>} : () -> tensor<1xi32>
  %5 = "tosa.fully_connected"(%q, %w, %b) {quantization_info = {input_zp = 3 : i32, weight_zp = 0 : i32}} : (tensor<1x2x!quant.uniform<i8:f32, 0.5:3>>, tensor<1x2x!quant.uniform<i8<-127:127>:f32, 0.1>>, tensor<1xi32>) -> tensor<1x1xi32>
  %6 = "tosa.resize"(%0) {mode = "NEAREST_NEIGHBOR", offset = [0, 0], offset_fp = [-0.25 : f32, -0.25 : f32], output_size = [4, 4], shift = 0 : i32, stride = [0, 0], stride_fp = [0.5 : f32, 0.5 : f32]} : (tensor<1x2x2x2xf32>) -> tensor<1x4x4x2xf32>
  %7 = "tosa.argmax"(%x) {axis = 3 : i64} : (tensor<1x4x4x2xf32>) -> tensor<1x4x4xi32>
  return %4, %5, %6, %7 : tensor<1x2xf32>, tensor<1x1xi32>, tensor<1x4x4x2xf32>, tensor<1x4x4xi32>
}"""  # noqa: E501

# Between LLVM 20 and 21, some ops had their new form and others their old one.
OF_2025 = """
func.func @main(%x: tensor<2xi8>) -> tensor<5xi8> {
  %s = tosa.const_shape {value = dense<2> : tensor<1xindex>} : () -> !tosa.shape<1>
  %0 = tosa.tile %x, %s : (tensor<2xi8>, !tosa.shape<1>) -> tensor<4xi8>
  %1 = tosa.clamp %0 {max_val = 9 : i8, min_val = -9 : i8, nan_mode = "PROPAGATE"} : (tensor<4xi8>) -> tensor<4xi8>
  %2 = tosa.negate %1 {input1_zp = 1 : i32, output_zp = 10 : i32} : (tensor<4xi8>) -> tensor<4xi8>
  %p = tosa.const_shape {value = dense<[1, 0]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %3 = tosa.pad %2, %p {input_zp = 10 : i32} : (tensor<4xi8>, !tosa.shape<2>) -> tensor<5xi8>
  return %3 : tensor<5xi8>
}"""  # noqa: E501


@pytest.fixture(scope="module")
def of_2022():
    return tfviz.lower(OF_2022, "tosa", repair=True)


def assert_computes_2022(run):
    pooled = X.reshape(1, 2, 2, 2, 2, 2).mean((2, 4))
    expected = [np.clip(pooled.sum(1)[:, 1], 0, 3), [[(7 - 3) * 2 - (1 - 3) + 100]]]
    expected += [pooled.repeat(2, 1).repeat(2, 2), X.argmax(3)]
    for found, wanted in zip(run.evaluate({"x": X, "q": np.int8([[7, 1]])}).values(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_tosa_of_2022_keeps_its_values(of_2022):
    assert (of_2022.status, of_2022.repairs) == ("complete", {"entry-name": 1})
    assert "syntax from before TOSA 1.0" in " ".join(of_2022.notes)
    assert_computes_2022(of_2022)


def test_a_new_product_keeps_its_shift_beside_an_old_constant():
    text = """func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
      %s = "tosa.const"() {value = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
      %0 = tosa.mul %x, %x, %s : (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1xi8>) -> tensor<1x2xf32>
      return %0 : tensor<1x2xf32> }"""
    assert tfviz.lower(text, "tosa").status == "complete"


def test_a_module_may_mix_spellings():
    found = tfviz.lower(OF_2025, "tosa").evaluate([np.int8([20, -3])])
    assert found["output"].tolist() == [10, 2, 14, 2, 14]


@pytest.mark.parametrize("suffix", [".tosa", ".mlirbc", ".mlir"])
def test_what_tfviz_writes_is_shown_and_lowered_again(suffix, tmp_path):
    tfviz.lower(OF_2022, "tosa").write(file := tmp_path / f"model{suffix}")
    if suffix == ".mlir":
        # Arm's program prints the newest custom forms.
        file.write_bytes(tosa_tools.opt(file.read_text()))
    assert (tfviz.load(file).status, tfviz.load(file).source) == ("complete", file.name)
    run = tfviz.lower(file, "tosa")
    assert run.status == "complete"
    assert_computes_2022(run)


def test_a_backend_counts_the_sources_own_ops():
    run = tfviz.lower(OF_2022, tfviz.Backend("npu", base="tosa", without=["conv2d", "resize"]))
    assert (run.status, run.coverage) == ("partial", 6 / 8)
    assert run.table().set_index("op").lowered["tosa.fully_connected"] == 0


@pytest.mark.parametrize("suffix", [".tosa", ".mlirbc"])
def test_a_file_that_is_cut_short_is_refused(of_2022, suffix, tmp_path):
    of_2022.write(file := tmp_path / f"model{suffix}")
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(tfviz.InputError, match=r"download it again|If the file is whole"):
        tfviz.lower(file)


def test_a_log_that_refuses_older_tosa_gives_the_command():
    [finding] = tfviz.load(CASES / "old-tosa-rejected.log").findings
    assert "before 1.0" in finding.message and "tfviz lower model.mlir --to tosa -o" in finding.next_step


def test_tfl_text_asks_for_the_flatbuffer():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32> }"""
    with pytest.raises(tfviz.InputError, match=r"Give the \.tflite file"):
        tfviz.lower(text)
