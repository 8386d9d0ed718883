"""What docs/development.md says of the package's shape."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest
from support import ROOT

from tfviz.targets import TARGETS

# A part imports only from the floors below its own.
FLOORS = [
    {"cache", "errors", "limits", "files", "progress", "scratch", "version", "wording"},
    {"ir", "pipelines"},
    {"engine"},
    {"targets", "startup"},
    {"record"},
    {"sources", "probing"},
    {"repairs"},
    {"compilation"},
    {"diagnosis", "checks"},
    {"bisection", "quantization"},
    {"runner"},
    {"survey"},
    {"views"},
    {"api"},
    {"cli"},
    {"__init__", "__main__"},
]
FLOOR_OF = {part: floor for floor, parts in enumerate(FLOORS) for part in parts}
PACKAGE = ROOT / "tfviz"
TREES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def strings(tree):
    """Without docstrings."""
    prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in prose)
    return [node.value for node in constants if isinstance(node.value, str)]


def outside(*places):
    return [(file, tree) for file, tree in TREES.items() if not file.startswith(places)]


def test_imports_point_down():
    pairs = {
        (file, re.split(r"[/.]", file)[0], name.split(".")[1])
        for file, tree in TREES.items()
        for name in imports(tree)
        if name.startswith("tfviz.")
    }
    upward = [
        (file, used)
        for file, part, used in pairs
        if part != used and FLOOR_OF[used] >= max(FLOOR_OF[part], 1)
    ]
    assert upward == []


@pytest.mark.parametrize("part", ["repairs/", "api/"])
def test_there_is_no_import_circle(part):
    modules = {f"tfviz.{file[:-3].replace('/', '.')}": tree for file, tree in TREES.items() if part in file}
    needs = {name: {used.rpartition(".")[0] for used in imports(tree)} for name, tree in modules.items()}
    assert len(list(TopologicalSorter(needs).static_order())) >= len(modules)


def test_only_ir_spells_or_cuts_mlir_text():
    syntax = re.compile(
        r'dense<|tensor<|array<|loc\(|func\.func @|module \{|(^|[\s(])%\w+$|[\s(]%$|"tf\.\w+"\(| : i\d+$'
    )
    tools = {"spliced", "VALUE_USE", "SYMBOL_USE", "blank_nested"}
    # These read it: to show it, to find it in a log, and in the compiler's diagnostics.
    for file, tree in outside("ir/", "views/", "sources/logs/", "probing/faults.py"):
        assert [text for text in strings(tree) if syntax.search(text) and not text.endswith(" %s")] == [], (
            file
        )
        assert not {name.rpartition(".")[2] for name in imports(tree)} & tools, file
        attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        assert "name_start" not in attributes, file


def test_nothing_tests_the_name_of_a_target():
    for file, tree in outside("targets/", "repairs/rules/lowered/", "record/saved.py"):
        tests = [node for node in ast.walk(tree) if isinstance(node, ast.Compare | ast.Subscript | ast.Dict)]
        # A dialect may share its name with a target, as it does throughout the repairs of lowered ops.
        tests = [node for node in tests if "dialect" not in ast.unparse(node)]
        # So may a format of a source, and its stage of repairs.
        tests = [
            node for node in tests if not re.search(r"^Literal\[|\.stage |\bformat\b", ast.unparse(node))
        ]
        assert not {text for node in tests for text in strings(node)} & TARGETS.keys(), file


def test_two_modules_have_tensorflows_private_names():
    for file, tree in outside("engine/private.py", "engine/pass_runner.py"):
        assert [name for name in imports(tree) if name.startswith("tensorflow.")] == [], file


def test_one_word_names_one_class():
    classes = (node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [
        name for name, count in Counter(node.name.strip("_") for node in classes).items() if count > 1
    ] == []
