"""Lists of models, as people write and save them."""

import csv
import io
import random
import warnings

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


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("ids=1,1 length cache=8", "ids=1,1 length cache=8"),
        ("ids=1,1, length, cache=8; mask;x1", "ids=1,1 length cache=8 mask x1"),
        ("ids=(1, 2)  mask types", "ids=1,2 mask types"),
        ("ids=2 x 3 x None: int32 x", "ids=2,3,?:int32 x"),
        ("ids=None, 3 x y=scalar xs", "ids=?,3 x y=scalar xs"),
    ],
)
def test_a_listed_input_needs_no_shape(tmp_path, typed, read):
    (tmp_path / "a.txt").write_text(f"bert {typed}")
    (tmp_path / "a.csv").write_text(f'model,inputs\nbert,"{typed}"')
    assert summary(models_of([tmp_path / "a.txt", tmp_path / "a.csv"])) == [("bert", tuple(read.split()))]


def test_an_input_with_no_shape_is_no_part_of_a_name(tmp_path):
    (tmp_path / "a.csv").write_text(
        "model,inputs,path\n"
        'gpt2 past_length input_ids=1,"input_ids=1:int32 past_length=scalar:int32",\n'
        'my sum.pb,"x=2:float32",'
    )
    assert summary(models_of(tmp_path / "a.csv")) == [
        ("gpt2", ("input_ids=1:int32", "past_length=scalar:int32")),
        ("my sum.pb", ("x=2:float32",)),
    ]


@pytest.mark.parametrize(
    ("named", "stated"),
    [
        ("x y", "x=5:float32 y=5:float32"),
        ("x=2", "x=2:float32 y=5:float32"),
        ("x=2 y=2", "x=2:float32"),
        ("input_ids=1,1", "input_ids=1,4:int32"),
        ("input_ids=1,1", "input_ids=1,1:int64"),
        ("past_length past_key_values=64", "past_length past_key_values.0=2,1,12,32,64"),
        ("past_length past_key_values", "past_length past_key_values.0=2,1,12,48,64"),
    ],
)
@pytest.mark.parametrize(("name", "path"), [("gpt2", ""), ("saved/", "saved")])
def test_the_cell_gives_the_inputs_where_it_differs_from_the_name(tmp_path, name, path, named, stated):
    (tmp_path / "a.csv").write_text(f'model,inputs,path\n"{name} {named}","{stated}",{path}')
    assert summary(models_of(tmp_path / "a.csv")) == [(name, tuple(stated.split()))]


def test_a_name_stays_where_its_cell_says_the_same(tmp_path):
    rows = [f'"bert x={size} y=1","y=1:int32 x={size}:float32",' for size in (2, 3)]
    (tmp_path / "a.csv").write_text("\n".join(["model,inputs,path", *rows]))
    assert [model.name for model in models_of(tmp_path / "a.csv")] == ["bert x=2 y=1", "bert x=3 y=1"]


@pytest.mark.parametrize("content", ["bert\nt5\n", "Model\nbert\nt5", "bert,\nt5,\n", '"bert";\n"t5";\n'])
def test_a_single_column_needs_no_heading(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert summary(models_of([tmp_path / "a.csv"])) == [("bert", ()), ("t5", ())]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "# Nothing yet\n", "lists no models"),
        ("a.csv", 'model,notes\nbert,\nt5,"open\ngpt2,\n', "line 3: the row cannot be read"),
        ("a.csv", 'model,notes\nbert,"open\nt5,\ngpt2,"new"\n', "line 2: the row cannot be read"),
        ("a.csv", "Ours\nName,Architecture\nbert,encoder", r"line 2: `model` may be column 1 \('Name'\) or"),
        ("a.csv", "model,model\nbert,t5", "line 1: `model` may be column 1"),
        ("a.csv", "Model,Owner\nbert,me\n\nOwner,Model\nme,t5", "line 4: .* the headings of a second table"),
        ("a.csv", "bert;ours\nt5;theirs", "none is headed `model`"),
        ("a.csv", "Checkpoint,Type\nbert,encoder\ngpt2,model\nt5,x", "line 1: .* none is headed `model`"),
        ("a.csv", "model,inputs\nbert,\n\nmodel,\nt5,", "line 4: this row may be a model"),
        ("a.csv", "Name,Owner\nSurvey,me\n\nmodel,inputs\nbert,", "line 4: this row may be a model"),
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


THREE = ["bert", "gpt2", "resnet"]


def names_of(path, content):
    """Returns the names of the models that are fit to lower, and the problems of the other rows."""
    path.write_bytes(content.encode())
    with warnings.catch_warnings(action="ignore"):
        models = models_of(path)
    return [one.name for one in models if not one.problem], [one.problem for one in models if one.problem]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Ticket,Model\n#ML-12,bert\n#N/A,gpt2\n#14,resnet\n"),
        ("a.csv", 'Model,Notes\nbert,\ngpt2,"check licence, name, size"\nresnet,\n'),
        ("a.csv", 'Model,Notes\nbert,"two\nlines"\ngpt2,model\nresnet,"a; name; b"\n'),
        ("a.csv", "Model,Owner\nbert,vision\ngpt2,text\n\nModel,Inputs\nresnet,\n"),
        ("a.csv", "Model,Owner\nbert,vision\ngpt2,text\nInputs,Model\n,resnet\n"),
        ("a.csv", "Model name,Architecture\nbert,encoder\ngpt2,decoder\nresnet,convnet\n"),
        ("a.csv", "Name,Kind\nbert,model\ngpt2,model\nresnet,model\n"),
        ("a.txt", 'Owner\tModel\tInputs\r\nme\tbert\t"input_ids=1,8"\r\n\tgpt2\t\r\n#N/A\tresnet\t\r\n'),
        ("a.txt", 'bert\t"input_ids=1,8"\r\ngpt2\t\r\nresnet\t\r\n'),
        ("a.txt", "Model\r\nbert\r\ngpt2\r\nresnet\r\n"),
        ("a.txt", "# name\tmodel\nbert\ngpt2 # model\nresnet"),
        ("a.txt", "bert # name, model\ngpt2\nresnet"),
        ("a.csv", 'Model,Notes\n"bert" , x\ngpt2,"5" screen\nresnet,'),
        ("a.txt", "#;Model\n1;bert\n2;gpt2\n3;resnet"),
    ],
)
def test_no_row_vanishes_or_is_taken_for_a_heading(tmp_path, name, content):
    assert names_of(tmp_path / name, content) == (THREE, [])


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (',"input_ids=2,8"', "the model's cell is empty"),
        ("#N/A,", "'#N/A' is no model"),
        ('"t5\nvit",', "holds a line break"),
    ],
)
def test_a_bad_row_fails_alone_and_names_its_line(tmp_path, row, problem):
    names, [found] = names_of(tmp_path / "a.csv", f"Model,Inputs\nbert,\ngpt2,\n{row}\nresnet,\n")
    assert names == THREE and found.startswith("a.csv, line 4: ") and problem in found


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "model\nbert"), ("a.txt", "model\tx=1,3\nbert"), ("a.csv", "Model,Owner\nmodel,me\nbert,")],
)
def test_a_folder_called_model_is_no_heading(tmp_path, name, content):
    (tmp_path / "model").mkdir()
    assert names_of(tmp_path / name, content) == (["model", "bert"], [])


def test_a_name_amid_others_is_no_heading(tmp_path):
    assert names_of(tmp_path / "a.csv", "bert\nsource\nt5") == (["bert", "source", "t5"], [])


def test_lines_that_are_not_used_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("Our plans\n\nmodel,\nbert,\n,gpt2\n")
    with pytest.warns(UserWarning, match="Lines 1 and 5: not used"):
        assert summary(models_of(tmp_path / "a.csv")) == [("bert", ())]


def test_any_table_that_the_csv_module_writes_gives_each_of_its_models(tmp_path):
    notes = ["", "#N/A", "# later", "a, name, b", "x;id;y", 'a 3" screen', "two\nlines", "a\tmodel", "Zoé|id"]
    for seed in range(200):
        draw = random.Random(seed)
        columns = draw.sample(["Model", "Inputs", "Ticket", "Notes"], 4)
        names = [f"net{number}.pb" for number in range(draw.randint(1, 6))]
        suffix, separator = draw.choice([("csv", ","), ("csv", ";"), ("tsv", "\t"), ("txt", "\t")])
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, delimiter=separator, quoting=draw.choice([0, csv.QUOTE_ALL]))
        writer.writerows([{columns[0]: "Plans for May"}, {}][: draw.randint(0, 2)])
        writer.writeheader()
        for name in names:
            writer.writerows([{}] * draw.randint(0, 1))
            others = {"Ticket": draw.choice(notes), "Notes": draw.choice(notes)}
            writer.writerow({"Model": name, "Inputs": draw.choice(["", "x=1,3"]), **others})
        assert names_of(tmp_path / f"a.{suffix}", text.getvalue()) == (names, []), text.getvalue()
