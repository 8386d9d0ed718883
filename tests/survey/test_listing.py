"""Lists of models, as people write and save them."""

import pytest

from tfviz.errors import InputError
from tfviz.survey.listing import read_models

LISTED = [("bert", ("input_ids=2,32", "attention_mask=2,32")), ("google-t5/t5-small", ())]
INPUTS = "input_ids=2,32 attention_mask=2x32"


def models_of(*arguments):
    return read_models(*arguments)[0]


def summary(models):
    return [(model.name, model.inputs) for model in models]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"bert {INPUTS}\ngoogle-t5/t5-small"),
        ("a.TXT", f"\ufeff# Ours\r\n\r\n  BERT\t{INPUTS}  # first\r\ngoogle-t5/t5-small \r\n\r\n"),
        ("a.txt", "bert input_ids=[2, 32], attention_mask=2, 32\ngoogle-t5/t5-small\ngoogle-t5/t5-small"),
        ("a.csv", f'model,inputs\nbert,"{INPUTS}"\ngoogle-t5/t5-small\n'),
        (
            "a.csv",
            f"\ufeffsep=;\r\nOwner;Model ID;Inputs\r\n;;\r\nme;bert;{INPUTS}\r\n;google-t5/t5-small;\r\n",
        ),
        ("a.csv", f'Models,,\n\nname,model,inputs\nSearch, bert, "{INPUTS}"\nChat,google-t5/t5-small,\n'),
        ("a.tsv", f"inputs\tmodel\n{INPUTS}\tbert\n\tgoogle-t5/t5-small\n"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not used")
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert summary(models_of(tmp_path / name)) == LISTED


@pytest.mark.parametrize("content", ["bert\nt5\n", "Model\nbert\nt5", "bert,\nt5,\n", '"bert";\n"t5";\n'])
def test_a_single_column_needs_no_heading(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert summary(models_of([tmp_path / "a.csv"])) == [("bert", ()), ("t5", ())]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "# Nothing yet\n", "lists no models"),
        ("a.csv", "model,inputs\n,input_ids=2x32", "line 2: the model's cell is empty"),
        ("a.csv", "bert;ours\nt5;theirs", "none is headed `model`"),
    ],
)
def test_a_bad_list_names_the_line(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        models_of(tmp_path / name)


def test_a_path_is_looked_for_beside_its_list(tmp_path):
    (tmp_path / "my model.mlir").write_text("module {}")
    (tmp_path / "a.txt").write_text("my model.mlir x=1,3\n")
    (model,) = models_of(tmp_path / "a.txt")
    assert (model.name, model.source) == ("my model.mlir", str(tmp_path / "my model.mlir"))


def test_one_model_at_two_shapes_gets_two_names():
    models = models_of(["bert", {"model": "bert", "inputs": {"input_ids": (8, 4)}}, "t5"], "input_ids=1,4")
    assert [model.name for model in models] == ["bert input_ids=1,4", "bert input_ids=8,4", "t5"]
    assert models[2].inputs == ("input_ids=1,4",)


def test_all_is_every_architecture_once():
    assert len(models_of("all")) == len(models_of(["bert", "all"])) == 69


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([], "no models"),
        ("missing.csv", "Cannot read missing.csv"),
        ([object()], "cannot take a live object"),
        ("module {\n}", "MLIR text must be in a file"),
        ({"model": "bert", "input": "x=1"}, "Unknown field"),
    ],
)
def test_what_is_not_a_model_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        models_of(models)


@pytest.mark.parametrize("separator", [",", ";"])
def test_excels_plain_csv_with_numbered_rows_reads_as_a_clean_list(tmp_path, separator):
    rows = [
        "#|Model|Input shapes|Équipe",
        f'1|bert|"{INPUTS}"|Zoé',
        "2|||",
        "#3|google-t5/t5-small||",
        "4|||later",
    ]
    (tmp_path / "a.csv").write_bytes("\r\n".join(rows).replace("|", separator).encode("cp1252"))
    with pytest.warns(UserWarning, match="not used: '#', 'Équipe'.*'Input shapes' is read as `inputs`"):
        models, [note] = read_models(tmp_path / "a.csv")
    assert summary(models) == LISTED and note.startswith("a.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "t5\nbert input_ids=two", "line 2: Cannot read the shape"),
        ("a.csv", "model,inputs\nt5\nbert,input_ids=2,32", "line 3: there are more cells than headings"),
        ("a.csv", "model,inputs\nt5,\nbert,1x32", "line 3: The shape '1x32' has no name"),
    ],
)
def test_a_bad_shape_is_the_problem_of_its_own_row(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    fine, bad = models_of(tmp_path / name)
    assert (fine.problem, bad.name) == ("", "bert") and message in bad.problem
