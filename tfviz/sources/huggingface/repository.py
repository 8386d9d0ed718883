"""The files of a checkpoint, in a local folder or on the Hub."""

import json
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePath
from typing import Any

from tfviz import engine, files, limits
from tfviz.errors import InputError, nearest
from tfviz.sources.huggingface.architectures import ARCHITECTURES
from tfviz.sources.huggingface.rate_limits import HubBusy, waiting_when_asked
from tfviz.sources.huggingface.references import CONFIG_FILE, ModelRef

_JSON_BYTES = 50 * limits.MB


def fetch(model: ModelRef, file_name: str, is_offline: bool = False) -> Path | None:
    """Returns a file's local path, downloading it unless `is_offline`. None if the checkpoint lacks it."""
    if model.kind == "folder":
        path = Path(model.location, file_name)
        return path if path.is_file() else None

    from huggingface_hub import errors

    try:
        return Path(_download(model, file_name, is_offline))
    except errors.RevisionNotFoundError:
        raise InputError(
            f"{model.location} has no branch, tag or commit {model.revision!r}. Correct it, or leave it out."
        ) from None
    except errors.GatedRepoError:
        raise InputError(
            f"{model.name} is a gated model. Accept its terms on the Hub, then run `hf auth login`."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise _unknown_model(model.name) from None
    except errors.LocalEntryNotFoundError as error:
        raise _refusal(model.name, error.__cause__) or _unreachable(model.name, file_name) from None
    except errors.EntryNotFoundError:
        return None
    except OSError as error:
        failure = InputError(f"Cannot download {file_name} of {model.name}: {error}. Try again.")
        raise _refusal(model.name, error) or failure from None


def _download(model: ModelRef, file_name: str, is_offline: bool) -> str:
    from huggingface_hub import errors, hf_hub_download

    download = partial(
        hf_hub_download, model.location, file_name, revision=model.revision, subfolder=model.subfolder
    )
    try:
        with waiting_when_asked(model.name):
            return download(local_files_only=is_offline)
    except HubBusy:
        # As for any other failure of the Hub, fall back on an earlier download.
        with suppress(errors.LocalEntryNotFoundError):
            return download(local_files_only=True)
        raise


def fetch_config(model: ModelRef) -> Path:
    path = fetch(model, CONFIG_FILE)
    if path is None:
        raise InputError(
            f"Unknown model {model.name!r}: it is not a file or a folder, and the Hub has no {CONFIG_FILE} "
            f"for it. {_suggestion(model.name)}Check the spelling, and that it is a transformers model."
        )
    return path


def commit_of(model: ModelRef) -> str:
    """Returns the commit that a Hub model's name now stands for. Runs in the worker."""
    # The folder of a download is named for its commit.
    return fetch_config(model).parents[len(PurePath(model.subfolder).parts)].name


def current_commit(model: ModelRef) -> str:
    """Returns `commit_of`, by way of the engine. Only that has the Hub's client."""
    function, seconds = f"{__name__}:commit_of", limits.IMPORT_SECONDS
    return engine.call(function, model, returns=str, timeout=seconds, needs=engine.Libraries.NONE)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(files.read_text(path, _JSON_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Save or download it again.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object. Save or download it again.")
    return content


def _refusal(name: str, error: BaseException | None) -> InputError | None:
    """Returns the error to show for the Hub's response, or None if the Hub did not answer."""
    response = getattr(error, "response", None)
    if response is None:
        return None
    status, said = response.status_code, response.headers.get("X-Error-Message", "")[:300].rstrip(".")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND) or (
        status == HTTPStatus.FORBIDDEN and not said
    ):
        return _unknown_model(name)
    advice = {
        HTTPStatus.FORBIDDEN: "Use a token that may read this model: `hf auth login`.",
        HTTPStatus.TOO_MANY_REQUESTS: "That is its rate limit: wait, or raise it with `hf auth login`.",
    }.get(status, "Try again later.")
    return InputError(f"The Hub answered {status} for {name}{f': {said}' if said else ''}. {advice}")


def _unknown_model(name: str) -> InputError:
    return InputError(
        f"Unknown model {name!r}: it is not a file, a folder, an architecture, or a Hub model that you "
        f"can read. {_suggestion(name)}Check the spelling; for a private model, run `hf auth login`."
    )


def _unreachable(name: str, file_name: str) -> InputError:
    return InputError(
        f"{name!r} is not a file, a folder or an architecture, or its {file_name} is not downloaded yet, "
        f"and the Hub cannot be reached. {_suggestion(name)}Check the network and HF_HUB_OFFLINE, "
        "or give a local folder or an architecture name such as `bert`."
    )


def _suggestion(name: str) -> str:
    similar = [] if "/" in name else nearest(name, ARCHITECTURES)
    return f"The nearest architectures: {', '.join(similar)}. " if similar else ""
