"""The gate and the report's promise, against real lowerings for backends that really gain and lose ops."""

import random
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from support import ROOT, planted

import tfviz
from tfviz import Backend
from tfviz.api.survey import Survey
from tfviz.cli import main
from tfviz.survey import own_code, tasks
from tfviz.survey.model import Model, Row, SurveyRecord, Task

FLAT, IMAGE = "tensor<4x4xf32>", "tensor<1x8x8x4xf32>"
KERNEL, HALVED = "tensor<3x3x4x4xf32>", "tensor<1x4x4x4xf32>"


def module(arguments, result, *ops):
    lines = "\n".join(f"%{index} = {op}" for index, op in enumerate(ops))
    return f"func.func @main({arguments}) -> {result} {{\n{lines}\nreturn %{len(ops) - 1} : {result}\n}}\n"


def unary(name, operand, type=FLAT):
    return f'"tf.{name}"({operand}) : ({type}) -> {type}'


def convolution(operand, stride, result):
    attributes = f'{{strides = [1, {stride}, {stride}, 1], padding = "SAME"}}'
    return f'"tf.Conv2D"({operand}, %k) {attributes} : ({IMAGE}, {KERNEL}) -> {result}'


WINDOW = '{ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "VALID"}'
POOL = f'"tf.MaxPool"(%0) {WINDOW} : ({IMAGE}) -> {HALVED}'
MODULES = {
    "pool": module(f"%x: {IMAGE}, %k: {KERNEL}", HALVED, convolution("%x", 1, IMAGE), POOL),
    # The validator refuses the second convolution, whose stride leaves a row over.
    "strided": module(
        f"%x: {IMAGE}, %k: {KERNEL}",
        "tensor<1x3x3x4xf32>",
        convolution("%x", 1, IMAGE),
        convolution("%0", 2, "tensor<1x3x3x4xf32>").replace("SAME", "VALID"),
    ),
    "miscompiled": module(
        f"%x: {FLAT}",
        FLAT,
        unary("Exp", "%x"),
        f'"tf.BatchMatMulV2"(%0, %x) {{adj_x = true}} : ({FLAT}, {FLAT}) -> {FLAT}',
    ),
    "partial": module(f"%x: {FLAT}", FLAT, unary("Softmax", "%x"), unary("MatrixInverse", "%0")),
    "sigmoid": module(f"%x: {FLAT}", FLAT, unary("Sigmoid", "%x")),
    "half": module("%x: tensor<4xf16>", "tensor<4xf16>", unary("Exp", "%x", "tensor<4xf16>")),
    "deep": module(
        "%x: tensor<2x2x2x2x2xf32>", "tensor<2x2x2x2x2xf32>", unary("Abs", "%x", "tensor<2x2x2x2x2xf32>")
    ),
}
_folder = tempfile.TemporaryDirectory()


@cache
def model(name):
    path = Path(_folder.name, f"{name}.mlir")
    path.write_text(MODULES[name])
    return Model(path.name, str(path))


@cache
def result(name, description, repair, check=False, code=None):
    """Runs a survey's task in this process, which spares each survey the start of a worker."""
    task = Task(model(name), "tosa", None, repair, check, description, own_code=code)
    return list(tasks.stages(task))[-1]


def surveyed(names, repair=False, check=False, own_repairs=(), **keys):
    backend, code = Backend("NPU", **keys).description, own_code.pack(own_repairs, None)
    rows = []
    for name in names.split():
        stock = result(name, backend, False) if repair else None
        rows.append(Row(model(name), "NPU", result(name, backend, repair, check, code), stock))
    return Survey(SurveyRecord(tuple(rows), {"NPU": ()}, None, repair, check, backends={"NPU": backend}))


def directions(earlier, later):
    return list(later.compare(earlier).change)


def ops_taken(survey):
    """Returns the ops that the last lowering uses, and that the backend has."""
    lacked = survey.record.backends["NPU"].without
    return sorted(op for op in survey.ops().op if op not in lacked)


@pytest.mark.parametrize(
    ("name", "repair"),
    [
        ("miscompiled", False),
        ("partial", False),
        ("strided", False),
        ("miscompiled", True),
        ("pool", True),
        ("sigmoid", True),
    ],
)
@pytest.mark.slow
def test_taking_a_used_op_away_is_worse_and_giving_one_back_never_is(name, repair, seed=0, steps=3):
    draw, without = random.Random(f"{name} {seed}"), []
    chain = [surveyed(name, repair, without=without)]
    while len(without) < steps and ops_taken(chain[-1]):
        without.append(draw.choice(ops_taken(chain[-1])))
        chain.append(surveyed(name, repair, without=without))
        assert "worse" in directions(chain[-2], chain[-1]), without
        for wider in chain[:-1]:
            assert "worse" not in directions(chain[-1], wider), without
        assert "better" in directions(chain[-1], chain[-2]), without
        row = chain[-1].record.rows[0]
        assert row.result.status == "complete" or row.outcome(stock=True).status != "complete", without
    # The backend gets the first op back and loses the second.
    assert "worse" in directions(chain[1], surveyed(name, repair, without=without[1:2])), without


def test_a_partial_model_that_loses_one_more_op_is_worse_and_the_op_is_named():
    # Both ops come from the one softmax, so the coverage stays as it is.
    [change] = (
        surveyed("partial", without=["exp", "reciprocal"]).compare(surveyed("partial", without=["exp"]))
    ).itertuples()
    assert (change.change, change.broken) == ("worse", "tosa.reciprocal")
    assert change.coverage_before == change.coverage_after


def test_an_op_that_is_refused_for_one_more_reason_is_worse():
    earlier = surveyed("half", dtypes=["float32"])
    assert directions(earlier, surveyed("half", dtypes=["float32"], without=["exp"])) == ["worse"]


def test_a_module_that_only_the_backend_refuses_is_checked_all_the_same():
    wrong = (planted("tf.Sigmoid", lambda build, x: build.apply("Abs", x)),)
    whole, lacking = (surveyed("sigmoid", True, True, wrong, without=ops) for ops in ([], ["abs"]))
    assert (whole.table().check[0], lacking.table().check[0]) == ("mismatch", "mismatch")
    assert (directions(lacking, whole), directions(whole, lacking)) == (["better"], ["worse"])
    assert (
        directions(surveyed("sigmoid", True, without=["sigmoid", "exp", "tanh", "mul"]), whole)[0] == "worse"
    )


def test_adding_what_the_report_lists_completes_as_many_models_as_it_says():
    names, keys = (
        "pool strided sigmoid half deep",
        {"ops": ["transpose"], "dtypes": ["float32"], "max_rank": 4},
    )
    blockers = surveyed(names, **keys).blockers()
    assert {"tosa.conv2d", "form of tosa.conv2d", "dtype float16", "rank 5"} < set(blockers.op)
    for blocker in blockers.itertuples():
        kind, _, value = blocker.op.rpartition(" ")
        if kind == "rank":
            keys["max_rank"] = int(value)
        elif kind != "form of":
            keys["dtypes" if kind else "ops"].append(value)
        if blocker.Index % 3 == 2 or blocker.Index == len(blockers) - 1:
            # No backend can take the form that the validator refuses.
            waits = "form of tosa.conv2d" in list(blockers.op[: blocker.Index + 1])
            complete = list(surveyed(names, **keys).table().status).count("complete")
            assert complete == blocker.cumulative - waits, keys
    assert complete == 4


def test_shares_count_the_ops_that_the_validator_refuses():
    survey = surveyed("strided", without=[])
    assert (survey.table().status[0], survey.table().coverage[0]) == ("partial", 0.5)
    assert survey.matrix()[["tf.Conv2D", "tosa.conv2d"]].values.tolist() == [[1, 1]]
    report = survey.to_html()
    assert 'class="left2" title="tosa.conv2d: 1 left of 2"' in report
    assert 'class="left2" title="tf.Conv2D: 1 left of 2' in report


def respelt(survey, name="", target="NPU", **changes):
    record, row = survey.record, survey.record.rows[0]
    row = replace(row, target=target, model=replace(row.model, name=name or row.model.name, **changes))
    backends = {target: replace(record.backends["NPU"], name=target)}
    return Survey(replace(record, rows=(row,), pipelines={target: ()}, backends=backends))


@pytest.mark.parametrize(
    ("before", "after"), [("m", "./m/"), ("a/m", "a/../a/m"), ("/far/away/m", "a/m"), ("m", "link")]
)
def test_rows_pair_however_the_model_is_spelt_and_the_backend_named(tmp_path, before, after):
    (tmp_path / "m").mkdir()
    (tmp_path / "link").symlink_to("m")
    earlier = respelt(surveyed("pool", without=[]), before, source=str(tmp_path / before))
    later = respelt(surveyed("pool", without=["conv2d"]), after, "NPU 2", source=str(tmp_path / after))
    assert directions(earlier, later) == ["worse"]
    assert ">worse<" in later.to_html(compare=earlier)


def test_models_of_one_name_in_two_folders_do_not_pair():
    earlier, later = (respelt(surveyed("pool", without=[]), name, source=name) for name in ("a/m", "b/m"))
    assert directions(earlier, later) == ["added", "removed"]


@pytest.mark.parametrize(
    ("names", "without", "reason"),
    [("pool strided", ["conv2d"], "2 rows got worse"), ("pool", [], "nothing pairs with 1 row")],
)
def test_a_failing_gate_keeps_its_baseline(tmp_path, monkeypatch, capsys, names, without, reason):
    monkeypatch.chdir(tmp_path)
    surveyed("pool strided", without=[]).save("base.tfviz")
    surveyed(names, without=without).save("later.tfviz")
    baseline = Path("base.tfviz").read_bytes()
    words = ["show", "later.tfviz", "--compare", "base.tfviz", "--save"]
    assert main([*words, "./base.tfviz", "--fail-on", "worse"]) == 1
    assert reason in capsys.readouterr().err and Path("base.tfviz").read_bytes() == baseline
    assert main([*words, "other.tfviz", "--fail-on", "worse"]) == 1 and Path("other.tfviz").exists()
    assert main([*words, "base.tfviz"]) == 0
    assert main([*words, "base.tfviz", "--fail-on", "worse"]) == 0


def test_a_baseline_of_the_third_format_compares_by_what_is_left():
    earlier = tfviz.load(ROOT / "tests/record/survey-3.tfviz")
    assert list(earlier.table().coverage) == [1, 1, 1] and "survey" in earlier.to_html()
    names = "pool strided miscompiled"
    assert directions(earlier, surveyed(names, without=[])) == []
    assert directions(earlier, surveyed("miscompiled", without=["exp"])) == ["worse", "removed", "removed"]
