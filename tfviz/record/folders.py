"""Removes the author's folders from the paths in files that are meant to be shared."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from tfviz.ir.parsing.syntax import quote

# Every model has files of these names, so the folder is kept: it is the model's name.
MAIN_FILES = ("saved_model.pb", "saved_model.pbtxt", "config.json")
_ROOTS = ("home", "Users", "tmp", "var", "mnt", "media", "opt", "srv", "usr", "private", "Volumes", "nfs")
_START = r"(?:(?<![\w/.~)\]}>*-])|(?<=table_)|(?<=file://)|(?<=\\0A)|(?<=\\n))"
_ANCHOR = r"(?:~\w*/|(?:\.\./)+|/)"
_NAME = r"""[^\s/"'`:,;()<>\[\]{}|*=]+"""
_SPACED_NAME = r"""[^\s/"'`:][^\n/"'`:]*"""
_PATHS = (
    # Only quotes, or a line number after it, show where a path with spaces ends.
    rf"""(?<=["'`]){_ANCHOR}(?:{_SPACED_NAME}/)+{_NAME}(?=["'`:])""",
    rf"^{_ANCHOR}(?:{_SPACED_NAME}/)+{_NAME}(?=:\d)",
    rf"{_START}{_ANCHOR}(?:{_NAME}/+)*{_NAME}",
    r"""(?<!\w)[A-Z]:(?:\\[^\n\\"'`:]*(?=\\))+\\[^\s\\"'`:]+""",
)
# Most text has no slash but those inside node names, which this finds out much faster than `_PATHS`.
_HINTS = [
    re.compile(r"/(?<![\w/]/)(?![/ ])"),
    re.compile(r"table_/"),
    re.compile(r"file://"),
    re.compile(r":\\"),
    re.compile(r"\\(?:0A|n)/"),
]
_FILE_ENDING = re.compile(r"\.[A-Za-z]\w*(?:-[\d_-]+)?\.?$")
_LINE_NUMBER = re.compile(r'"?:\d+:\d|", line \d')


def names_folders(path: str) -> bool:
    """Returns whether `path` says where the author keeps files. A relative path downwards does not."""
    return path.startswith(("/", "~", "../")) or "/../" in path


def shared_path(path: str) -> str:
    """Returns the last name of a path that names the author's folders, and any other path as it is."""
    if not names_folders(path):
        return path
    parts = [part for part in path.split("/") if part not in ("", ".", "..", "~")]
    return "/".join(parts[-2:] if parts and parts[-1] in MAIN_FILES else parts[-1:]) or "."


class FolderRemover:
    """Shortens each path in a text to its last name."""

    def __init__(self, paths: Iterable[str] = (), nodes: Callable[[], Collection[str]] = tuple) -> None:
        """`paths` are known to be file paths. `nodes` returns node names, which may only look like paths."""
        self._paths = {path for path in paths if names_folders(path)}
        self._nodes = nodes
        self._home = os.path.expanduser("~")  # noqa: PTH111
        parents = (
            str(Path(path).expanduser().absolute().parent)
            for path in self._paths
            if path[0] != "~" or path[1:2] == "/"
        )
        self._folders = {*parents, str(Path.cwd()), self._home, tempfile.gettempdir()} - {"/"}
        spellings = {spelt for folder in self._folders for spelt in (folder, quote(folder)[1:-1])}
        known = "|".join(map(re.escape, sorted(spellings | self._paths, key=len, reverse=True)))
        self._pattern = re.compile(
            "|".join([rf"{_START}(?P<known>{known})(?:/+{_NAME})*(?![\w-]| [^\s/]*/)", *_PATHS])
        )

    def __call__(self, text: str) -> str:
        if text in self._paths:
            return shared_path(text)
        if not _has_hint(text):
            return text
        return "\n".join(
            self._pattern.sub(self._shortened, line) if _has_hint(line) else line for line in text.split("\n")
        )

    def _shortened(self, match: re.Match[str]) -> str:
        path = match[0]
        if path[1:3] == ":\\":
            # MLIR prints a backslash as two, or as `\5C`.
            return path.rpartition("\\")[2].removeprefix("5C")
        root, _, rest = path.lstrip("/").partition("/")
        is_personal = path.startswith(("/home/", "/Users/", f"{self._home}/"))
        is_file = (
            not path.startswith("/")
            or match["known"]
            or _LINE_NUMBER.match(match.string, match.end())
            or (rest and (root in _ROOTS or _FILE_ENDING.search(path) or os.path.exists(path)))  # noqa: PTH110
        )
        if not is_personal and (not is_file or path in self._nodes()):
            return path
        is_home = is_personal and "/" not in rest and not path.startswith(f"{self._home}/")
        return "." if is_home or path in self._folders else shared_path(path)


def _has_hint(text: str) -> bool:
    return any(hint.search(text) for hint in _HINTS)
