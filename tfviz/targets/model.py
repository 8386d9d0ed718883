"""What a target is. Code elsewhere asks a target for its parts, and never tests its name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tfviz.errors import unknown
from tfviz.ir import Module, Op
from tfviz.ir.dialects import stablehlo
from tfviz.ir.editing.signatures import for_other_tools, named
from tfviz.pipelines import Pass, resolve
from tfviz.targets.formats import vela
from tfviz.targets.formats.model import Description, Means, Rejection, Validation, Writer
from tfviz.targets.legalizers import LEGALIZERS, RAISING_PASSES, Legalizer
from tfviz.targets.runners.model import Runner


@dataclass(frozen=True, eq=False)
class Specification:
    """A format that modules are handed over in."""

    name: str
    dialects: frozenset[str]
    borrowed_ops: frozenset[str] = frozenset()
    """The ops of other dialects that it takes too."""
    custom_ops: frozenset[str] = frozenset()
    """The ops of its own dialects that stand for a kernel which it does not have."""
    private_calls: tuple[str, ...] = ()
    """The legal ops that can call functions which only some compilers have."""
    validate: Callable[[str, Means, Description | None], Validation] | None = None
    """Validates a module, given its text, what it may use, and the backend."""
    name_key: str = ""
    """The attribute that names an input or an output."""
    has_unknown_sizes: bool = True
    highest_rank: int | None = None
    ops: frozenset[str] = frozenset()
    """The ops that compute, which a backend may have or lack."""
    counterparts: Mapping[str, str] = field(default_factory=dict)
    """The op that each `tf` op lowers to, for the ops that a repair can avoid."""
    data_operands: Mapping[str, int] = field(default_factory=dict)
    """For each op, how many operands are data. The rest are parameters, which `dtypes` does not limit."""
    extension_of: Mapping[str, str] = field(default_factory=dict)
    """For each op that needs an extension in all its forms, that extension."""
    outside_profiles: Callable[[str, Description], tuple[Rejection, ...]] | None = None
    """Finds the ops of a module that need a profile or an extension which a backend lacks."""


@dataclass(frozen=True)
class Respelling:
    """A last step of tfviz's own, which changes nothing that the module computes."""

    name: str
    apply: Callable[[str], str]
    is_appended: bool = False
    """Whether it runs only for the sake of the user's own passes."""


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    title: str
    pipeline: str
    legalizer: Legalizer
    specification: Specification
    runner: Runner
    backend: Description | None = None
    """The part of the specification that is to be used."""
    rule: Callable[[Op], str | None] | None = None
    """The user's function that returns why the backend lacks an op, or None."""
    backend_path: Path | None = None
    """The backend's file, as an absolute path that outlasts a change of the working folder."""
    converters: Mapping[str, str] = field(default_factory=dict)
    """For each dialect on the way, the pass that takes it further. `*` is any other."""
    marker_dialects: tuple[str, ...] = ()
    """A dump log whose last module has one of these dialects is taken to be for this target."""
    ends_in_mlir_opt: bool = False
    other_runners: tuple[Runner, ...] = ()
    """The runners that a check can ask for by name, beside the default `runner`."""
    respelling: Respelling | None = None
    binary_writers: Mapping[str, Writer] = field(default_factory=dict)
    """The writer of each binary format, by file suffix."""
    takes_tflite: bool = False
    raiser: Legalizer | None = None
    """The pass that a source in StableHLO needs first, if the legalizer does not take that dialect."""
    other_owners: tuple["Owner", ...] = ()
    """Further owners whose repairs apply to it."""
    is_for_quantizing: bool = False
    """Whether its module is only a stage on the way to TFLite's quantizer."""
    twin: str = ""
    """The name of a target with the same verdicts, whose repairs and surveys also apply to this one."""
    order: int = 100
    """The target's position in lists."""

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        return resolve(self.pipeline, ends_in_mlir_opt=self.ends_in_mlir_opt).passes

    def raising_for(self, module: Module) -> tuple[Pass, ...]:
        """Returns the passes that `module` needs before the target's own. Only StableHLO may need any."""
        return RAISING_PASSES if self.raiser and stablehlo.is_in(module) else ()

    @property
    def parts(self) -> tuple["Owner", ...]:
        return self.legalizer, self.specification, *filter(None, [self.raiser]), *self.other_owners

    @property
    def stands_for_file(self) -> bool:
        """Whether TFLite's converter makes its module, which then stands for a file."""
        return self.passes[-1].is_converter

    @property
    def label(self) -> str:
        """The name that results show: the backend's if there is one, or else the target's."""
        return self.backend.name if self.backend else self.name

    @property
    def highest_rank(self) -> int | None:
        stated = (self.specification.highest_rank, self.backend.max_rank if self.backend else None)
        return min((rank for rank in stated if rank is not None), default=None)

    @property
    def accelerator(self) -> str:
        """Vela's name for the backend, if that is an Ethos-U NPU, or else ""."""
        return self.backend.accelerator if self.backend else ""

    @property
    def is_integer_only(self) -> bool:
        """Whether the backend computes with no floats at all."""
        if self.backend is None:
            return False
        dtypes, profiles = self.backend.dtypes, self.backend.profiles
        lacks_types = dtypes is not None and not any(element.startswith(("f", "bf")) for element in dtypes)
        return bool(self.accelerator) or lacks_types or (profiles is not None and "pro_fp" not in profiles)

    @property
    def has_int16(self) -> bool:
        """Whether the backend, if there is one, may take a model with 16-bit values."""
        dtypes, extensions = (self.backend.dtypes, self.backend.extensions) if self.backend else (None, None)
        return (dtypes is None or "i16" in dtypes) and (extensions is None or "int16" in extensions)

    @property
    def can_quantize(self) -> bool:
        """Whether a model that TFLite's converter has quantized can reach this target."""
        return self.takes_tflite or self.stands_for_file

    def without_compiler(self) -> "Target":
        """Returns the target without a backend that a compiler judges, for the many small trials."""
        return replace(self, backend=None) if self.accelerator else self

    def compiler_versions(self) -> dict[str, str]:
        return {vela.PACKAGE: vela.version()} if self.accelerator else {}

    def runner_named(self, name: str | None) -> Runner:
        runners = {candidate.name: candidate for candidate in (self.runner, *self.other_runners)}
        runner = self.runner if name is None else runners.get(str(name).strip().lower())
        if runner is None:
            raise unknown(f"runner of {self.name}", str(name), runners)
        return runner

    def validate(self, text: str, means: Means = Means.TENSORFLOW) -> Validation | None:
        judge = self.specification.validate
        return judge(text, means, self.backend) if judge else None

    def handed_over(self, text: str, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        """Returns a legal module in the form that other tools get, with its inputs and outputs named."""
        text = self.respelling.apply(text) if self.respelling else text
        key = self.specification.name_key
        return named(for_other_tools(text), key, inputs, outputs) if key else text

    def why_illegal(self, op: Op) -> str | None:
        # A terminator or a module is never illegal by itself, but a function can be.
        if op.is_structure and not op.is_function:
            return None
        if op.name in self.specification.custom_ops:
            return f"it is not one of {self.title}'s built-in ops"
        if op.dialect not in self.specification.dialects and op.name not in self.specification.borrowed_ops:
            return f"{self.title} does not take the `{op.dialect}` dialect"
        return None

    def is_foreign(self, dialect: str) -> bool:
        """Returns whether only the legalizers of other targets produce `dialect`."""
        return any(dialect in other.dialects for other in LEGALIZERS if other is not self.legalizer)


Owner = Legalizer | Specification
"""The legalizer or the specification whose limit or defect a repair works around."""
