"""A user's description of a backend, in Python or TOML. docs/reference/backends.md has the keys."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfviz import files, limits
from tfviz.errors import InputError, nearest
from tfviz.ir import Op
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.targets import stablehlo, tosa
from tfviz.targets.formats.model import Description
from tfviz.targets.formats.tosa_tools import EXTENSIONS, LEVELS, PROFILES
from tfviz.targets.model import Target
from tfviz.wording import some

Names = str | Iterable[str]
Rule = Callable[[Op], str | None]

_BASES = {target.name: target for target in (tosa.TARGET, stablehlo.TARGET)}
_KEYS = ("name", "base", "ops", "without", "dtypes", "max_rank", "profiles", "extensions", "level")
_DTYPES = DTYPE_OF_ELEMENT | {"i4": "int4", "i48": "int48", "f8E4M3FN": "fp8e4m3", "f8E5M2": "fp8e5m2"}
_ELEMENTS = {
    **{spelling.lower(): element for element, dtype in _DTYPES.items() for spelling in (dtype, element)},
    **{f"fp{bits}": f"f{bits}" for bits in (16, 32, 64)},
}
# The highest rank that a TensorFlow tensor can have.
_HIGHEST_RANK = 254
# Every backend has these ops, so `ops` may list them or leave them out.
_GIVEN = ("const", "const_shape", "constant", "yield", "return")


class Backend:
    """The subset of TOSA or StableHLO that a compiler or a chip supports. Use it as a target.

    An argument that is left out sets no limit. A list of names may also be one string with commas, and letter
    case does not matter.

    Args:
        name: What results call the backend, such as "Small NPU".
        base: "tosa" or "stablehlo". It gives the passes, the validator and the file formats.
        ops: The ops that it has, such as "tosa.add" or "add". Constants need no entry.
        without: The ops that it lacks. Give either this or `ops`.
        dtypes: The types that its ops may take and give, such as "int8" or "i8".
        max_rank: The most axes that a tensor may have.
        profiles: For TOSA, its profiles: "pro_int", "pro_fp" or both.
        extensions: For TOSA, its extensions, such as "int16" and "doubleround".
        level: For TOSA, "8k", which is the default, or "none".
        rule: A function that takes a lowered op, and returns why the backend lacks it, or None.

    Example:
        npu = tfviz.Backend("Small NPU", "tosa", without=["erf"], max_rank=4)
        tfviz.lower("model.pb", npu, repair=True)
    """

    def __init__(
        self,
        name: str,
        base: str = tosa.TARGET.name,
        *,
        ops: Names | None = None,
        without: Names | None = None,
        dtypes: Names | None = None,
        max_rank: int | None = None,
        profiles: Names | None = None,
        extensions: Names | None = None,
        level: str | None = None,
        rule: Rule | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            raise InputError(f'The name is {name!r}. Give the backend a line of text, such as "Small NPU".')
        target = _BASES[_chosen("base", base, {key: key for key in _BASES})]
        if ops is not None and without is not None:
            raise InputError("A backend has either `ops` or `without`, and this has both. Keep one.")
        if max_rank is not None and (type(max_rank) is not int or max_rank < 1):
            raise InputError(f"`max_rank` is {max_rank!r}. Give a whole number from 1 up.")
        if target.specification.outside_profiles is None and (profiles, extensions, level) != (None,) * 3:
            raise InputError(f"{target.title} has no `profiles`, `extensions` or `level`. Leave them out.")
        if rule is not None and not callable(rule):
            raise InputError(f"The rule is {rule!r}. Give a function from an op to a reason or None.")
        dialect, known = target.legalizer.dialects[0], target.specification.ops
        spellings = {spelling: op for op in sorted(known) for spelling in (op.partition(".")[2], op)}
        given = {spelling: "" for word in _GIVEN for spelling in (word, f"{dialect}.{word}")}
        self.rule = rule
        self.absolute_path: Path | None = None
        self.description = Description(
            " ".join(name.split()),
            target.name,
            _each("op", ops, given | spellings),
            _each("op", without, spellings) or (),
            _each("dtype", dtypes, _ELEMENTS),
            max_rank,
            _each("profile", profiles, {profile: profile for profile in PROFILES}),
            _each("extension", extensions, {key: ext for ext in EXTENSIONS for key in (ext, f"ext_{ext}")}),
            None if level is None else _chosen("level", level, {key: key for key in LEVELS}),
            rule is not None,
        )
        if self.description.profiles == ():
            raise InputError(f"`profiles` is empty. List {' or '.join(PROFILES)}, or leave it out.")

    @classmethod
    def read(cls, path: files.PathLike, rule: Rule | None = None) -> "Backend":
        """Reads a backend from a TOML file.

        Args:
            path: The file. Its keys are the arguments of `Backend`, and it needs `name` and `base`.
            rule: A function that takes a lowered op, and returns why the backend lacks it, or None.

        Example:
            npu = tfviz.Backend.read("npu.toml")
        """
        text = files.read_text(path, limits.BACKEND_BYTES)
        try:
            keys = {key: key for key in _KEYS}
            stated = {_chosen("key", key, keys): value for key, value in tomllib.loads(text).items()}
            if missing := [key for key in _KEYS[:2] if key not in stated]:
                raise InputError(
                    f'It has no `{missing[0]}`. Start with `name = "My NPU"` and `base = "tosa"`.'
                )
            backend = cls(**stated, rule=rule)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not TOML: {error}. Correct it; names need quotes.") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        backend.description = replace(backend.description, file=os.fspath(path))
        backend.absolute_path = Path(path).expanduser().absolute()
        return backend

    def __repr__(self) -> str:
        return f"<Backend {self.description.name}: {summary(self.description)}>"


def target_of(description: Description, rule: Rule | None = None) -> Target:
    return replace(_BASES[description.base], backend=description, rule=rule)


def is_wider(backend: Description, other: Description) -> bool:
    """Returns whether `backend` takes all that `other` does and more, as far as their keys show."""
    if (backend.base, backend.accelerator) != (
        other.base,
        other.accelerator,
    ) or backend.has_rule > other.has_rule:
        return False
    return _abilities(backend) > _abilities(other)


def ops_of(backend: Description) -> set[str]:
    """Returns the ops that `backend` has in some form."""
    ops = _BASES[backend.base].specification.ops if backend.ops is None else backend.ops
    return set(ops) - set(backend.without)


def _abilities(backend: Description) -> set[object]:
    return {
        *ops_of(backend),
        *(_DTYPES if backend.dtypes is None else backend.dtypes),
        *(PROFILES if backend.profiles is None else backend.profiles),
        *(EXTENSIONS if backend.extensions is None else backend.extensions),
        *range(1 + min(backend.max_rank or _HIGHEST_RANK, _HIGHEST_RANK)),
        *LEVELS[: 1 + LEVELS.index(backend.level or LEVELS[0])],
    }


def summary(backend: Description) -> str:
    """Describes in one line what `backend` supports."""
    limited = {
        "only": backend.ops,
        "without": backend.without or None,
        "dtypes": backend.dtypes and [_DTYPES.get(element, element) for element in backend.dtypes],
        "profiles": backend.profiles,
        "extensions": backend.extensions,
    }
    parts = [f"{word} {some(names, 120) or 'none'}" for word, names in limited.items() if names is not None]
    if backend.max_rank is not None:
        parts.append(f"at most {backend.max_rank} axes")
    if backend.level:
        parts.append(f"level {backend.level}")
    if backend.accelerator:
        parts.append(f"what Vela puts on the {backend.accelerator}")
    if backend.has_rule:
        parts.append("a rule in Python")
    return "; ".join([_BASES[backend.base].title, *parts])


def _each(what: str, names: Any, spellings: Mapping[str, str]) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise InputError(f"Cannot read the {what}s {names!r}. Give a list of names in quotes.")
    listed = re.findall(r"[^\s,;]+", names) if isinstance(names, str) else names
    return tuple(dict.fromkeys(filter(None, (_chosen(what, name, spellings) for name in listed))))


def _chosen(what: str, name: Any, spellings: Mapping[str, str]) -> str:
    """Returns the canonical spelling of `name`, ignoring letter case and dashes, or raises `InputError`."""
    folded = str(name).strip().lower().replace("-", "_")
    if folded in spellings:
        return spellings[folded]
    near = dict.fromkeys(filter(None, (spellings[spelling] for spelling in nearest(folded, spellings, 5))))
    choices = dict.fromkeys(filter(None, spellings.values()))
    advice = f"The nearest: {some(list(near)[:3])}." if near else f"Choose from: {some(choices, 20)}."
    raise InputError(f"Unknown {what} {name!r}. {advice}")
