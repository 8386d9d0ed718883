"""Takes the author's folders out of what is made to be shared."""

import html
import json
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from tfviz.record.model import Record

# For a record from another machine, whose folders this one does not know.
_PERSONAL = r"/(?:home|Users)/[^/\s\"]+/"


def without_folders(records: Sequence[Record]) -> Callable[[bytes], bytes]:
    """Edits HTML or JSON, so that each path of the records, and any in the home folder, is relative."""
    paths = [text for one in records for text in (one.source, *(step.tool for step in one.steps))]
    paths += [one.backend.file for one in records if one.backend]
    folders = {str(PurePath(path).parent) for path in paths if PurePath(path).is_absolute()}
    folders |= {str(Path.cwd()), os.path.expanduser("~"), tempfile.gettempdir()}  # noqa: PTH111
    spellings = {
        one
        for folder in folders
        if len(folder) > 1
        for one in (folder, json.dumps(folder, ensure_ascii=False)[1:-1], html.escape(folder))
    }
    known = (re.escape(f"{folder}/") for folder in sorted(spellings, key=len, reverse=True))
    # A slash after a letter lies inside the name of a node.
    pattern = re.compile(f"(?:(?<![\\w/.-])|(?<=\\\\n))(?:{'|'.join([*known, _PERSONAL])})".encode())
    starts = {
        f"/{folder.split('/')[1]}/".encode()
        for folder in (*spellings, "/home/", "/Users/")
        if folder[0] == "/"
    }
    return lambda content: pattern.sub(b"", content) if any(start in content for start in starts) else content
