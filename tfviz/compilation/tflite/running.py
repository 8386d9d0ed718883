"""One run of TFLite's converter. This runs in the worker."""

import re
from pathlib import Path
from typing import Any

from tfviz import limits, scratch
from tfviz.compilation.tflite import tidying
from tfviz.compilation.tflite.handover import PASSTHROUGH, handed_over
from tfviz.compilation.tflite.origins import Origins
from tfviz.engine import pass_runner, private
from tfviz.engine.purity import is_wrongly_folded
from tfviz.errors import InputError, PassFailure
from tfviz.ir import Module, parse
from tfviz.ir.constants import blobs
from tfviz.ir.dialects import stablehlo
from tfviz.ir.editing.holding import hold_by_name, release_by_name
from tfviz.sources.tflite.importing import imported
from tfviz.sources.tflite.schema import operators_of, text_of
from tfviz.targets.formats import tflite_files

_LAST_PASS = "ReconcileUnrealizedCasts"
# The converter opens with this advice whichever pass has failed.
_PREFACE = re.compile(r"Variable constant folding is failed\..*?= True")
_ALWAYS_DUMPED = (tidying.UNFOLDING, _LAST_PASS)
# To dump one function the converter walks the whole module. Past this product of functions and ops, that
# would take minutes, so only the main passes are dumped.
_MOST_WORK_DUMPED = 50_000
_MAIN_PASSES = ("LowerStaticTensorListPass", "PrepareTFPass", "LegalizeTFPass", "LegalizeVariablesPass")
_NOISE = ("Ignored output_format", "Ignored drop_control_dependency")


def convert(text: str, folder: Path | None, dumps: Path | None) -> tuple[bool, str]:
    """Converts a `tf` module. Returns True and the `tfl` module with locations, or False and the error.

    With a `folder` of weights, the file is kept there and nothing is dumped, as a dump has every weight.
    Otherwise `dumps` may name a folder for the module before and after every pass.
    """
    text, held_names = hold_by_name(text, is_wrongly_folded)
    module = parse(text)
    try:
        _require_convertible(module, folder)
        result = _with_weights(module, folder) if folder else _with_stand_ins(module, dumps)
    except PassFailure as failure:
        return False, release_by_name(failure.diagnostic, held_names)
    return True, release_by_name(result, held_names)


def _require_convertible(module: Module, folder: Path | None) -> None:
    if module.entry is None or not module.entry.terminator.operands:
        raise PassFailure("error", "TFLite's converter needs a function that returns a value.")
    if stablehlo.is_in(module):
        name = next(op.name for op in module.ops if op.dialect in stablehlo.DIALECTS)
        raise PassFailure("error", f"'{name}' op is left, and TFLite's converter takes only `tf` ops.")
    size = sum(blobs.file_of(blob, folder).stat().st_size for blob in blobs.listed(module.text) if folder)
    if size > limits.TFLITE_WEIGHT_BYTES:
        raise PassFailure(
            "error",
            f"The model has {size / limits.MB:,.0f} MB of weights, and a .tflite file holds "
            f"{limits.TFLITE_WEIGHT_BYTES / limits.MB:,.0f} MB. Lower a part of it by naming outputs.",
        )


def _with_weights(module: Module, folder: Path) -> str:
    origins = Origins(module)
    model = _converted(origins, folder)
    origins.name_tensors(model)
    file = tflite_files.stored(pass_runner.write_tflite(model), folder)
    try:
        text, _ = imported(model, file, "the converter's file")
    except InputError as error:
        raise PassFailure("error", str(error)) from None
    return tflite_files.with_file(tidying.with_flex_ops_named(parse(text)), file, is_stateless=True)


def _with_stand_ins(module: Module, dumps: Path | None) -> str:
    origins = Origins(module)
    with scratch.folder() as own:
        folder = dumps or Path(own)
        model = _converted(
            origins,
            None,
            ir_dump_dir=str(folder),
            ir_dump_pass_regex=_dumped_passes(module) if dumps else "|".join(_ALWAYS_DUMPED),
            ir_dump_func_regex=".*",
            unfold_large_splat_constant=True,
        )
        before, last = (
            max(folder.rglob(f"*.{name}.mlir")).read_text()
            for name in (f"{tidying.UNFOLDING}_before", f"{_LAST_PASS}_after")
        )
    return tidying.unwrapped(
        tidying.refolded(origins.located(parse(last), model), tidying.fill_types(before))
    )


def _dumped_passes(module: Module) -> str:
    if len(module.functions) * len(module.ops) <= _MOST_WORK_DUMPED or len(module.functions) == 1:
        return ".*"
    return f"(.*::)?({'|'.join((*_MAIN_PASSES, *_ALWAYS_DUMPED))})"


def _converted(origins: Origins, folder: Path | None, **flags: Any) -> Any:
    graph = handed_over(origins.with_tokens(), folder)
    with pass_runner.standard_error() as logged:
        # By default the converter turns each infinity into the largest float.
        content = private.convert_to_tflite(
            graph.graph_def, graph.inputs, graph.outputs, canonicalizing_inf_as_min_max_float=False, **flags
        )
        log = "\n".join(line for line in logged().splitlines() if not any(map(line.__contains__, _NOISE)))
    if isinstance(content, str):
        raise PassFailure("error", origins.in_message(_PREFACE.sub("", content)).strip())
    model = pass_runner.tflite_schema().ModelT.InitFromPackedBuf(content, 0)
    codes = (text_of(model.operatorCodes[op.opcodeIndex].customCode) for op in operators_of(model))
    # The converter goes on where it cannot parse the text of a function.
    if any(name.endswith(PASSTHROUGH) for name in codes):
        raise PassFailure("error", f"TFLite's converter cannot read the module. {origins.in_message(log)}")
    return model
