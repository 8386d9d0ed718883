"""What a check runs: each public function, in the source and in the lowered module."""

from dataclasses import dataclass, field

from tfviz.ir import Op, parse
from tfviz.ir.editing.signatures import with_entry
from tfviz.record.model import Record
from tfviz.record.tensor import Tensor
from tfviz.repairs.rules.types.widths import narrow_integers
from tfviz.sources.mlir.arguments import as_tensor, listed_names
from tfviz.sources.program import Domain, Program
from tfviz.targets.runners.model import NotRun


@dataclass(frozen=True)
class FunctionUnderTest:
    symbol: str
    """Empty for the entry function."""
    text: str
    """The source with its weights, and with this function as its entry."""
    inputs: tuple[Tensor, ...]
    """The inputs in the source's types. A variable is given by its value."""
    output_names: tuple[str, ...]
    domains: dict[str, Domain] = field(default_factory=dict)
    narrowed: frozenset[str] = frozenset()
    """The `int64` inputs that the user promised to keep within 32 bits, by asking for `narrow-integers`."""

    def within(self, lowered: str) -> str:
        """Returns the module `lowered` with this function as its entry."""
        if self.symbol and self.symbol not in parse(lowered).functions:
            raise NotRun(f"The passes removed or renamed the public function @{self.symbol}.")
        return with_entry(lowered, self.symbol) if self.symbol else lowered


def inputs_of(record: Record, program: Program) -> tuple[Tensor, ...]:
    """Returns the inputs of the source, with the type of its value for each variable."""
    pairs = zip(program.inputs, record.inputs, strict=True)
    return tuple(lowered if declared.dtype == "resource" else declared for declared, lowered in pairs)


def subjects(record: Record, program: Program, text: str) -> list[FunctionUnderTest]:
    """Returns the entry function of the source `text`, and then each other public one that has results."""
    module, inputs = parse(text), inputs_of(record, program)
    is_promised = narrow_integers.name in record.arguments.get("repair-with", ())
    narrowed = frozenset(tensor.name for tensor in inputs if is_promised and tensor not in record.inputs)
    entry = FunctionUnderTest(
        "", text, inputs, tuple(tensor.name for tensor in record.outputs), program.domains, narrowed
    )
    public = (
        function for function in module.functions.values() if function.regions and not function.is_private
    )
    return [
        entry,
        *(
            _other(function)
            for function in public
            if function is not module.entry and function.terminator.operands
        ),
    ]


def _other(function: Op) -> FunctionUnderTest:
    names = listed_names(function, "inputs", [argument.name[1:] for argument in function.arguments])
    inputs = tuple(map(as_tensor, names, (argument.type for argument in function.arguments)))
    outputs = tuple(f"{at} of @{function.symbol}" for at in range(len(function.terminator.operands)))
    return FunctionUnderTest(
        function.symbol, with_entry(function.module.text, function.symbol), inputs, outputs
    )
