"""`tfviz lower`, `show` and `survey`. Results go to standard output, and progress to standard error."""

import re
import runpy
import sys
from argparse import Namespace
from pathlib import Path

from tfviz import files, runner
from tfviz.api import functions
from tfviz.api.lowering import Lowering
from tfviz.api.survey import Survey
from tfviz.errors import InputError
from tfviz.repairs import Repair
from tfviz.runner.job import RepairChoice
from tfviz.runner.writing import writer_for
from tfviz.sources.inputs import as_names, parse_input, parse_translate_flags
from tfviz.survey import comparison, saved
from tfviz.targets import DEFAULT, target_named
from tfviz.views.progress import progress_bar
from tfviz.views.survey import text


def lower(arguments: Namespace) -> int:
    translated = parse_translate_flags(
        arguments.tf_input_arrays, arguments.tf_input_shapes, arguments.tf_input_data_types
    )
    inputs = [*map(parse_input, arguments.input), *translated]
    outputs = [name for names in (*arguments.output, arguments.tf_output_arrays) for name in as_names(names)]
    _require_destinations(arguments.source, arguments.module, arguments.html, arguments.save)
    target = target_named(arguments.to)
    _require_destinations(arguments.to, arguments.module, arguments.html, arguments.save)
    job = runner.Job(
        arguments.source,
        target,
        arguments.passes,
        inputs or None,
        outputs or None,
        arguments.signature,
        _repair_choice(arguments),
        arguments.tool,
        arguments.tags,
    )
    if arguments.module:
        writer_for(arguments.module, target)
    if arguments.on:
        target.runner_named(arguments.on).identify()
    wants_check = arguments.check or bool(arguments.on) or arguments.tolerance is not None
    with progress_bar() as progress:
        run = runner.run(job, progress)
        if wants_check and not run.was_interrupted:
            run = run.checked(
                seed=arguments.seed, on=arguments.on, progress=progress, tolerance=arguments.tolerance
            )
        if arguments.module and not run.was_interrupted:
            run = run.realized(progress)
    lowering = Lowering(run)
    _deliver(lowering, arguments)
    if arguments.module and not run.was_interrupted:
        with progress_bar() as progress:
            progress("writing", 2, 3)
            notice = run.write(arguments.module)
        print(f"Wrote {arguments.module}. {notice}".strip(), file=sys.stderr)
    return 0 if lowering.status == "complete" and (lowering.last_check or not wants_check) else 1


def show(arguments: Namespace) -> int:
    _require_destinations(arguments.file, arguments.html, arguments.save)
    result = functions.load(arguments.file, arguments.to)
    if isinstance(result, Survey):
        return _deliver_survey(result, _earlier(arguments), arguments)
    if arguments.fail_on:
        raise InputError("--fail-on compares two surveys, and this is a lowering. Leave it out.")
    if arguments.compare is None:
        _deliver(result, arguments)
        return 0
    if arguments.save or arguments.reproducers:
        raise InputError(
            "A comparison has no --save and no --reproducers. Show each lowering alone for those."
        )
    _require_destinations(arguments.compare, arguments.html)
    both = functions.compare(result, functions.load(arguments.compare, arguments.to))
    if arguments.html:
        both.to_html(arguments.html)
    print(both.to_json() if arguments.json else both, flush=True)
    return 0


def survey(arguments: Namespace) -> int:
    if arguments.all == bool(arguments.models):
        raise InputError("Name the models to survey, or give --all, but not both.")
    destinations = arguments.html, arguments.csv, arguments.save, arguments.json_file
    for source in (*arguments.models, *(arguments.to or [""]), *arguments.repair_with):
        _require_destinations(source, *destinations)
    earlier = _earlier(arguments)
    result = functions.survey(
        "all" if arguments.all else arguments.models,
        arguments.to or DEFAULT,
        inputs=arguments.input or None,
        passes=arguments.passes,
        repair=_repair_choice(arguments),
        check=arguments.check,
        workers=arguments.workers,
        cache=arguments.cache,
        timeout=arguments.timeout,
        memory=arguments.memory,
    )
    if arguments.csv:
        result.to_csv(arguments.csv)
    if arguments.json_file:
        result.to_json(arguments.json_file)
    return _deliver_survey(result, earlier, arguments)


def _earlier(arguments: Namespace) -> Survey | None:
    if arguments.fail_on and not arguments.compare:
        raise InputError("--fail-on needs a survey to compare with. Add --compare and a file from --save.")
    # --save may renew the baseline, but a report must not take its place.
    _require_destinations(arguments.compare or "", arguments.html, getattr(arguments, "csv", None))
    return Survey(saved.load(arguments.compare)) if arguments.compare else None


def _deliver_survey(result: Survey, earlier: Survey | None, arguments: Namespace) -> int:
    if arguments.save:
        result.save(arguments.save)
    if arguments.html:
        result.to_html(arguments.html, compare=earlier, by=arguments.rank_by)
    print(result.to_json() if arguments.json else text.as_text(result.record, arguments.rank_by), flush=True)
    if earlier is None:
        return 0
    changes = comparison.compare(earlier.record, result.record)
    print(f"\n{text.comparison_text(changes)}", file=sys.stderr if arguments.json else sys.stdout)
    return int(any(change.direction == arguments.fail_on for change in changes))


def _repair_choice(arguments: Namespace) -> RepairChoice:
    return [one for name in arguments.repair_with for one in _repairs(name)] or bool(arguments.repair)


def _repairs(name: str) -> list[str | Repair]:
    """The built-in repair of that name, or all those that a Python file defines."""
    if not name.lower().endswith(".py"):
        return [name]
    try:
        members = runpy.run_path(str(Path(name).expanduser()))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:
        raise InputError(f"Cannot run {name}: {type(error).__name__}: {error}. Correct it.") from None
    if not (found := [one for one in members.values() if isinstance(one, Repair)]):
        raise InputError(f"{name} defines no repair. Mark its functions with `@tfviz.repair`.")
    return list(found)


def _deliver(result: Lowering, arguments: Namespace) -> None:
    if arguments.save:
        result.save(arguments.save)
    if arguments.html:
        result.to_html(arguments.html)
    if arguments.reproducers:
        _write_reproducers(result, Path(arguments.reproducers).expanduser())
    print(result.to_json() if arguments.json else result, flush=True)


def _write_reproducers(lowering: Lowering, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    for number, finding in enumerate(lowering.findings, 1):
        if finding.reproducer:
            stem = re.sub(r"[^\w.]+", "-", f"{number}-{finding.cause}-{finding.op}")[:100]
            files.write_text(folder / f"{stem}.mlir", finding.reproducer)


def _require_destinations(source: str, *destinations: str | None) -> None:
    taken = (
        {Path(source).expanduser().resolve()} if len(source) < 1000 and files.read_start(source, 1) else set()
    )
    for destination in filter(None, destinations):
        files.require_writable(destination)
        place = Path(destination).expanduser().resolve()
        if place in taken:
            raise InputError(
                f"Writing {destination} would overwrite the source or another result. Rename it."
            )
        taken.add(place)
