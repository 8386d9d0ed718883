"""A `tfl` module with `tf` ops wherever those are the same, for the analyses that know only these."""

from contextlib import suppress
from functools import cached_property, lru_cache

from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import with_storage_types
from tfviz.record.quantized import calibrated_range
from tfviz.repairs.analysis.bounds import Bounds
from tfviz.repairs.analysis.digits import last_digit_matters
from tfviz.repairs.analysis.ranges import Ranges
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.counterparts import KEEPING_LEVELS, counterpart, has_counterpart
from tfviz.targets.tosa import TARGET

_OPAQUE = "tfviz.opaque"
# TFLite computes floats in 32 bits.
_ROUNDING = 1e-6


class TensorFlowView:
    """The view of one module. It is only for reading: no pass could take it."""

    def __init__(self, source: Module) -> None:
        self._source = source
        stored = parse(with_storage_types(source.text))
        rewriter = Rewriter(stored)
        for op, plain in zip(source.ops, stored.ops, strict=True):
            if op.dialect == "tfl" and op.origin and not op.regions and not _translated(op, plain, rewriter):
                # The analyses also go by the last word of a name, which says nothing of quantized levels.
                rewriter.modify(plain, _OPAQUE)
        self.module = parse(rewriter.text())

    @cached_property
    def _last_ops(self) -> dict[str, Op]:
        return {op.origin: op for op in self.module.ops if op.origin and op.results}

    def of(self, value: Value) -> Value:
        """Returns the value that stands for `value`, a result of one of the file's ops or an argument."""
        if value.producer is None and value.block.owner and value.block.owner.is_function:
            return self.module.functions[value.block.owner.symbol].arguments[value.position]
        made = self._last_ops.get(value.producer.origin) if value.producer else None
        return made.results[value.position] if made else value

    @cached_property
    def _ranges(self) -> Ranges:
        dequantized = (op for op in self._source.ops if op.name == "tfl.dequantize" and op.origin)
        given = {
            self.of(op.results[0]): Bounds(*calibrated_range(op.operands[0]))
            for op in dequantized
            if op.operands[0].quantization and not op.operands[0].is_constant
        }
        return Ranges(self.module, given=given, rounding=_ROUNDING)

    def bounds(self, value: Value) -> Bounds:
        return self._ranges.of(self.of(value))

    def may_overflow(self, value: Value) -> bool:
        return self._ranges.may_overflow(self.of(value))

    def is_decisive(self, value: Value) -> bool:
        """Returns whether the last digit of a float reaches a floor, a cast to an integer or a comparison."""
        return last_digit_matters(self.of(value))


def _translated(op: Op, plain: Op, rewriter: Rewriter) -> bool:
    is_quantized = any(value.quantization for value in (*op.operands, *op.results))
    if has_counterpart(op) and (not is_quantized or op.name in KEEPING_LEVELS):
        build = Builder(rewriter.before(plain), plain, TARGET, [], lambda value: value.constant)
        with suppress(Decline, KeyError):
            types = [build.type(value) for value in plain.results]
            operands = [value for value in plain.operands if value.tensor]
            rewriter.replace(plain, counterpart(build, plain, operands, types))
            return True
    return False


@lru_cache(maxsize=4)
def view_of(module: Module) -> TensorFlowView:
    return TensorFlowView(module)
