"""Running one task, in stages, so that what is known survives a later stage's crash."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tfviz import limits
from tfviz.errors import Failure, InputError, TfvizError, report_internal
from tfviz.ir import Op, parse
from tfviz.record import saved
from tfviz.record.check import Check
from tfviz.record.model import Cause, Record, StepSummary
from tfviz.record.sharing import shareable
from tfviz.record.verdict import assess, counted_ops, is_valid, repair_counts
from tfviz.runner import Job, Run, run, run_for_check
from tfviz.runner.job import source_of
from tfviz.sources.huggingface import ModelRef
from tfviz.survey import own_code
from tfviz.survey.measures import blocker_costs, lacking, uses
from tfviz.survey.model import Result, Task
from tfviz.targets.backends import target_of

# A lowering with more text than this is not kept: it would take too much space and time.
_LONGEST_KEPT_TEXT = 60 * limits.MB


def job_of(task: Task) -> Job:
    model, (repairs, rule) = task.model, own_code.unpack(task.own_code)
    if model.problem:
        raise InputError(model.problem)
    return Job(
        model.source,
        target_of(task.backend, rule) if task.backend else task.target,
        passes=task.passes,
        inputs=model.inputs or None,
        outputs=model.outputs or None,
        signature=model.signature,
        repair=task.repair and ([*task.repair_with, *repairs] or True),
    )


def stages(task: Task) -> Iterator[Result]:
    """Yields the result so far after the import, after the lowering, and after the check."""
    result = Result()
    try:
        job = job_of(task)
        program = source_of(job).program
        ops = sum(_computes(op) and op.dialect != "tf_executor" for op in parse(program.ir).ops)
        yield (
            result := Result(imported=True, inputs=program.inputs, weight_bytes=program.weight_bytes, ops=ops)
        )
        lowered = run(job)
        yield (result := _with_lowering(result, lowered.record))
        if task.check:
            yield _checked(result, job, lowered)
    except TfvizError as error:
        yield result.stopped(_cause(error, result), str(error))
    except Exception as error:
        report_internal(error)
        yield result.stopped(Cause.CRASH, f"tfviz itself failed with {type(error).__name__}: {error}")


def _cause(error: TfvizError, result: Result) -> Cause:
    # A source reports the loss of its worker as bad input.
    origin = (
        error.__cause__ if isinstance(error.__cause__, Failure) and error.__cause__.kind != "error" else error
    )
    if isinstance(origin, InputError):
        return Cause.BAD_INPUT if result.imported else Cause.NOT_IMPORTED
    return Cause.TIMEOUT if isinstance(origin, Failure) and origin.kind == "timeout" else Cause.CRASH


def _computes(op: Op) -> bool:
    return not (op.is_constant or op.is_structure)


def _with_lowering(result: Result, record: Record) -> Result:
    verdict, length = assess(record), sum(map(len, {step.ir for step in record.steps}))
    shared = shareable(record)
    return replace(
        _with_record(result, record, shared),
        mac_coverage=verdict.mac_coverage,
        crossings=verdict.crossings,
        held=verdict.held,
        lacking=lacking(record),
        withheld=tuple(declined.repair for declined in record.declined if declined.needs),
        uses=uses(record, verdict),
        stakes=blocker_costs(record, verdict),
        lowering=saved.packed_as_it_is(shared) if length <= _LONGEST_KEPT_TEXT else b"",
    )


def _with_record(result: Result, record: Record, shared: Record) -> Result:
    """Takes the figures from `record`, which is parsed already, and all text from its `shared` form."""
    verdict = assess(record)
    return replace(
        result,
        status=verdict.status,
        coverage=verdict.coverage,
        entered=dict(Counter(op.name for op in counted_ops(parse(record.steps[verdict.entry].ir)))),
        leftover=verdict.leftover,
        outputs=record.outputs,
        validation=record.validation and replace(record.validation, rejections=()),
        steps=tuple(map(StepSummary.of, shared.steps)),
        repairs=repair_counts(record),
        findings=tuple(replace(finding, origins=finding.origins[:1]) for finding in shared.findings),
        check=shared.check,
        notes=tuple(shared.all_notes),
        repeatable=not record.check.is_overrun and not any(step.is_overrun for step in record.steps),
    )


def _checked(result: Result, job: Job, lowered: Run) -> Result:
    # A module that only the backend refuses is valid all the same, and can run.
    if not is_valid(lowered.record):
        return replace(
            result, check=Check(reason="The lowering is not complete, so there is nothing to run.")
        )
    source = job.source
    is_usable = lowered.record.weights == "real" and result.weight_bytes <= limits.SURVEYED_WEIGHT_BYTES
    if isinstance(source, ModelRef) and not is_usable:
        return _checked_shrunken(result, replace(job, source=replace(source, shrunken=True)))
    checked = _with_lowering(result, lowered.checked().record)
    may_be_offline = checked.check.outcome == "not run" and isinstance(source, ModelRef)
    return replace(checked, repeatable=checked.repeatable and not may_be_offline)


def _checked_shrunken(result: Result, job: Job) -> Result:
    record = run_for_check(job).checked().record
    small = _with_record(Result(), record, shareable(record))
    check = small.check
    result = replace(result, repeatable=result.repeatable and small.repeatable)
    if check.outcome == "not run":
        result = replace(result, check=replace(check, reason=f"In its shrunken form: {check.reason}"))
        if refusals := tuple(finding for finding in small.findings if finding.cause == Cause.NOT_RUNNABLE):
            return replace(result, status="partial", findings=result.findings + refusals, lowering=b"")
        return result
    untried = ", ".join(name for name in result.repairs if name not in small.repairs)
    method = f"A shrunken config stood in for the full-size model. {check.method}"
    if untried:
        method += f" These repairs fire only at full size, so they were not checked: {untried}."
    known = {(finding.cause, finding.op) for finding in result.findings}
    found = tuple(f for f in small.findings if check.outcome == "mismatch" and (f.cause, f.op) not in known)
    return replace(
        result,
        status="wrong" if check.outcome == "mismatch" and result.is_legal else result.status,
        findings=result.findings + found,
        # Its explorer would show a lowering that is complete, and nothing of the mismatch.
        lowering=b"" if check.outcome == "mismatch" else result.lowering,
        check=replace(check, method=method),
        shrunken_check=True,
    )
