"""Parses MLIR text of any dialect, in generic and custom forms, with no MLIR library."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

from tfviz import limits
from tfviz.errors import InputError
from tfviz.ir.model import Block, Module, Op, Region, Value
from tfviz.ir.parsing.caching import ModuleCache
from tfviz.ir.parsing.implied import IMPLIED_TERMINATORS, implied_body
from tfviz.ir.parsing.scanner import BARE_NAMES, GAP, RESULTS, UnreadableText, scan, starts_statement
from tfviz.ir.parsing.syntax import STRING, VALUE_NAME, VALUE_USE, leading_types, location_spans, unquote

_GAP = re.compile(GAP)
_OP_HEAD = re.compile(rf"(?:({RESULTS})\s*=\s*)?(?:({STRING})(?=\s*\()|([A-Za-z_][\w$.]*+))")
_RESULT = re.compile(rf"({VALUE_NAME})(?::(\d{{1,5}}))?")
_ALIAS = re.compile(r"([#!][\w$]+)\s*=\s*(?:type\s+)?")
_PRINTED_LOCATION_ALIASES = re.compile(r"(?:#loc\d* = loc\(.*\)\n)+")
_BLOCK_LABEL = re.compile(
    rf'(?P<name>\^[\w$.\-]+)(\((?:{STRING}|[^"])*?\))?\s*:(?=\s*(?:\n|//|%|"|\w+\.|return))'
)
_WRAPS = re.compile(r"\s*(?:\([^()]*\))?\s*wraps\s+")
_ALIAS_LOCATION = re.compile(r"loc\(#\w+\)")
_OPERAND_LIST = re.compile(r"\b(?:ins|outs) ?\([^()]*\Z")
_ARGUMENT_TYPE = re.compile(r"\s*:((?:[^%\n]|%(?!\w))*)")


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pauses garbage collection, which would double the time of work that makes only long-lived objects."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@ModuleCache
@without_collecting()
def parse(text: str) -> Module:
    """Parses `text` into a module. The result is cached, so treat it as read-only."""
    parser = _Parser(text)
    try:
        end = parser.read_blocks([parser.module.top], 0)
        if end < len(text):
            raise UnreadableText(end, "'}' closes nothing")
    except UnreadableText as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(
            f"Line {line} is not valid MLIR: {error.problem}. Check that the text is MLIR, and whole."
        ) from None
    return parser.module


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.module = Module(text)
        self._visible: dict[str, Value] = {}
        # For each open region: the names that it defines, and the ops that use a name before its definition.
        self._defined: list[list[str]] = []
        self._waiting: list[list[tuple[Op, list[str]]]] = []
        self._counted_to = 0
        self._line = 1

    def read_blocks(self, blocks: list[Block], position: int) -> int:
        """Reads ops into `blocks` up to the closing brace or the end of the text, and returns that offset."""
        text = self.text
        if len(self._defined) > limits.NESTING_DEPTH:
            raise UnreadableText(position, f"regions nest more than {limits.NESTING_DEPTH} deep")
        self._defined.append([])
        self._waiting.append([])
        for argument in blocks[0].arguments:
            self._define(argument.name, argument)
        while True:
            position = _GAP.match(text, position).end()  # type: ignore[union-attr]
            character = text[position : position + 1]
            if character in ("}", ""):
                break
            if character in "#!":
                position = self._read_aliases(position)
            elif character == "^":
                position = self._read_label(blocks, position)
            elif text.startswith("{-#", position):
                position = text.find("#-}", position) + 3 if "#-}" in text[position:] else len(text)
            else:
                position = self._read_op(blocks[-1], position).end
        self._close_scope()
        return position

    def _read_aliases(self, position: int) -> int:
        definitions = self.module.aliases.definitions
        if printed := _PRINTED_LOCATION_ALIASES.match(self.text, position):
            definitions.update(line.partition(" = ")[::2] for line in printed[0][:-1].split("\n"))
            return printed.end()
        alias = _ALIAS.match(self.text, position)
        if alias is None:
            raise UnreadableText(position, "an op was expected")
        end, _, _ = scan(self.text, alias.end(), 0)
        definitions[alias[1]] = self.text[alias.end() : end].strip()
        return end

    def _read_label(self, blocks: list[Block], position: int) -> int:
        label = _BLOCK_LABEL.match(self.text, position)
        if label is None:
            raise UnreadableText(position, "a block's label is not complete")
        if blocks[-1].ops:
            blocks.append(Block(blocks[0].owner))
        block = blocks[-1]
        block.label, block.line, block.region = label["name"], self._line_of(position), blocks[0].region
        if block.region is not None:
            block.region.labelled[block.label] = block
        if label[2]:
            uses = VALUE_USE.finditer(self.text, *label.span(2))
            block.arguments = self._arguments(block, [use for use in uses if use[1]], label.end(2))
            for argument in blocks[-1].arguments:
                self._define(argument.name, argument)
        return label.end()

    def _read_op(self, block: Block, position: int, result_names: list[str] | None = None) -> Op:
        text = self.text
        head = _OP_HEAD.match(text, position)
        if head is None:
            raise UnreadableText(position, "an op was expected")
        results, quoted, bare = head.groups()
        name = unquote(quoted) if quoted else BARE_NAMES.get(bare, bare)
        if "." not in name:
            raise UnreadableText(position, f"{name[:40]!r} is not the name of an op")
        op = self._add_op(name, block, position)
        op.is_generic = bare is None
        op.name_start = head.start(2 if quoted else 3)
        names = _result_names(results) if results else result_names or []
        op.results = [Value(result, op, block, index) for index, result in enumerate(names)]
        if name == "tf_executor.island" and (wraps := _WRAPS.match(text, head.end())):
            self._read_wrapped(op, wraps.end())
        else:
            self._read_body(op)
        if results:
            for value in op.results:
                self._define(value.name, value)
        return op

    def _read_body(self, op: Op) -> None:
        text = self.text
        start, depth = op.name_start, 0
        end, depth, at_region = scan(text, start, depth)
        declared: set[int] = set()
        while at_region:
            is_dictionary = text.endswith(" attributes ", start, end)
            if is_dictionary or not (op.is_generic or op.is_structure or starts_statement(text, end + 1)):
                # A custom form may put anything in braces, as IREE does with the buffers of a dispatch.
                end, depth, at_region = scan(text, end + 1, depth + 1)
                continue
            op.pieces.append((start, end))
            block = Block(op)
            if not op.is_generic and not text.startswith("^", _GAP.match(text, end + 1).end()):  # type: ignore[union-attr]
                # The two regions of an HLO loop share the arguments that stand before the first.
                header = op.pieces[0 if op.name.endswith("hlo.while") else -1]
                block.arguments = self._header_arguments(block, *header, declared)
            block.region = Region([block])
            op.regions.append(block.region)
            start = self.read_blocks(op.regions[-1].blocks, end + 1) + 1
            if start > len(text):
                raise UnreadableText(len(text), f"the text ends inside the {op.name} of line {op.line}")
            terminator = IMPLIED_TERMINATORS.get(op.name)
            if terminator and not (block.ops and block.ops[-1].name == terminator):
                self._add_implied(terminator, block, [], op)
            end, depth, at_region = scan(text, start, depth)
        op.end = start + len(text[start:end].rstrip())
        op.pieces.append((start, op.end))
        op.end_line = self._line_of(op.end)
        op.written_location = _trailing_location(text[start : op.end])
        if declared and not op.is_function:
            uses = (use for piece in op.pieces for use in VALUE_USE.finditer(text, *piece))
            self._use(op, [use[1] for use in uses if use[1] and use.start() not in declared])
        elif not op.is_function:
            self._use(op, [name for piece in op.pieces for name in VALUE_USE.findall(text, *piece) if name])
        if not op.regions and not op.is_generic and (body := implied_body(op.name, text[start : op.end])):
            op.regions.append(Region([Block(op)]))
            for implied in body:
                self._add_implied(implied, op.regions[0].blocks[0], [], op)

    def _read_wrapped(self, island: Op, position: int) -> None:
        block = Block(island)
        island.regions.append(Region([block]))
        island.pieces.append((island.name_start, position))
        self._use(island, [name for name in VALUE_USE.findall(self.text, *island.pieces[0]) if name])
        wrapped = self._read_op(block, position, [value.name for value in island.results[:-1]])
        wrapped.is_wrapped = True
        island.end, island.end_line = wrapped.end, wrapped.end_line
        island.written_location = wrapped.written_location
        self._add_implied("tf_executor.yield", block, wrapped.results, island)

    def _add_op(self, name: str, block: Block, position: int) -> Op:
        op = Op(self.module, name, block, position, self._line_of(position))
        self.module.ops.append(op)
        block.ops.append(op)
        return op

    def _add_implied(self, name: str, block: Block, operands: list[Value], owner: Op) -> None:
        op = self._add_op(name, block, self._counted_to)
        op.written_location = owner.written_location
        op.operands = list(operands)
        for value in operands:
            value.users.append(op)

    def _header_arguments(self, block: Block, start: int, end: int, declared: set[int]) -> list[Value]:
        """Returns the arguments that a custom form introduces, and adds their places to `declared`."""
        text = self.text
        uses = [use for use in VALUE_USE.finditer(text, start, end) if use[1]]
        # The region of an isolated op may use a name again. MLIR then prints `%name: type`, with no space.
        uses = [
            use
            for use in uses
            if use[1] not in self._visible
            or (text.startswith(":", use.end()) and not _OPERAND_LIST.search(text, start, use.start()))
        ]
        if "reducer(" in text[start:end]:
            # An HLO reducer prints its arguments in pairs, with one from each half.
            uses = uses[::2] + uses[1::2]
        declared.update(use.start() for use in uses)
        return self._arguments(block, uses, end)

    def _arguments(self, block: Block, names: list[re.Match[str]], end: int) -> list[Value]:
        arguments: list[Value] = []
        for name in names:
            typed = _ARGUMENT_TYPE.match(self.text, name.end(), end)
            types = leading_types(typed[1]) if typed else ()
            arguments.append(Value(name[1], None, block, len(arguments), types[0] if types else ""))
        return arguments

    def _define(self, name: str, value: Value) -> None:
        # `%0` and `%0#0` are the same value.
        for spelling in (name, name[:-2]) if name.endswith("#0") else (name,):
            self._visible[spelling] = value
            self._defined[-1].append(spelling)

    def _use(self, op: Op, names: list[str]) -> None:
        try:
            op.operands = [self._visible[name] for name in names]
        except KeyError:
            self._waiting[-1].append((op, names))
            return
        for value in op.operands:
            value.users.append(op)

    def _close_scope(self) -> None:
        for op, names in self._waiting.pop():
            # A dump of one region may use values that it does not show.
            known = (name if name in self._visible else name.removesuffix("#0") for name in names)
            self._use(op, [name for name in known if name in self._visible])
        for name in self._defined.pop():
            self._visible.pop(name, None)

    def _line_of(self, position: int) -> int:
        self._line += self.text.count("\n", self._counted_to, position)
        self._counted_to = position
        return self._line


def _result_names(results: str) -> list[str]:
    if ":" not in results and "," not in results:
        return [results]
    names = []
    for name, count in _RESULT.findall(results):
        names += [f"{name}#{index}" for index in range(int(count))] if count else [name]
    return names


def _trailing_location(text: str) -> str:
    start = text.rfind("loc(")
    if start < 0 or not text.endswith(")"):
        return ""
    if _ALIAS_LOCATION.fullmatch(text, start):
        return text[start:]
    spans = location_spans(text)
    return text[spans[-1][0] :].lstrip() if spans and spans[-1][1] == len(text) else ""
