import gc
import os
import shutil
import signal
import sys
from functools import cache
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The same kernels on every CPU, as in the worker.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
# As in the worker. Otherwise the order of the tests would decide which Keras `tf.keras` is.
os.environ["TF_USE_LEGACY_KERAS"] = "1"
# As `filterwarnings` does in this process: a slip that tfviz would survive must fail the test.
os.environ["PYTHONWARNINGS"] = "error:tfviz internal error"
# The tests start about a hundred processes, and each would compile tfviz again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Huge pages spare those processes many page faults, and the cores are busy enough without more threads.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Until the tests are collected, when it is switched on again.
gc.disable()
# A shell starts background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def has_browser():
    from browsing import installed_chromium
    from playwright.sync_api import sync_playwright

    if installed_chromium():
        return True
    with sync_playwright() as playwright:
        return Path(playwright.chromium.executable_path).exists()


def has_mlir_opt():
    from tfviz.engine import tools

    return tools.find(tools.MLIR_OPT) is not None


@cache
def has_hub():
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download("google-bert/bert-base-cased", "config.json", force_download=True)
    except (OSError, ValueError):
        return False
    return True


NEEDS = {
    "needs_firefox": lambda: shutil.which("firefox-esr"),
    "needs_browser": has_browser,
    "needs_mlir_opt": has_mlir_opt,
    "needs_hub": has_hub,
}


def pytest_collection_modifyitems(items):
    """Tests are handed out by file, and a slow file at the end would leave the other cores idle."""
    slow = ("test_guides.py", "test_notebooks.py", "views")
    items.sort(key=lambda item: set(slow).isdisjoint(item.path.parts))


def pytest_collection_finish():
    """TensorFlow's millions of objects live to the end, so searching them for garbage only costs time."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def pytest_runtest_setup(item):
    """Skip a test where the machine lacks what it needs. CI sets TFVIZ_NEVER_SKIP."""
    if not os.environ.get("TFVIZ_NEVER_SKIP"):
        for marker, is_met in NEEDS.items():
            if item.get_closest_marker(marker) and not is_met():
                pytest.skip(marker.replace("_", " "))


@pytest.fixture(autouse=True, scope="session")
def private_survey_cache(tmp_path_factory):
    os.environ["TFVIZ_CACHE"] = str(tmp_path_factory.mktemp("cache"))
