"""Runs the compiler on small modules, within one budget."""

from collections.abc import Sequence

from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.pipelines import Pass
from tfviz.probing.faults import Fault

# The budget counts work, not time, so that a busy machine gives the same findings as a quiet one.
# One unit is a probe of one op.
_BUDGET = 1_500
_CHARACTERS_PER_UNIT = 20_000
_COST_OF_A_CRASH = 15


class Prober:
    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        self._results: dict[tuple[str, tuple[Pass, ...]], str | PassFailure] = {}
        self.spent = 0

    @property
    def is_spent(self) -> bool:
        """Searches stop once this is true. What one finding needs is still run."""
        return self.spent >= _BUDGET

    def run(self, text: str, passes: Sequence[Pass]) -> str | PassFailure:
        key = text, tuple(passes)
        if key not in self._results:
            result = self._results[key] = self.compiler.attempt(text, passes)
            self.spent += 1 + len(text) // _CHARACTERS_PER_UNIT
            if isinstance(result, PassFailure) and result.kind != "error":
                self.spent += _COST_OF_A_CRASH if result.kind == "crash" else _BUDGET
        return self._results[key]

    def shows(self, fault: Fault, text: str, passes: Sequence[Pass]) -> bool:
        result = self.run(text, passes)
        return fault.shows_in(result) and (isinstance(result, str) or self.is_valid(text))

    def is_valid(self, text: str) -> bool:
        """A module that is invalid before any pass runs proves nothing about a pass."""
        return isinstance(self.run(text, ()), str)
