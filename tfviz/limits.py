"""Every limit on size, nesting and time. docs/reference/limits.md explains them."""

import math
import os

from tfviz.errors import InputError

MB = 1_000_000

# Protocol buffers cannot be larger, and MLIR text of this size needs about 10 GB to parse.
SOURCE_FILE_BYTES = 2_147 * MB
# The size of a log without its weights.
LOG_BYTES = 105 * MB
# The size of MLIR text without its weights.
WEIGHTLESS_IR_BYTES = 200 * MB
# A larger TOSA flatbuffer stores its weights after the flatbuffer itself.
FLATBUFFER_BYTES = 2**31 - 1
# TFLite's converter takes the weights in one protocol buffer.
TFLITE_WEIGHT_BYTES = 2_000 * MB
# Calibration data is copied to a temporary file, and an iterator of it may never end.
CALIBRATION_BYTES = 20_000 * MB
CALIBRATION_SAMPLES = 100_000
# A survey checks a model with more weights than this on a shrunken config.
SURVEYED_WEIGHT_BYTES = 2_000 * MB
# The size of a saved lowering after decompression.
SAVED_RECORD_BYTES = 4_000 * MB
BACKEND_BYTES = 1 * MB
# The compressed lowerings that a survey keeps, and the explorers that its report embeds.
KEPT_LOWERING_BYTES = 20 * MB
REPORTED_EXPLORER_BYTES = 20 * MB
# A constant with more elements is left out of saved and exported files.
SHARED_ELEMENTS = 64
# Regions inside regions, and pipelines inside pipelines.
NESTING_DEPTH = 100
PASSES = 1_000
# A worker that has grown past this is replaced once its call returns.
IDLE_WORKER_BYTES = 1_000 * MB

IMPORT_SECONDS = 900.0
RUN_SECONDS = 1_800.0
# How long the download of one file may wait for a rate limit. The Hub renews its quotas every five minutes.
HUB_WAIT_SECONDS = 310.0
_DEFAULT_PASS_SECONDS = 120.0
CACHE_SETTING = "TFVIZ_CACHE_MB"
_DEFAULT_CACHE_MB = 2_000


def pass_seconds() -> float:
    """Returns the time that one pass may take: `TFVIZ_PASS_TIMEOUT`, or two minutes."""
    setting = os.environ.get("TFVIZ_PASS_TIMEOUT") or _DEFAULT_PASS_SECONDS
    if not 0 < (seconds := _number(setting)) < math.inf:
        raise InputError(f"TFVIZ_PASS_TIMEOUT is {setting!r}. Set it to a positive number of seconds.")
    return seconds


def cache_bytes() -> int:
    """Returns the size that the cache may have: `TFVIZ_CACHE_MB`, or 2 GB. With 0, it is off."""
    setting = os.environ.get(CACHE_SETTING) or _DEFAULT_CACHE_MB
    if not 0 <= (megabytes := _number(setting)) < math.inf:
        raise InputError(f"{CACHE_SETTING} is {setting!r}. Set it to a number of MB, or to 0 for no cache.")
    return int(megabytes * MB)


def _number(setting: str | float) -> float:
    """Returns the setting as a number, or NaN if it is none."""
    try:
        return float(setting)
    except ValueError:
        return math.nan
