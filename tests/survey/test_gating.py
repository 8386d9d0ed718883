"""What a team runs in CI: a backend, its own repairs, and a comparison that can fail the job."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support import CASES
from surveying import small_survey, write_module

import tfviz
from tfviz import limits
from tfviz.api.survey import Survey
from tfviz.api.survey_explorer import SurveyExplorer
from tfviz.cli import main
from tfviz.survey import kept
from tfviz.survey.listing import read_models
from tfviz.survey.model import Row

REPAIRS = """
import tfviz

@tfviz.repair("tf.MatrixInverse")
def idle(op, build):
    return {}
"""
SUM = """func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.AddV2"(%x, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""
OPEN = """func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = "tf.Erf"(%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcome(model, stock=False):
    return next(row.outcome(stock) for row in small_survey().record.rows if row.model.name == model)


def survey_of(result, stock=None):
    record = small_survey().record
    return Survey(replace(record, rows=(Row(record.models[1], "tosa", result, stock),), repair=bool(stock)))


def test_an_op_that_is_now_miscompiled_is_worse_and_not_fixed():
    partial, wrong = outcome("sqrt.mlir", True), outcome("transposing.mlir", True)
    [change] = survey_of(wrong).compare(survey_of(partial)).itertuples()
    assert (change.change, change.fixed, change.broken) == ("worse", "", "tf.MatMul")
    assert list(survey_of(partial).compare(survey_of(wrong)).change) == ["better"]


def test_a_stock_regression_shows_under_repairs_in_the_report_and_the_exit_status(capsys):
    fine = outcome("sqrt.mlir")
    survey_of(fine, replace(fine, check=outcome("sqrt.mlir", True).check)).save("before.tfviz")
    survey_of(fine, outcome("sqrt.mlir", True)).save("after.tfviz")
    words = ["show", "after.tfviz", "--compare", "before.tfviz", "--html", "a.html"]
    assert (main(words), main([*words, "--fail-on", "worse"])) == (0, 1)
    assert "tosa, stock" in capsys.readouterr().out and "+tf.Sqrt" in Path("a.html").read_text()
    assert main(["show", "before.tfviz", "--compare", "after.tfviz", "--fail-on", "worse"]) == 0
    assert main(["survey", "bert", "--fail-on", "worse"]) == 2


def test_a_survey_s_csv_keeps_inputs_that_have_no_shape(tmp_path):
    (tmp_path / "my sum.mlir").write_text(SUM)
    inputs = [["x"], ["x", "y=2"], ["y=2", "x"], ["y", "x"]]
    models = [{"model": "my sum.mlir", "inputs": one} for one in inputs]
    survey = tfviz.survey(models, "tosa", workers=1, cache=False, progress=False)
    assert set(survey.table().status) == {"complete"}
    survey.to_csv("table.csv")
    read = read_models("table.csv")[0]
    assert {(one.stem, one.source) for one in read} == {("my sum.mlir", survey.record.models[0].source)}
    assert {" ".join(one.inputs) for one in read} == set(survey.table().inputs)


def test_shapes_backends_and_their_own_csv(tmp_path):
    (tmp_path / "open.mlir").write_text(OPEN)
    (tmp_path / "a.txt").write_text("open.mlir x=2,4\nopen.mlir x=3,4\nopen.mlir x=two\nopen.mlir")
    survey = tfviz.survey("a.txt", CASES / "npu.toml", workers=1, cache=False, progress=False)
    table = survey.table()
    assert list(table.status) == ["partial", "partial", "failed", "partial"] and "line 3" in table.error[2]
    assert list(table.blocked_by) == ["tosa.erf", "tosa.erf", "", "input shapes, tosa.erf"]
    assert (table.target[0], table.coverage[0], table.crossings[0]) == ("Small NPU", 0, 0)
    assert survey.ops().iloc[0].tolist() == [
        "open.mlir x=2,4",
        "Small NPU",
        "tosa.erf",
        1,
        1,
        "float32",
        "2",
        0,
    ]
    assert survey.matrix()["tf.Erf"].iloc[0] == 1
    assert survey.lowering("open.mlir x=2,4", CASES / "npu.toml").leftover == {"tosa.erf": 1}

    (tmp_path / "out").mkdir()
    survey.to_csv("out/table.csv")
    again = read_models("out/table.csv")[0]
    assert [(one.name, one.source) for one in again[:3]] == [
        (one.name, one.source) for one in survey.record.models[:3]
    ]

    first, second = survey.record.rows[:2]
    alone = Survey(
        replace(survey.record, rows=(replace(second, model=replace(second.model, name="open.mlir")),))
    )
    both, other = (Survey(replace(survey.record, rows=rows)) for rows in ((first, second), (first,)))
    assert both.compare(alone)[["model", "change"]].values.tolist() == [["open.mlir x=2,4", "added"]]
    [change] = other.compare(alone).itertuples()
    assert (change.change, change.inputs_before, change.inputs_after) == (
        "changed",
        "x=3,4:float32",
        "x=2,4:float32",
    )


def test_a_row_without_a_model_is_a_failed_row_in_every_output(tmp_path):
    (tmp_path / "a.csv").write_text("Model,Inputs\n,x=2\n#N/A,\n")
    survey = tfviz.survey("a.csv", cache=False, progress=False)
    assert survey.table()[["model", "status"]].values.tolist() == [
        ["a.csv, line 2", "failed"],
        ["a.csv, line 3", "failed"],
    ]
    survey.save("a.tfviz")
    assert survey.compare("a.tfviz").empty
    assert all(
        "line 3: " in text for text in (survey.to_html(), survey.to_csv(), survey.to_json(), str(survey))
    )
    with pytest.raises(tfviz.InputError, match="line 2: the model's cell is empty"):
        survey.lowering("a.csv, line 2")


def test_a_bad_row_that_moves_to_another_line_passes_the_gate(tmp_path, capsys):
    command = ["survey", str(tmp_path / "list.csv"), "--workers", "1"]
    (tmp_path / "list.csv").write_text("model\n#N/A\n")
    main([*command, "--save", "base.tfviz"])
    (tmp_path / "list.csv").write_text("model\n\n#N/A\n")
    assert main([*command, "--compare", "base.tfviz", "--fail-on", "worse"]) == 0
    assert "line 3: list.csv" not in capsys.readouterr().out


def test_own_repairs_and_a_rule_reach_the_workers_and_no_saved_file(tmp_path):
    write_module(tmp_path / "a.mlir", "transposing", "inverse")
    limit = {"tosa.matmul"}
    backend = tfviz.Backend("Ours", rule=lambda op: "not yet" if op.name in limit else None)
    idle = tfviz.repair("tf.MatrixInverse", name="idle")(lambda op, build: op.operands[0])
    survey = tfviz.survey("a.mlir", backend, repair=[idle], cache="cache", progress=False)
    assert survey.table().leftover[0] == "tosa.matmul ×1" and "idle" in survey.lowering("a.mlir").repairs
    stock = survey.blockers(stock=True, by="macs")
    assert stock[["op", "macs"]].values.tolist()[0] == ["tosa.matmul", 64]
    survey.save("a.tfviz")
    assert tfviz.load("a.tfviz").lowering("a.mlir").leftover == {"tosa.matmul": 1}
    limit.clear()
    assert (
        tfviz.survey("a.mlir", backend, repair=[idle], cache="cache", progress=False).table().status[0]
        == "complete"
    )


@pytest.mark.slow
def test_an_edited_file_of_repairs_is_not_answered_from_the_cache(tmp_path):
    write_module(tmp_path / "a.mlir", "inverse")
    for result, status in (("None", "partial"), ("op.operands[0]", "complete")):
        (tmp_path / "ours.py").write_text(REPAIRS.format(result))
        assert (
            main(["survey", "--json", "out.json", "a.mlir", "--repair-with", "ours.py", "--cache", "kept"])
            == 0
        )
        assert [row["status"] for row in json.loads((tmp_path / "out.json").read_text())] == [status]


def test_the_rows_that_are_not_complete_keep_their_lowering_first(monkeypatch):
    rows = list(small_survey().record.rows)
    monkeypatch.setattr(limits, "KEPT_LOWERING_BYTES", len(rows[2].result.lowering + rows[2].stock.lowering))
    assert [row.model.name for row in kept.within_room(rows) if row.result.lowering] == ["both.mlir"]


def test_a_row_whose_opening_was_interrupted_opens_again():
    answers = [KeyboardInterrupt(), small_survey().lowering("sqrt.mlir").explore()]

    def opened(model, target):
        if isinstance(answers[0], BaseException):
            raise answers.pop(0)
        return answers[0]

    widget = SurveyExplorer(small_survey().record, opened)
    widget.table.selected = 1
    assert "interrupted" in widget.table.message and widget.explorer is None
    widget.table.selected = 1
    assert widget.explorer is answers[0]
