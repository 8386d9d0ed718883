"""Carries the origins of ops through the converter, whose dumps have no locations.

Each op goes in under a token, and the converter names each tensor of its file by the tokens behind it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tfviz.compilation.tflite.tidying import FLEX
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.analysis.flow import IDENTITIES
from tfviz.ir.parsing.syntax import quote
from tfviz.ir.tracking.relocation import position_of, relocated
from tfviz.sources.tflite.schema import present, text_of

_TOKEN = re.compile(r"op(\d+)_")
_QUOTED_TOKEN = re.compile(r'"op(\d+)_"')
_OUTPUT = re.compile(r"body:(\d+)")


class Origins:
    """The origins of one module's ops, and of the tensors of the file that is made of it."""

    def __init__(self, module: Module) -> None:
        assert module.entry is not None
        self._module, self._entry = module, module.entry

    def with_tokens(self) -> Module:
        return parse(relocated(self._module, {op: [f"op{op.index}_"] for op in self._module.ops}))

    def in_message(self, message: str) -> str:
        """Returns one of the converter's errors with origins in the place of tokens."""
        return _QUOTED_TOKEN.sub(lambda token: quote(self._of(self._module.ops[int(token[1])])), message)

    def located(self, dump: Module, model: Any) -> str:
        """Returns the converter's last `dump` with the origins that its file, `model`, gives the ops."""
        origins: dict[Op, tuple[str, ...]] = {}
        for graph in model.subgraphs:
            function, behind = dump.functions.get(text_of(graph.name)), self._ops_behind(model, graph)
            ops = list(filter(_is_exported, function.terminator.block.ops)) if function else []
            for op, operator in zip(ops, graph.operators or (), strict=False):
                found = (self._of(source) for at in present(operator.outputs) for source in behind[at])
                origins |= dict.fromkeys(op.walk(), tuple(dict.fromkeys(found)))
        return relocated(dump, origins)

    def name_tensors(self, model: Any) -> None:
        """Names each tensor by its source node. Where several have one node, the last gets the plain name."""
        taken: Counter[str] = Counter()
        for graph in model.subgraphs:
            behind = self._ops_behind(model, graph)
            results = [at for op in reversed(graph.operators or ()) for at in present(op.outputs)]
            for at in dict.fromkeys([*results, *behind]):
                stem = (
                    self._of(behind[at][0])
                    if behind[at]
                    else "input"
                    if at in present(graph.inputs)
                    else "tensor"
                )
                graph.tensors[at].name = f"{stem};{taken[stem]}" if taken[stem] else stem
                taken[stem] += 1

    def _ops_behind(self, model: Any, graph: Any) -> dict[int, list[Op]]:
        """Returns the source ops of each tensor of `graph`. The op whose value it holds comes first."""
        operators = graph.operators or ()
        kept = {at: _kept_name(model, op) for op in operators for at in present(op.outputs)}
        behind = {
            at: self._named_in(text_of(tensor.name), kept.get(at, ""))
            for at, tensor in enumerate(graph.tensors or ())
        }
        # The ops of a fused LSTM have no name. They stand for the call whose result their user took.
        for op in reversed(operators):
            users = [user for at in present(op.outputs) for user in behind[at]]
            for position, at in enumerate(present(op.inputs)):
                if at in kept and not behind[at]:
                    behind[at] = _calls_before(users, position)
        return behind

    def _named_in(self, tensor_name: str, op_name: str) -> list[Op]:
        ops = [self._module.ops[int(index)] for index in _TOKEN.findall(tensor_name)]
        if not ops and (output := _OUTPUT.fullmatch(tensor_name)):
            # The converter names an output by its position alone.
            return _makers(self._entry.terminator.operands[int(output[1])], op_name)
        return sorted(ops, key=lambda op: (op.is_constant, op.name != op_name, -op.index))

    def _of(self, op: Op) -> str:
        return op.origin or position_of(op)


def _is_exported(op: Op) -> bool:
    """Whether the op is one operator of the file."""
    return not (op.is_constant or op.is_structure or op.dialect == "quantfork")


def _kept_name(model: Any, operator: Any) -> str:
    """Returns the name of an op that the converter has left as it was, or "" for a built-in one."""
    custom = text_of(model.operatorCodes[operator.opcodeIndex].customCode)
    return custom and f"tf.{custom.removeprefix(FLEX)}"


def _calls_before(users: list[Op], position: int) -> list[Op]:
    for user in users:
        if user.callees:
            return [user]
        for x in (*user.operands[position : position + 1], *user.operands):
            if calls := [op for op in _makers(x, "") if op.callees]:
                return calls
    return []


def _makers(output: Value, op_name: str) -> list[Op]:
    """Returns the op that computes an output: the nearest one named `op_name`, or else the nearest."""
    ops = (op for op in _upstream(output) if op.name not in IDENTITIES)
    nearest = next(ops, None)
    if nearest is None:
        return []
    return [
        nearest if op_name in ("", nearest.name) else next((op for op in ops if op.name == op_name), nearest)
    ]


def _upstream(value: Value) -> Iterator[Op]:
    waiting = [value.producer] if value.producer else []
    seen = set(waiting)
    for op in waiting:
        yield op
        waiting += (new := [x.producer for x in op.operands if x.producer and x.producer not in seen])
        seen.update(new)
