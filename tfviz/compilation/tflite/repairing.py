"""Repairs only the ops that TFLite's converter leaves or gets wrong, so that its own fusions stay.

Most repairs were written for TOSA, and make the plain ops that TFLite has too. They are tried, and kept
where the converter then takes the op.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

from tfviz.compilation.culprits import keep_going
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.attributes import filled
from tfviz.ir.constants import blobs
from tfviz.ir.editing.holding import release
from tfviz.repairs.catalogue import defects
from tfviz.repairs.definition import Order, Repair
from tfviz.repairs.driver import Filter, Repaired
from tfviz.targets import Target, tosa
from tfviz.targets.formats.model import Description
from tfviz.targets.legalizers import TOSA_LEGALIZER

Apply = Callable[[str, Target, Filter], Repaired]
"""Runs the main stage of repairs on a module, for a target, on the ops that a filter picks."""

# A repair may make ops that need another.
_MOST_ROUNDS = 8
# Most of TFLite's kernels that limit the rank take this many axes.
_SAFE_RANK = 4
_STAND_IN = 1.37


@dataclass(frozen=True)
class _Outcome:
    repaired: Repaired
    left: frozenset[tuple[str, str]] | None
    """The name and origin of each op that is then left, or cannot run. None if it fails as a whole."""

    def improves_on(self, other: "_Outcome") -> bool:
        return self.left is not None and (other.left is None or len(self.left) < len(other.left))


def repaired_on_demand(text: str, target: Target, apply: Apply, compiler: Compiler) -> Repaired:
    """Returns the repairs that `text` needs. Those of the whole module run only if they leave fewer ops."""
    search = _RepairSearch(text, target, apply, replace(compiler, blobs=None))
    best = search.outcome(lambda repair: False)
    for is_tried in (lambda repair: not repair.owners, lambda repair: {*repair.owners} <= {TOSA_LEGALIZER}):
        if best.left != frozenset() and (wider := search.outcome(is_tried)).improves_on(best):
            best = wider
    return best.repaired


class _RepairSearch:
    def __init__(self, text: str, target: Target, apply: Apply, compiler: Compiler) -> None:
        self._text, self._target, self._apply, self._compiler = text, target, apply, compiler
        self._left_in = cache(self._convert)
        loops = ("tosa.while_loop",) if target.is_for_quantizing else ()
        lacking = Description(
            target.name, tosa.TARGET.name, without=("tosa.erf", *loops), max_rank=_SAFE_RANK
        )
        self._as_tosa = replace(
            tosa.TARGET,
            name=target.name,
            backend=lacking,
            other_owners=target.parts,
            is_for_quantizing=target.is_for_quantizing,
        )

    def outcome(self, is_tried: Callable[[Repair], bool]) -> _Outcome:
        """Repairs the module. `is_tried` picks among the repairs that work on the module as a whole."""
        first = self._repaired(is_tried, ())
        if not first.left or not first.repaired.steps:
            return first
        # An op that is left either way is easier to understand as the model has it.
        in_vain = {origin for _, origin in first.left - (self._left_in(self._text) or frozenset())}
        second = self._repaired(is_tried, in_vain) if in_vain else first
        return first if first.improves_on(second) else second

    def _repaired(self, is_tried: Callable[[Repair], bool], spared: Collection[str]) -> _Outcome:
        text, done = self._text, Repaired()
        for _ in range(_MOST_ROUNDS):
            more = self._apply(text, self._as_tosa, self._filter(text, is_tried, spared))
            done = Repaired((*done.steps, *more.steps), more.declined or done.declined)
            text = more.steps[-1].ir if more.steps else text
            if not more.steps or self._left_in(text) == frozenset():
                break
        return _Outcome(done, self._left_in(text))

    def _filter(self, text: str, is_tried: Callable[[Repair], bool], spared: Collection[str]) -> Filter:
        left = {entry for entry in self._left_in(text) or () if entry[1] not in spared}
        ops = parse(text).ops
        # The converter may have made the op that it left of another.
        remade = {origin for _, origin in left - {(op.name, op.origin) for op in ops}}
        # The ops that a repair makes wait for the next round, which shows whether they are left too.
        troubled = {_form(op) for op in ops if (op.name, op.origin) in left or op.origin in remade}

        def is_wanted(repair: Repair, op: Op | None) -> bool:
            if repair.order == Order.USER or repair.is_lossy:
                return True
            mended = [defect for defect in repair.mends if defect.concerns(self._target)]
            if op is None:
                return bool(repair.ops or mended) or is_tried(repair)
            return _form(op) in troubled or any(found(op) for found in mended)

        return is_wanted

    def _convert(self, text: str) -> frozenset[tuple[str, str]] | None:
        text = blobs.replaced(
            text, {blob: filled(_STAND_IN, type) for blob, type in blobs.listed(text).items()}
        )
        passes = self._target.passes[-1:]
        result = self._compiler.attempt(text, passes)
        if isinstance(result, PassFailure):
            if (recovery := keep_going(text, passes, result, self._compiler)) is None:
                return None
            result = recovery.result
        refused = [found for found in defects() if found.is_refused]
        ops = [*filter(self._target.why_illegal, parse(release(result)).ops)]
        if self._target.is_for_quantizing:
            # The calibrator crashes on some loops, and the quantizer leaves the others in float.
            ops += [op for op in parse(result).ops if op.name == "tfl.while"]
        ops += [op for op in parse(text).ops if any(found(op) for found in refused)]
        return frozenset((op.name, op.origin) for op in ops)


def _form(op: Op) -> tuple[str, ...]:
    return op.name, op.origin, *(x.type for x in (*op.operands, *op.results))
