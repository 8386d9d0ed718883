"""A Griffe extension that shows the `Example:` section of a docstring as code."""

import re
import textwrap
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^Example:\n((?:(?:    .*)?\n?)+)", re.MULTILINE)


class ExamplesAsCode(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _EXAMPLE.sub(
                lambda found: f"```python\n{textwrap.dedent(found[1]).strip()}\n```\n", obj.docstring.value
            )
