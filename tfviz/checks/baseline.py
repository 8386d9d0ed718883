"""What a finished check knows of each function, so that other modules can be judged by its rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tfviz.checks.comparing.arrays import is_informative
from tfviz.record.check import OutputCheck
from tfviz.targets.runners.model import Arrays


@dataclass(frozen=True)
class Baseline:
    """The inputs and the right outputs of one public function."""

    calls: list[Arrays]
    """The sets of inputs. After a mismatch, the set that shows it comes first."""
    expected: list[Arrays]
    """The reference's outputs for each call."""
    compare: Callable[[int, Arrays], Sequence[OutputCheck]] = field(repr=False)
    """Judges a module's outputs on the call that has this index."""
    within: Callable[[str], str] = field(repr=False)
    """Returns a module with this function as its entry."""

    @property
    def is_informative(self) -> bool:
        """Whether the outputs alone could show a fault."""
        return any(is_informative(array) for outputs in self.expected for array in outputs)

    def judged(self, results: list[Arrays]) -> Sequence[OutputCheck]:
        """Returns the verdict on each output, for the first call that is wrong or else for the first of all.

        `results` has a module's outputs for each of the first `len(results)` calls.
        """
        verdicts = [self.compare(at, outputs) for at, outputs in enumerate(results)]
        return next((outputs for outputs in verdicts if describe_difference(outputs)), verdicts[0])


def describe_difference(outputs: Sequence[OutputCheck]) -> str:
    """Returns a sentence on the first of `outputs` that does not match, or "" if all match."""
    wrong = [output for output in outputs if not output.matches]
    others = f" In all, {len(wrong)} of the {len(outputs)} outputs differ." if wrong[1:] else ""
    return f"The output `{wrong[0].name}` {wrong[0].problem}.{others}" if wrong else ""
