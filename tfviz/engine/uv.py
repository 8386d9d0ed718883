"""Runs uv, with the user's index and proxy settings, to make the engine's environment."""

import configparser
import os
import re
import select
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tfviz import files
from tfviz.engine.process import kill_all, process_tree, tethered

Report = Callable[[str, int], None]
"""Takes a new line of uv's, or "" if there is none, and the number of bytes that uv has written."""

_POLL_SECONDS = 0.5
_LONGEST_REASON = 1_200
# The first variable of each takes pip's value, unless the user has set any of them.
_VARIABLES_OF_PIP_SETTING = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_INDEX", "UV_EXTRA_INDEX_URL"),
    "find-links": ("UV_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "timeout": ("UV_HTTP_TIMEOUT",),
    "retries": ("UV_HTTP_RETRIES",),
    "keyring-provider": ("UV_KEYRING_PROVIDER",),
}
# These describe the user's own environment, and would change the engine's.
_NOT_FOR_THE_ENGINE = re.compile(
    r"UV_(PYTHON|(PIP_)?SYSTEM_PYTHON|(BUILD_)?CONSTRAINT|OVERRIDE|EXCLUDE|PROJECT\w*|WORKING_DIR\w*|VENV_\w+"
    r"|COMPILE_BYTECODE|REQUIRE_HASHES)|VIRTUAL_ENV|CONDA_PREFIX"
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_MILESTONE = re.compile(r"(Download(ing|ed)|Prepared|Installed) ")


class UvFailure(Exception):
    """uv ended with an error. The message is uv's own, without credentials."""

    @property
    def is_disk_full(self) -> bool:
        return bool(
            re.search(
                "No space left|quota exceeded|File too large|File size limit", " ".join(str(self).split())
            )
        )


class Uv:
    """The program uv. It runs in `folder`, so that no settings file in the user's working folder counts."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._pip = folder, pip_settings()
        self._variables = uv_variables(self._pip)
        self._has_no_index = self._pip.get("no-index", "").lower() in ("1", "true", "yes", "on")

    @property
    def index(self) -> str:
        """Where the packages come from, in words."""
        names = ("UV_FIND_LINKS",) if self._has_no_index else _VARIABLES_OF_PIP_SETTING["index-url"]
        address = next(filter(None, map(self._variables.get, names)), "")
        return _CREDENTIALS.sub("", address) or "PyPI, or the index in your uv.toml"

    def find_python(self, versions: Sequence[str]) -> str | None:
        """Returns an installed Python of one of these `versions`, or None."""
        if f"{sys.version_info.major}.{sys.version_info.minor}" in versions:
            return sys.executable
        for version in reversed(versions):
            with suppress(UvFailure):
                arguments = ["python", "find", "--system", "--no-project", "--no-python-downloads", version]
                return self._run(arguments, lambda line, written: None)[-1]
        return None

    def make_environment(self, place: Path, python: str, report: Report) -> None:
        """Makes an empty environment. If `python` is only a version, uv downloads that Python."""
        self._variables.setdefault("UV_PYTHON_INSTALL_DIR", str(self._folder / "python"))
        try:
            self._run(["venv", "--relocatable", "--no-project", "--python", python, str(place)], report)
        except UvFailure as failure:
            if Path(python).is_absolute():
                raise
            raise UvFailure(
                f"it needs Python {python}, which uv could not download. Put that Python on PATH, for "
                f"example with conda or your system's packages. uv said: {failure}"
            ) from None

    def install(self, place: Path, pins: Path, report: Report) -> None:
        # With wheels alone, no package's build script runs.
        flags = ["--no-deps", "--only-binary=:all:", *(["--no-index"] if self._has_no_index else [])]
        # uv would split a path with a space in it.
        (place / pins.name).write_bytes(pins.read_bytes())
        listed = f"{place.name}/{pins.name}"
        self._run(["pip", "install", "--python", str(place / "bin" / "python"), *flags, "-r", listed], report)

    def _run(self, arguments: list[str], report: Report) -> list[str]:
        """Returns the lines that uv printed."""
        from uv import find_uv_bin

        process = psutil.Popen(
            tethered([find_uv_bin(), "--color=never", *arguments]),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            cwd=self._folder,
            env=self._variables,
            start_new_session=True,
        )
        lines: list[str] = []
        written = 0
        try:
            while True:
                line = ""
                if select.select([process.stdout], [], [], _POLL_SECONDS)[0]:
                    if not (read := process.stdout.readline()):
                        break
                    lines.append(line := _CREDENTIALS.sub("", read.decode(errors="replace").strip()))
                # macOS does not count a process's writes.
                with suppress(psutil.Error, AttributeError):
                    written = max(written, sum(each.io_counters().write_chars for each in process.children()))
                report(line if _MILESTONE.match(line) else "", written)
            process.wait()
        finally:
            if process.returncode is None:
                kill_all(running := process_tree(process.pid))
                psutil.wait_procs(running, _POLL_SECONDS)
            process.wait()
            process.stdout.close()
        if process.returncode:
            said = " ".join(line for line in lines if not _MILESTONE.match(line) and line[:6] != "Using ")
            raise UvFailure(said[-_LONGEST_REASON:] or f"uv ended with status {process.returncode}")
        return lines


def pip_settings() -> dict[str, str]:
    """Returns the settings that `pip install` would use here. uv reads neither pip's files nor PIP_*."""
    import platformdirs

    shared = platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    own = ["~/.pip", "~/.config/pip", platformdirs.user_config_dir("pip")]
    named = Path(os.environ.get("PIP_CONFIG_FILE", "")).expanduser()
    folders = [*shared, "/etc", *(() if named.is_file() else own), sys.prefix]
    paths = [*(Path(folder, "pip.conf").expanduser() for folder in folders), named]
    parser = configparser.RawConfigParser(strict=False)
    for path in paths if str(named) != os.devnull else ():
        if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113  (Path raises without access)
            try:
                parser.read_string(files.decoded(path.read_bytes() + b"\n"), str(path))
            except configparser.Error:
                raise UvFailure(f"pip's settings in {path} cannot be read. Correct that file") from None
    pairs = [
        pair for name in ("global", "install") if parser.has_section(name) for pair in parser.items(name)
    ]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {
        name.lower().replace("_", "-").removeprefix("--").removeprefix("default-"): value
        for name, value in pairs
    }


def uv_variables(pip: dict[str, str]) -> dict[str, str]:
    """Returns the environment for uv: the user's own variables, and then what follows from `pip`."""
    variables = {name: text for name, text in os.environ.items() if not _NOT_FOR_THE_ENGINE.fullmatch(name)}
    for setting, names in _VARIABLES_OF_PIP_SETTING.items():
        if (value := pip.get(setting, "").strip()) and not any(map(variables.get, names)):
            variables[names[0]] = _in_uv_spelling(setting, value)
    if proxy := pip.get("proxy"):
        variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy)
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        variables.setdefault("SSL_CERT_FILE", bundle)
    if pip.get("extra-index-url"):
        # pip looks for a version on every index, and uv only on the first that has the package.
        variables.setdefault("UV_INDEX_STRATEGY", "unsafe-first-match")
    # pip trusts the system's certificates, where a company's proxy has its own.
    variables.setdefault("UV_SYSTEM_CERTS", "true")
    return {name: value for name, value in variables.items() if value}


def _in_uv_spelling(setting: str, value: str) -> str:
    if setting == "timeout":
        return value.partition(".")[0]
    if setting == "keyring-provider":
        return value if value == "subprocess" else ""
    if setting in ("cert", "client-cert"):
        return str(Path(value).expanduser().absolute())
    if setting == "find-links":
        # pip passes over a folder that does not exist, and uv stops at it.
        places = [word if "://" in word else Path(word).expanduser().absolute() for word in value.split()]
        return ",".join(str(place) for place in places if isinstance(place, str) or place.exists())
    return " ".join(value.split())
