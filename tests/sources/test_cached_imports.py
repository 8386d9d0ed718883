import os
import stat
from dataclasses import replace

import pytest
from support import CASES

import tfviz
from tfviz import cache
from tfviz.cache import Cache, key_of
from tfviz.engine import versions
from tfviz.errors import InputError
from tfviz.sources import cached_imports, opening

GELU = (CASES / "gelu-erf.mlir").read_text()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFVIZ_CACHE", str(tmp_path / "cache"))
    return Cache().folder


@pytest.fixture
def opened(monkeypatch):
    """Opens a source as a new process would. It returns the program, and whether that had to be imported."""
    calls, real = [], opening._LoadedInWorker._import
    monkeypatch.setattr(opening._LoadedInWorker, "_import", lambda *given: calls.append(1) or real(*given))

    def open_anew(model, **choices):
        opening._open_request.cache_clear()
        calls.clear()
        return opening.open_source(model, **choices).program, bool(calls)

    return open_anew


def test_a_file_is_imported_again_only_if_something_has_changed(opened, tmp_path, monkeypatch):
    (file := tmp_path / "model.mlir").write_text(GELU)
    first, _ = opened(file)
    file.touch()
    assert opened(file) == (first, False)

    before = file.stat()
    file.write_text(GELU.replace("tf.Erf", "tf.Exp"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "tf.Exp" in opened(file)[0].ir and not opened(file)[1]
    assert opened(file, signature="main")[1]
    monkeypatch.setattr(versions, "installed", lambda package: "2.18.99")
    assert opened(file)[1]


def test_a_file_that_changes_during_its_import_is_not_kept(tmp_path, folder, monkeypatch):
    (file := tmp_path / "model.mlir").write_text(GELU)
    real = opening._LoadedInWorker._import
    monkeypatch.setattr(
        opening._LoadedInWorker, "_import", lambda *given: file.write_text(f"{GELU} ") and real(*given)
    )
    opening.open_source(file)
    assert not list(folder.iterdir())


def test_a_large_file_is_never_known_by_a_time_that_could_repeat(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES_HASHED", 1)
    (file := tmp_path / "weights").write_text("12")
    assert cache.fingerprint(file) != cache.fingerprint(file)
    monkeypatch.setattr(cache, "_TIME_STEP_SECONDS", 0)
    assert cache.fingerprint(file) == cache.fingerprint(file)


@pytest.mark.needs_hub
def test_a_hub_model_is_served_only_at_the_hubs_commit(opened):
    name = "distilbert/distilbert-base-uncased"
    first, _ = opened(name)
    assert opened(name) == (first, False)
    request = opening.as_request(name, opening.Choices())
    cached_imports.CachedImport(request).write(replace(first, revision="0" * 40, ir=""))
    assert opened(name) == (first, True)


def test_the_cache_is_private_and_drops_what_was_used_longest_ago(folder, monkeypatch):
    folder.chmod(0o777)
    monkeypatch.setenv("TFVIZ_CACHE_MB", "0.0035")
    store, keys = Cache(), [key_of(number) for number in range(4)]
    (folder / "not ours").write_bytes(bytes(10_000))
    for age, key in enumerate(keys[:3]):
        store.write(key, os.urandom(1_000))
        os.utime(folder / key, (age, age))
    store.read(keys[0], bytes)
    store.write(keys[3], os.urandom(1_000))
    store.write(key_of("too large"), os.urandom(4_000))
    assert {file.name for file in folder.iterdir()} == {keys[0], keys[2], keys[3], "not ours"}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_cache_that_is_off_or_unusable_or_anothers_keeps_nothing(opened, tmp_path, folder, monkeypatch):
    (file := tmp_path / "model.mlir").write_text(GELU)
    for name, value in (("TFVIZ_CACHE_MB", "0"), ("TFVIZ_CACHE", str(file))):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert opened(file)[1] and opened(file)[1]
    assert tfviz.survey([file], cache=False).record.rows[0].result.imported
    assert not list(folder.iterdir())
    monkeypatch.setattr(os, "getuid", lambda: 4242)
    with pytest.raises(InputError, match="belongs to another user"):
        Cache()
