"""The commands' flags."""

import argparse
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tfviz.pipelines import registry
from tfviz.pipelines.flags import is_setting
from tfviz.survey.blockers import RANKINGS
from tfviz.targets import DEFAULT, TARGETS
from tfviz.version import __version__

_TRANSLATE_FLAGS = {
    "--tf-input-arrays": "input names, with commas",
    "--tf-input-shapes": "their shapes, with colons: 1,224,224,3:1,10",
    "--tf-input-data-types": "their types, with commas: DT_FLOAT,DT_INT32",
    "--tf-output-arrays": "output names, with commas",
}
# Their values may start with a dash: `--passes --cse`, `--tf-input-shapes -1,4`.
_TAKE_ANY_VALUE = ("--passes", "--then", "--tf-input-shapes")
_TARGETS = (
    f"{', '.join(TARGETS)}, an Ethos-U NPU such as ethos-u55-128, "
    f"or a backend's .toml file (default: {DEFAULT})"
)
_EXAMPLES = """examples:
  tfviz lower google-bert/bert-base-cased --to tosa --input input_ids=3,5
  tfviz lower model.pb --repair --check -o model.tosa
  tfviz lower model.keras --to tflite --quantize int8 --calibration samples.npz -o model.tflite
  tfviz show dump.log --html dump.html
  tfviz survey bert t5 resnet --to tosa --to stablehlo --html coverage.html"""


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tfviz",
        description="Explore how TensorFlow models lower through MLIR to TOSA, StableHLO, TFLite and LLVM.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tfviz {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags, purpose in (
        ("lab", _lab, "copy the example notebooks to a folder, and open JupyterLab"),
        ("lower", _lower, "take a model through the passes, and say what is left and why"),
        ("show", _show, "open a saved lowering or survey, or an IR dump log"),
        ("survey", _survey, "tabulate the coverage of many models"),
        ("engine", _engine, "show the environment that has TensorFlow 2.18, or install or remove it"),
    ):
        add_flags(commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False))
    words = list(_joined(words))
    arguments, others = parser.parse_known_args(_with_json_file(words) if words[:1] == ["survey"] else words)
    if arguments.command == "survey":
        # Names may stand on both sides of a flag.
        arguments.models += [word for word in others if not word.startswith("-")]
        others = [word for word in others if word.startswith("-")]
    if arguments.command == "lower":
        # A recipe's flags, pasted as they are.
        known = {*registry.anchors(), *registry.NAMED_PIPELINES, *registry.REMOVED}
        passes = [word for word in others if word[:1] == "-" and word.lstrip("-").partition("=")[0] in known]
        arguments.passes = [*(arguments.passes or ()), *map(shlex.quote, passes)] or None
        others = [
            word for word in others if word not in passes and not (word[:1] == "-" and is_setting(word))
        ]
    if others and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(others)}. Give tf-opt flags as --passes='...'.")
    arguments.for_jupyter = others
    return arguments


def _joined(words: Sequence[str]) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        # tf-mlir-translate takes its flags with one dash too.
        word = f"-{word}" if f"-{word}".partition("=")[0] in _TRANSLATE_FLAGS else word
        value = next(remaining, None) if word in _TAKE_ANY_VALUE else None
        yield word if value is None else f"{word}={value}"


def _with_json_file(words: list[str]) -> list[str]:
    """Marks the word after `--json` as the file to write, unless it is a model's config."""
    return [
        "--json-file"
        if word == "--json" and re.search(r"(?<!config)\.json$", following, re.IGNORECASE)
        else word
        for word, following in pairwise([*words, ""])
    ]


def _engine(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 1 if there is no engine to show. TFVIZ_ENGINE names an engine of your own."
    parser.add_argument(
        "action",
        nargs="?",
        choices=["install", "remove"],
        help="install the engine in your data folder, or remove it",
    )


def _lab(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Other flags go to JupyterLab, such as --no-browser or --port=8899."
    parser.add_argument(
        "--folder", default="tfviz-notebooks", help="where to copy the notebooks (default: %(default)s)"
    )


def _lower(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 if the lowering is complete and any --check matches, 2 for bad input, else 1."
    )
    parser.add_argument("source", metavar="SOURCE", help="a Hub id, an architecture name, or a model's path")
    parser.add_argument("--to", default=DEFAULT, metavar="TARGET", help=_TARGETS)
    _lowering_flags(parser)
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="NAME",
        help="keep this output, or end the model at this node",
    )
    parser.add_argument(
        "--signature",
        metavar="NAME",
        help="the signature of a SavedModel or .tflite file, or the function of an MLIR module",
    )
    parser.add_argument(
        "--tags", metavar="TAG,...", help="the tags of the SavedModel's graph (default: serve)"
    )
    parser.add_argument(
        "--tool", metavar="PATH", help="run the passes with this tf-opt, in place of TensorFlow 2.18"
    )
    parser.add_argument(
        "--then",
        action="append",
        metavar="'PROGRAM FLAGS'",
        help="run the passes of your own opt program after the target's",
    )
    parser.add_argument("--quantize", metavar="int8|int16", help="have TFLite's converter quantize the model")
    parser.add_argument(
        "--calibration", metavar="FILE.npz", help="typical inputs for --quantize, as arrays by input name"
    )
    parser.add_argument(
        "--keep-float", action="append", metavar="NAME", help="a layer that --quantize leaves in float"
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="the relative error that --check allows, such as 0.01",
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the seed of the inputs that --check draws"
    )
    parser.add_argument(
        "--on", metavar="RUNNER", help="run the check on iree, or for tflite on reference-kernels"
    )
    parser.add_argument(
        "-o",
        dest="module",
        metavar="FILE",
        help="write the result with real weights: .mlir, .mlirbc, .tosa or .tflite",
    )
    _result_flags(parser)
    parser.add_argument("--reproducers", metavar="FOLDER", help="write each finding's .mlir reproducer")
    translate = parser.add_argument_group("inputs and outputs, as tf-mlir-translate takes them")
    for flag, meaning in _TRANSLATE_FLAGS.items():
        translate.add_argument(flag, metavar="LIST", help=meaning)


def _show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a saved file, a log, a folder of dumps, a module, or -")
    parser.add_argument(
        "--to", metavar="TARGET", help="the target whose ops are legal in a log (default: inferred)"
    )
    parser.add_argument(
        "--compare", metavar="OTHER", help="compare with this saved lowering or earlier survey"
    )
    _survey_flags(parser)
    _result_flags(parser)
    parser.add_argument("--reproducers", metavar="FOLDER", help="write each finding's .mlir reproducer")


def _survey(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "--input is for each model that lists none. --json may be followed by a .json file to write. "
        "Exit status: 1 if --fail-on fails, 2 for bad input, else 0."
    )
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help="names, Hub ids, paths, .txt or .csv lists"
    )
    parser.add_argument("--all", action="store_true", help="every TensorFlow architecture of transformers")
    parser.add_argument("--to", action="append", metavar="TARGET", help=f"{_TARGETS}; may be repeated")
    _lowering_flags(parser)
    _result_flags(parser)
    parser.add_argument("--csv", metavar="FILE", help="write a row for each model and target")
    parser.add_argument("--compare", metavar="FILE", help="say what changed since this saved survey")
    parser.add_argument("--json-file", help=argparse.SUPPRESS)
    _survey_flags(parser)
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="how many models to lower at once (default: what cores and memory allow)",
    )
    parser.add_argument(
        "--cache", metavar="FOLDER", default=True, help="the folder that caches each model's results"
    )
    parser.add_argument(
        "--no-cache", dest="cache", action="store_false", help="neither read nor write cached results"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=600.0,
        metavar="SECONDS",
        help="the time limit for each import, lowering and check (default: 600)",
    )
    parser.add_argument(
        "--memory", type=float, metavar="GB", help="the memory limit for one model (default: what is free)"
    )


def _survey_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on", choices=["worse"], help="exit with 1 where --compare finds a worse or a removed row"
    )
    parser.add_argument(
        "--rank-by",
        choices=RANKINGS,
        default="models",
        help="what ranks the ops that block a survey's models (default: models)",
    )


def _lowering_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--passes",
        action="append",
        metavar="TEXT",
        help="tf-opt flags or a pipeline, to run in place of the target's passes",
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=SHAPE[:DTYPE]",
        help="an input's shape, such as x=1,32:int32, or x=?,32 for an open size; may be repeated",
    )
    parser.add_argument(
        "--repair", action="store_true", help="rewrite the ops that the passes leave or miscompile"
    )
    parser.add_argument(
        "--repair-with",
        action="append",
        default=[],
        metavar="NAME|FILE.py",
        help="repair, with those in your file too, or with the lossy narrow-integers or narrow-floats",
    )
    parser.add_argument(
        "--check", action="store_true", help="run the result, and compare its values with the source's"
    )


def _result_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="write an offline report")
    parser.add_argument("--save", metavar="FILE", help="save the result for tfviz show and tfviz.load")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")
