"""Splits a log into dumps, and separates each dump's IR from whatever else the tool printed."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfviz import limits
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.analysis.census import census
from tfviz.ir.editing.grafting import Outline, outline
from tfviz.ir.old_syntax.upgrade import upgrade
from tfviz.sources.logs.banners import BANNER, Banner, read_banner, without_prefixes
from tfviz.wording import some

_LONGEST_DIAGNOSTIC = 20_000
# An error follows its location, and is never inside a string or a comment.
ERROR = re.compile(r'^(?:[^\s"/][^\n"]*: |/[^/\n"][^\n"]*: |loc\(.*\): |)error: |^LLVM ERROR: ', re.MULTILINE)
CRASH = re.compile(
    r"^(?:PLEASE submit a bug report|Please report issues to|TensorFlow crashed|Stack dump|Segmentation fault"
    r"|Aborted|.*: Assertion `.* failed|F\d{4} .*\] |.*: F \S+:\d+\] )",
    re.MULTILINE,
)

_DIAGNOSTIC = re.compile(rf"^\S.*?: (?:warning|remark): |{ERROR.pattern}|{CRASH.pattern}", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_LOGGING_LINE = re.compile(r"\d{4}-\d\d-\d\d \d\d:|[IWEF]\d{4} \d\d:|WARNING: ")
_ALIAS = re.compile(r"[#!][\w$]+ = ")
_OP_START = re.compile(r'(?:%\S+ = )?(?:"[\w.]+"\(|module\b|func\b|[a-z_]\w*\.[\w.]+(?: |$))')
_OPENING = re.compile(rf"\s*(?:{_ALIAS.pattern}|{_OP_START.pattern})")
_PRINTED_RESULT = re.compile(
    r'(?<!operation: \n)(?<!operation:\n)^(?:[#!][\w$]+ = |module\b.*\{$|"builtin\.module"\()', re.MULTILINE
)
_LARGE_CONSTANT = re.compile(r'dense<"0x([0-9A-Fa-f]{131072,}+)">')


_UNREADABLE = Outline("", 0, 0, "", "", is_function=False, has_regions=False, has_aliases=False, children=())


@dataclass(frozen=True, eq=False)
class Dump:
    banner: Banner
    part: Outline
    """The op that the pass ran on, or the module around it."""
    messages: str = ""
    """The diagnostics between this dump and the next."""
    is_result: bool = False
    """Whether no pass starts from this state, as for the tool's own output at the end of a log."""
    is_whole: bool = False
    """Whether the dump is known to show the outermost op."""

    @property
    def text(self) -> str:
        """The op's text with its aliases, or "" if it is unreadable."""
        return self.part.document


class Reader:
    """Reads dumps, and keeps notes of what it changed or left out."""

    def __init__(self) -> None:
        self.opening_messages = ""
        self._notes: dict[str, str] = {}
        self._unreadable: dict[str, None] = {}
        self._parts: dict[str, Outline] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        names = list(self._unreadable)
        if not names:
            return tuple(self._notes.values())
        if len(names) == 1:
            note = f"The dump {names[0]} is cut short or mixed with another, so it is left out."
        else:
            note = f"The dumps {some(names)} are cut short or mixed with others, so they are left out."
        return (*self._notes.values(), note)

    def log(self, text: str) -> list[Dump]:
        text = self._without_weights(text)
        if len(text) > limits.LOG_BYTES:
            raise InputError(
                f"The log is {len(text) / limits.MB:,.0f} MB without its weights, and the limit is "
                f"{limits.LOG_BYTES / limits.MB:,.0f} MB. Dump less, with `--mlir-print-ir-after-change`."
            )
        text = without_prefixes(_COLOUR.sub("", text))
        banners = list(BANNER.finditer(text))
        self.opening_messages = self.opening_messages or diagnostics(text[: banners[0].start()])
        ends = [text.rfind("\n", 0, banner.start()) + 1 for banner in banners[1:]]
        dumps = []
        waiting: list[Banner] = []
        for match, end in zip(banners, [*ends, len(text)], strict=True):
            banner, section = read_banner(match), text[match.end() : end]
            # A banner may have no IR yet: its thread can run another op's passes while it waits for
            # verification.
            if not section.strip() and match is not banners[-1]:
                waiting.append(banner)
                continue
            ir, rest = _split(section)
            while ir and waiting and _OPENING.match(rest):
                dumps.append(self._dump(banner, ir))
                banner, (ir, rest) = waiting.pop(), _split(rest)
            result = _PRINTED_RESULT.search(rest) if ir and match is banners[-1] else None
            dumps.append(self._dump(banner, ir, diagnostics(rest[: result.start()] if result else rest)))
            if result and (output := _split(rest[result.start() :])[0]):
                dump = self._dump(Banner("output", is_before=True), output)
                dumps.append(replace(dump, is_result=True, is_whole=True))
        return dumps + [self._dump(banner, "") for banner in waiting]

    def module(self, text: str) -> str:
        """Returns `text` in current syntax and without weights. Raises `InputError` unless it is MLIR."""
        text, notes = upgrade(self._without_weights(text))
        for index, note in enumerate(notes):
            self._notes.setdefault(f"upgrade {index}", note)
        if not census(text).counts:
            raise InputError("There is no op in it. Check that it is MLIR, or a log of IR dumps.")
        return text

    def part(self, text: str) -> Outline:
        """Returns the outline of `module(text)`. Most passes change nothing, so equal dumps share one."""
        if text not in self._parts:
            parse.shrink()
            self._parts[text] = outline(self.module(text))
        return self._parts[text]

    def _without_weights(self, text: str) -> str:
        text, elided = _LARGE_CONSTANT.subn(_elide, text)
        if elided:
            self._notes["elided"] = "Constants of 64 KiB and more are elided."
        return text

    def _dump(self, banner: Banner, ir: str, messages: str = "") -> Dump:
        try:
            return Dump(banner, self.part(ir), messages, is_whole=bool(banner.scope))
        except InputError:
            self._unreadable[f"{'before' if banner.is_before else 'after'} {banner.name}"] = None
            return Dump(banner, _UNREADABLE, messages)


def with_messages_placed(dumps: list[Dump], opening: str) -> tuple[list[Dump], str]:
    """Assigns each diagnostic to a dump of the pass that printed it. Also returns those of no known pass.

    Diagnostics come before the pass's `After` dump. But threads delay theirs, so an error can follow a
    `Failed` dump.
    """
    dumps = _without_unreadable(dumps)
    placed: list[list[str]] = [[] for _ in dumps]
    unplaced = ""
    failed = None
    for index, messages in enumerate([opening, *(dump.messages for dump in dumps)], start=-1):
        previous = dumps[index].banner if index >= 0 else None
        following = dumps[index + 1].banner if index + 1 < len(dumps) else None
        if previous and previous.has_failed:
            failed = index
        is_fatal = bool(ERROR.search(messages) or CRASH.search(messages))
        if is_fatal and failed is not None and not (following and following.has_failed):
            placed[failed].append(messages)
        elif following and not following.is_before:
            placed[index + 1].append(messages)
        elif is_fatal and not following:
            unplaced = messages
        else:
            placed[max(index, 0)].append(messages)
    texts = ("\n".join(filter(None, messages)) for messages in placed)
    return [replace(dump, messages=text) for dump, text in zip(dumps, texts, strict=True)], unplaced


def _without_unreadable(dumps: list[Dump]) -> list[Dump]:
    """Drops unreadable dumps but keeps their messages, which may show the crash that cut them short."""
    kept: list[Dump] = []
    for dump in dumps:
        if dump.text:
            kept.append(dump)
        elif kept:
            kept[-1] = replace(kept[-1], messages=f"{kept[-1].messages}\n{dump.messages}".strip())
    return kept


def _split(section: str) -> tuple[str, str]:
    """Splits a section into its first op and the rest, by counting braces at the ends and starts of lines."""
    ir: list[str] = []
    rest: list[str] = []
    depth = 0
    lines = iter(section.split("\n"))
    for line in lines:
        bare = line.strip()
        if _LOGGING_LINE.match(line) or not (depth or _ALIAS.match(bare) or _OP_START.match(bare)):
            rest.append(line)
            if _DIAGNOSTIC.match(line) and not depth:
                break
        elif bare:
            ir.append(line)
            if not depth and _ALIAS.match(bare):
                ir += _rest_of_alias(bare, lines)
                continue
            depth += bare.endswith("{") - bare.startswith("}")
            if not depth:
                ir += _leading_aliases(lines, rest)
                return "\n".join(ir) + "\n", "\n".join([*rest, *lines])
    return "", section


def _leading_aliases(lines: Iterator[str], rest: list[str]) -> Iterator[str]:
    for line in lines:
        if not _ALIAS.match(line.strip()):
            rest.append(line)
            return
        yield line
        yield from _rest_of_alias(line.strip(), lines)


def _rest_of_alias(first: str, lines: Iterator[str]) -> Iterator[str]:
    """Yields the further lines of an alias that spans several, as IREE's packed constants do."""
    depth = int(first.endswith(("[", "{")))
    while depth and (line := next(lines, None)) is not None:
        bare = line.strip()
        depth += bare.endswith(("[", "{")) - bare.startswith(("]", "}"))
        yield line


def diagnostics(text: str) -> str:
    first = _DIAGNOSTIC.search(text)
    return text[first.start() :][:_LONGEST_DIAGNOSTIC].strip() if first else ""


def _elide(constant: re.Match[str]) -> str:
    """Returns a placeholder named by a hash of the value, so that a diff still sees a weight change."""
    digest = hashlib.sha1(constant[1].encode(), usedforsecurity=False).hexdigest()
    return f"dense_resource<elided_{digest[:12]}>"
