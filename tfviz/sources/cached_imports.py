"""Keeps imported programs in the cache, so that a second command on a model does not load the model."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfviz import limits
from tfviz.cache import Cache, fingerprint, key_of
from tfviz.engine import versions
from tfviz.errors import InputError, TfvizError
from tfviz.sources.huggingface import current_commit
from tfviz.sources.program import Program
from tfviz.sources.recognition import files_of
from tfviz.sources.request import Request


class CachedImport:
    """The cache's entry for one request. A cache that cannot be used costs nothing but time."""

    def __init__(self, request: Request) -> None:
        self._request, self._cache, self._key = request, None, ""
        if limits.cache_bytes() and request.format != "mlir-text":
            engine_versions = versions.of_engine()
            with suppress(InputError, OSError, UnicodeError):
                self._content = self._read_content()
                self._key, self._cache = (
                    key_of(replace(request, stamp=""), self._content, engine_versions),
                    Cache(),
                )

    def read(self) -> Program | None:
        """Returns the program, if the model is the same as when it was kept."""
        program = self._cache.read(self._key, Program) if self._cache else None
        model = self._request.model
        if program is None or model is None or model.kind != "hub":
            return program
        try:
            return program if current_commit(model) == program.revision else None
        except InputError:
            raise
        except TfvizError:
            return None

    def write(self, program: Program) -> None:
        """Keeps the program, unless the files changed while they were imported."""
        with suppress(InputError, OSError):
            if self._cache and self._read_content() == self._content:
                self._cache.write(self._key, program)

    def _read_content(self) -> list[object]:
        found = files_of(Path(self._request.location)) if self._request.location else []
        return [(str(file), fingerprint(file)) for file in found]
