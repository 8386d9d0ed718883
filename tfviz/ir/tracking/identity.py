"""Tracks ops through a pass by an identity in their location, which the ops made from them inherit.

The identity is the number of the line on which the op ends. `unstamped` removes it from the result.
"""

import re

Ancestry = dict[int, tuple[int, ...]]
"""Maps the last line of each op after a pass to the last lines of the ops that it came from."""

_FIRST_NUMBER = 10**9
_LOCATED = re.compile(r" loc\((#loc\d*|unknown)\)$")
_ALIAS = re.compile(r"#loc\d*")
_STAMP = re.compile(r'loc\("tfviz#(\d+)"(?:\((#loc\d*|unknown)\))?\)')
_WRITTEN_STAMP = re.compile(r'"tfviz#\d+"(?:\((#loc\d*|unknown)\))?')
_CALLER = re.compile(r" at #loc\d*")


def stamped(text: str) -> str:
    """Returns `text` with an identity in each op's location. Line numbers are kept."""
    lines, definitions = text.rstrip("\n").split("\n"), []
    for number, line in enumerate(lines, 1):
        if line[:1] != "#" and (found := _LOCATED.search(line, max(len(line) - 32, 0))):
            alias = f"#loc{_FIRST_NUMBER + number}"
            lines[number - 1] = f"{line[: found.start()]} loc({alias})"
            definitions.append(f'{alias} = loc("tfviz#{number}"({found[1]}))')
    return "\n".join([*lines, *definitions, ""])


def unstamped(text: str) -> tuple[str, Ancestry]:
    identities: dict[str, tuple[int, ...]] = {}
    plain: dict[str, str] = {}
    lines = []
    for line in text.split("\n"):
        if line.startswith("#loc"):
            alias, _, location = line.partition(" = ")
            if stamp := _STAMP.fullmatch(location):
                identities[alias] = (int(stamp[1]),)
                if (inner := stamp[2] or "unknown") != "unknown":
                    plain[alias] = inner
                    continue
                line = f"{alias} = loc(unknown)"
            elif "#loc" in location:
                # An inlined op comes from the op in the function, and not from the call.
                parts = _ALIAS.findall(_CALLER.sub("", location))
                identities[alias] = tuple(
                    dict.fromkeys(identity for part in parts for identity in identities.get(part, ()))
                )
        lines.append(line)
    ancestry = {}
    for number, line in enumerate(lines, 1):
        if '"tfviz#' in line:
            # The argument of a block has its location written out, with no alias.
            line = lines[number - 1] = _WRITTEN_STAMP.sub(lambda stamp: stamp[1] or "unknown", line)
        if (start := line.find("#loc")) < 0:
            continue
        last = line.rfind("#loc")
        if start and line[-1] == ")" and (found := identities.get(line[last:-1])):
            ancestry[number] = found
        if start == last and start:
            alias = _ALIAS.match(line, start)[0]  # type: ignore[index]
            lines[number - 1] = line.replace(alias, plain[alias]) if alias in plain else line
        elif start != last:
            lines[number - 1] = _ALIAS.sub(lambda use: plain.get(use[0], use[0]), line)
    return "\n".join(lines), ancestry


def stamp_in(diagnostic: str) -> int:
    """Returns the identity of the op that a line of a diagnostic is about, or 0 if it has none."""
    found = re.search(r'"tfviz#(\d+)"', diagnostic)
    return int(found[1]) if found else 0
