"""The tables, files and comparison of a real survey."""

import csv
import gzip
import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from surveying import HOSTILE, small_survey

import tfviz
from tfviz.errors import InputError
from tfviz.survey.listing import read_models
from tfviz.survey.saved import load


def test_stock_and_repaired_stand_side_by_side():
    table = small_survey().table().set_index("model")
    assert list(table.index) == [HOSTILE, "sqrt.mlir", "both.mlir", "transposing.mlir", "missing.pb"]
    assert list(table.stock_status) == ["complete", "partial", "partial", "wrong", "failed"]
    assert list(table.status) == ["complete", "complete", "partial", "complete", "failed"]
    assert list(table.check) == ["match", "match", "not run", "match", "not run"]
    assert list(table.checked_on) == ["full size", "full size", "", "full size", ""]
    both = table.loc["both.mlir"]
    assert (both.ops, both.leftover, both.causes) == (3, "tf.MatrixInverse ×1", "no-lowering")
    assert (both.stock_coverage, both.coverage) == pytest.approx((1 / 3, 2 / 3))
    assert "sqrt ×1" in both.repairs
    assert "missing.pb" in table.error["missing.pb"]


def test_the_matrix_tells_lowered_from_absent():
    matrix = small_survey().matrix(stock=True).xs("tosa", level="target")
    assert matrix.columns[0] == "tf.Sqrt"
    assert list(matrix.loc["sqrt.mlir", ["tf.Sqrt", "tf.Exp"]]) == [1, 0]
    assert matrix.loc["sqrt.mlir", "tf.MatrixInverse"] is pd.NA
    assert small_survey().matrix().loc[("sqrt.mlir", "tosa"), "tf.Sqrt"] == 0


def test_blockers_are_ranked_by_what_they_stop_and_would_complete():
    ranked = small_survey().blockers(stock=True)[["op", "stops", "completes", "cumulative", "causes"]]
    assert ranked.values.tolist() == [
        ["tf.Sqrt", 2, 1, 1, "no-lowering"],
        ["tf.MatMul", 1, 1, 2, "wrong-values"],
        ["tf.MatrixInverse", 1, 0, 3, "no-lowering"],
    ]
    assert small_survey().blockers()[["op", "completes"]].values.tolist() == [["tf.MatrixInverse", 1]]


def test_the_text_has_the_totals_and_each_reason():
    text = str(small_survey())
    assert "TOSA, stock: 1 of 4 complete; 1 wrong, 2 partial; 1 could not be imported" in text
    assert "TOSA, repaired: 3 of 4 complete, and the values of 3 match" in text
    assert "\nmissing.pb: " in text


def test_a_name_is_no_formula_in_the_csv_and_the_csv_is_a_list(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(small_survey().record.models[0].source).parent)
    small_survey().to_csv(tmp_path / "survey.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "survey.csv").read_text("utf-8-sig"))))
    assert [row["model"] for row in rows[:2]] == [f"'{HOSTILE}", "sqrt.mlir"]
    assert list(rows[0]) == list(small_survey().table().columns)
    models, notes = read_models(tmp_path / "survey.csv")
    assert not notes
    assert [(one.name, one.source) for one in models[:4]] == [
        (one.name, one.source) for one in small_survey().record.models[:4]
    ]


def test_the_json_agrees_with_that_of_one_lowering():
    row = json.loads(small_survey().to_json())[2]
    alone = small_survey().lowering("both.mlir")
    assert (row["source"], row["target"], row["stock"]["leftover"]["tf.Sqrt"]) == ("both.mlir", "tosa", 1)
    assert (row["status"], row["coverage"], row["leftover"]) == (alone.status, alone.coverage, alone.leftover)
    own = json.loads(alone.to_json())
    assert row.keys() >= own.keys() <= row["stock"].keys() and row["outputs"] == own["outputs"]
    assert [step | {"seconds": 0} for step in row["steps"]] == [
        step | {"seconds": 0} for step in own["steps"]
    ]
    assert [finding["message"] for finding in row["findings"]] == [one.message for one in alone.findings]


def test_two_surveys_compare_in_both_directions(tmp_path):
    small_survey(repair=False).save(tmp_path / "stock.tfviz")
    changes = small_survey().compare(tmp_path / "stock.tfviz")
    assert changes[["model", "change", "fixed"]].values.tolist() == [
        ["sqrt.mlir", "better", "tf.Sqrt"],
        ["both.mlir", "better", "tf.Sqrt"],
        ["transposing.mlir", "better", "tf.MatMul"],
        ["missing.pb", "added", ""],
    ]
    back = small_survey(repair=False).compare(small_survey())
    assert list(back.change) == ["worse"] * 3 + ["removed"]
    assert back.broken[0] == "tf.Sqrt"
    assert small_survey().compare(small_survey()).empty


def test_a_saved_survey_opens_without_tensorflow(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(small_survey().record.models[0].source).parent)
    small_survey().save(tmp_path / "survey.tfviz")
    opened, live = tfviz.load(tmp_path / "survey.tfviz").record, small_survey().record
    # The last row is of a missing file, whose error has lost its folder.
    assert replace(opened, rows=opened.rows[:-1]) == replace(live, rows=live.rows[:-1])
    assert opened.rows[-1].result.error.startswith("missing.pb does not exist")
    code = "import sys, tfviz; tfviz.load('survey.tfviz').to_html(); sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: gzip.compress(gzip.decompress(data).replace(b'"version":3', b'"version":99')), "newer"),
        (lambda data: gzip.compress(gzip.decompress(data).replace(b'"tosa"', b'"wasm"')), "unknown target"),
        (lambda data: b"model\nbert\n", "not a saved survey"),
    ],
)
def test_a_spoilt_file_is_refused(tmp_path, spoil, message):
    path = tmp_path / "survey.tfviz"
    small_survey().save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load(path)
