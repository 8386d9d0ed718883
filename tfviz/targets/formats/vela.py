"""Asks Vela, the compiler of Arm's Ethos-U NPUs, which ops it puts on the NPU and what the model needs."""

from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

from packaging.version import Version

from tfviz import engine, limits, scratch
from tfviz.engine import Libraries, selection
from tfviz.errors import InputError, TfvizError, WorkerError
from tfviz.ir import Op, parse
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.constants import blobs
from tfviz.ir.constants.elision import with_stand_ins
from tfviz.ir.dialects import variables
from tfviz.ir.editing.isolation import isolate
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.targets.formats import tosa_files
from tfviz.targets.formats.model import Estimate
from tfviz.targets.formats.tosa_spelling import respell

PACKAGE = "ethos-u-vela"
ACCELERATORS = (
    *(f"ethos-u55-{macs}" for macs in (32, 64, 128, 256)),
    *(f"ethos-u65-{macs}" for macs in (256, 512)),
    *(f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)),
)
_OLDEST = "5.2"


def version() -> str:
    return selection.host_of(PACKAGE).version(PACKAGE)


def require(accelerator: str) -> None:
    found = version()
    if not found or Version(found) < Version(_OLDEST):
        state = f"{found} is installed" if found else "it is not installed"
        raise InputError(
            f"The target {accelerator} needs Arm's Vela {_OLDEST} or later, but {state}. "
            f"Install tfviz's extra `vela`, or run: pip install --upgrade {PACKAGE}"
        )


def judge(
    text: str, accelerator: str, faulty: Collection[int], folder: Path | None
) -> tuple[dict[int, str], Estimate | None]:
    """Returns Vela's reason against each op that it refuses, by index, or else its estimate.

    Args:
        text: A lowered module.
        accelerator: One of `ACCELERATORS`.
        faulty: The indices of the ops that are not valid TOSA. Vela sees only the others, layer by layer.
        folder: The module's weights, if it has them.
    """
    entry = parse(text).entry
    if entry is None:
        return {}, None
    [whole] = [""] if faulty else _compile([text], accelerator, folder)
    if isinstance(whole, Estimate):
        return {}, None if blobs.has_elided(text) else whole
    # Vela stops at its first refusal, and does not say where that is.
    ops = [
        op
        for op in entry.terminator.block.ops[:-1]
        if op.results and not _is_fixed(op) and not variables.variable_of(op)
        if not any(inner.index in faulty for inner in op.walk())
    ]
    layers: dict[Hashable, list[Op]] = {}
    for op in ops:
        layers.setdefault(op.origins or op, []).append(op)
    refused = _refusals(list(layers.values()), accelerator)
    singly = _refusals([[op] for layer in refused for op in layer], accelerator)
    reasons = {op.index: reason for (op,), reason in singly.items()}
    for layer, reason in refused.items():
        if not any(op.index in reasons for op in layer):
            reasons[layer[-1].index] = reason
    return reasons or ({entry.index: whole} if whole else {}), None


def _is_fixed(op: Op) -> bool:
    """Whether `op` gives a constant, or a weight in another shape, which Vela folds."""
    return op.is_constant or (op.name in ("tosa.reshape", "tosa.transpose") and op.operands[0].is_constant)


def _refusals(groups: list[list[Op]], accelerator: str) -> dict[tuple[Op, ...], str]:
    """Compiles each form among the `groups` of ops alone, and returns the reasons for those refused."""

    def form(ops: list[Op]) -> Hashable:
        # No size makes a difference to an op on floats.
        return tuple(form_key(op, with_sizes=not any(x.is_float for x in op.results)) for op in ops)

    alike = {form(ops): ops for ops in groups}
    texts = [blobs.as_zeros(isolate(_with_weights(ops))) for ops in alike.values()]
    outcomes = dict(zip(alike, _compile(texts, accelerator, None), strict=True))
    return {tuple(ops): reason for ops in groups if isinstance(reason := outcomes[form(ops)], str)}


def _with_weights(ops: list[Op]) -> list[Op]:
    makers = (x.producer for op in ops for x in op.operands if x.producer and not x.is_constant)
    return [*dict.fromkeys(filter(_is_fixed, makers)), *ops]


def _compile(texts: Sequence[str], accelerator: str, folder: Path | None) -> list[Estimate | str]:
    """Returns Vela's estimate for each module, or its reason against it."""
    outcomes: dict[int, Estimate | str] = {}
    with scratch.folder() as name:
        files = {at: Path(name, f"model{at}.tosa") for at in range(len(texts))}
        for at, text in enumerate(texts):
            try:
                with files[at].open("wb") as stream:
                    handed_over = for_other_tools(respell(blobs.elided_as_zeros(with_stand_ins(text))))
                    stream.writelines(tosa_files.write_flatbuffer(handed_over, folder))
            except TfvizError as error:
                outcomes[at] = f"no TOSA file can hold it ({str(error).splitlines()[0][:200].rstrip('.')})"
                del files[at]
        if not files:
            return list(outcomes.values())
        try:
            compiled = engine.call(
                "tfviz.targets.formats.vela_runtime:compile_each",
                *(list(files.values()), accelerator),
                returns=list[Estimate | str],
                timeout=limits.RUN_SECONDS,
                needs=Libraries.NONE,
                interpreter=selection.host_of(PACKAGE),
            )
        except WorkerError as error:
            raise TfvizError(f"Vela did not finish: {error}") from error
    outcomes.update(zip(files, compiled, strict=True))
    return [outcomes[at] for at in range(len(texts))]
