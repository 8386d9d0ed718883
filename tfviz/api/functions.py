"""Where a user starts."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfviz import files, runner
from tfviz.api.comparison import Comparison
from tfviz.api.lowering import Lowering
from tfviz.api.survey import Survey, opened_survey
from tfviz.errors import InputError
from tfviz.files import PathLike
from tfviz.record import saved as saved_lowerings
from tfviz.runner.job import RepairChoice
from tfviz.runner.source_files import files_of_opened
from tfviz.survey import saved
from tfviz.survey.running import run_survey
from tfviz.targets import DEFAULT, TargetChoice

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfviz.api.explorer import Explorer


def lower(
    source: Any,
    target: TargetChoice = DEFAULT,
    *,
    passes: str | Iterable[str] | None = None,
    inputs: Any = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    repair: RepairChoice = False,
    tool: PathLike | None = None,
    then: str | Iterable[str] | None = None,
    quantize: str | None = None,
    calibration: Any = None,
    keep_float: str | Iterable[str] | None = None,
) -> Lowering:
    """Takes a model through TensorFlow's passes, and keeps a snapshot after each.

    Args:
        source: A Hub id, an architecture name, a path, MLIR text, a live model, function or graph,
            or what JAX has jitted or exported.
        target: "tosa", the default; "stablehlo", "tflite", "llvm" or "tosa-0.80"; an Ethos-U NPU, such as
            "ethos-u55-128"; or a `Backend`, or the path of its .toml file.
            It says which ops are legal, and gives the default passes.
        passes: Passes to run in place of those: a list, MLIR's pipeline syntax, or `tf-opt` flags.
        inputs: Shapes or `TensorSpec`s by input name, or a list of strings such as "ids=1,8:int32".
        outputs: The names of the results to keep, or of the nodes to end at.
        signature: The signature of a SavedModel, or the function of an MLIR module, to take.
        tags: The graph of a SavedModel to take. The default is the one for inference.
        repair: True rewrites the ops that the passes leave or miscompile. A list adds your own repairs,
            and those that change values: "narrow-integers" and "narrow-floats".
        tool: The path of your own `tf-opt`, which then runs the passes in place of the wheel.
        then: A command line of your own `opt` program, or a list of them. Its passes run after the
            target's last step.
        quantize: "int8" or "int16" has TFLite's converter quantize the model on the way to "tflite",
            "tosa" or a backend based on TOSA.
        calibration: Typical inputs for `quantize`: an array whose first axis counts samples, a dict of those
            by input name, an iterable of single inputs, or the path of a .npz file.
        keep_float: The nodes or scopes, such as "layer3", whose ops `quantize` leaves in float.

    Example:
        run = tfviz.lower("bert", "tosa", repair=True, then="./my-opt --cse --my-fuse")
        print(run.status, run.check())
    """
    job = runner.Job(
        source,
        target,
        passes,
        inputs,
        outputs,
        signature,
        repair,
        tool,
        tags,
        then,
        quantize,
        calibration,
        keep_float,
    )
    _refuse_blanks(**{name: value for name, value in vars(job).items() if name != "target"})
    run = runner.run(job)
    if run.was_interrupted:
        raise KeyboardInterrupt
    return Lowering(run)


def _refuse_blanks(**arguments: object) -> None:
    """Refuses the `...` that "Copy as" puts where it cannot spell a value."""
    for name, value in arguments.items():
        if value is ... or (isinstance(value, list) and any(item is ... for item in value)):
            raise InputError(f"`{name}` still has `...` in it. Put in what the comment beside it names.")


def compare(first: Lowering, second: Lowering) -> Comparison:
    """Puts two lowerings side by side: of two pipelines, two targets or two models.

    Args:
        first: The lowering on the left.
        second: The lowering on the right.

    Example:
        tfviz.compare(tfviz.lower("bert"), tfviz.lower("bert", repair=True)).explore()
    """
    return Comparison(first, second)


def load(path: PathLike, target: TargetChoice | None = None) -> Any:
    """Opens a saved lowering or survey, a log of IR dumps, a folder of dumps, or a module to view.

    Args:
        path: The file or folder. "-" is standard input.
        target: The target that says which ops of a log are legal. The default follows from its last dump.

    Example:
        tfviz.load("passes.log").explore()
    """
    _refuse_blanks(path=path)
    with files.as_plain_file(path, keeps_packed=True) as file:
        if saved.FORMAT.starts(file):
            return opened_survey(file)
        run = runner.opened(file, target)
        is_saved = saved_lowerings.is_saved(file)
    if not is_saved:
        given = {"file": os.fspath(path) if file is path else "", "to": run.record.target if target else ""}
        arguments = run.record.arguments | {name: value for name, value in given.items() if value}
        run = replace(run, record=replace(run.record, arguments=arguments))
    # Standard input may be a file too, and `file` is then only its copy.
    return Lowering(run if file is path else replace(run, sources=(*run.sources, *files_of_opened(path))))


def explore(source: Any = None, target: TargetChoice = DEFAULT, **options: Any) -> Explorer:
    """Lowers a model, and returns the explorer as a notebook widget.

    Args:
        source: What `lower` takes, or a `Lowering`. Without it, the widget starts with its controls.
        target: As for `lower`.
        **options: The other arguments of `lower`.

    Example:
        tfviz.explore("bert", "stablehlo", repair=True)
    """
    from tfviz.api.explorer import Explorer

    if source is not None:
        return (source if isinstance(source, Lowering) else lower(source, target, **options)).explore()
    if options or target != DEFAULT:
        raise InputError("A target and options need a source. Give one, or choose them in the controls.")
    return Explorer(Lowering, None)


def survey(
    models: Any = "all",
    targets: TargetChoice | Iterable[TargetChoice] = (DEFAULT,),
    *,
    inputs: Any = None,
    passes: str | Iterable[str] | None = None,
    repair: RepairChoice = False,
    check: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    cache: bool | PathLike = True,
    timeout: float = 600.0,
    memory: float | None = None,
    progress: bool = True,
) -> Survey:
    """Lowers many models, and tabulates their coverage and the ops that block them.

    Args:
        models: "all" for every transformers architecture; or names, Hub ids, paths, and text or CSV lists.
        targets: One or more of the targets and backends that `lower` takes.
        inputs: Shapes by input name, for each model that brings none.
        passes: As for `lower`. It needs a single target.
        repair: As for `lower`. Each model is then lowered twice, without repairs and with.
        check: Whether to compare the values of each model's last lowering with its source's.
        workers: How many models to lower at once. The default is as many as cores and memory allow.
        executor: Any `concurrent.futures.Executor`, to spread the work over machines.
        cache: Where results are kept as they come: True for the user's cache folder, a folder, or False.
        timeout: The seconds that one import, lowering or check may take.
        memory: The gigabytes that one model may take.
        progress: Whether to show a progress bar.

    Example:
        tfviz.survey(["bert", "resnet"], "npu.toml", repair=True).blockers()
    """
    options = (inputs, passes, repair, check, workers, executor, cache, timeout, memory, progress)
    return Survey(run_survey(models, targets, *options))
