"""Every limit on size, nesting and time. docs/limits.md explains them."""

import math
import os

from tfviz.errors import InputError

MB = 1_000_000

# Protocol buffers cannot be larger, and MLIR text of this size needs about 10 GB to parse.
SOURCE_FILE_BYTES = 2_147 * MB
# A log once its weights are taken out.
LOG_BYTES = 105 * MB
# MLIR text once its weights are taken out.
WEIGHTLESS_IR_BYTES = 200 * MB
# Past this, a TOSA flatbuffer keeps its weights behind its end.
FLATBUFFER_BYTES = 2**31 - 1
# A survey checks a model with more weights than this on a shrunken config.
SURVEYED_WEIGHT_BYTES = 2_000 * MB
# A saved lowering, unpacked.
SAVED_RECORD_BYTES = 4_000 * MB
BACKEND_BYTES = 1 * MB
# The lowerings that a survey keeps, packed, and the explorers that its report makes of them.
KEPT_LOWERING_BYTES = 20 * MB
REPORTED_EXPLORER_BYTES = 20 * MB
# A constant with more elements is left out of all that is made for sharing.
SHARED_ELEMENTS = 64
# Regions inside regions, and pipelines inside pipelines.
NESTING_DEPTH = 100
PASSES = 1_000
# A worker that has grown past this is replaced once its call returns.
IDLE_WORKER_BYTES = 1_000 * MB

IMPORT_SECONDS = 900.0
RUN_SECONDS = 1_800.0
# For one file. The Hub renews its quotas every five minutes.
HUB_WAIT_SECONDS = 310.0
_DEFAULT_PASS_SECONDS = 120.0


def pass_seconds() -> float:
    """The time that one pass may take: `TFVIZ_PASS_TIMEOUT`, or two minutes."""
    setting = os.environ.get("TFVIZ_PASS_TIMEOUT") or _DEFAULT_PASS_SECONDS
    try:
        seconds = float(setting)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"TFVIZ_PASS_TIMEOUT is {setting!r}. Set it to a positive number of seconds.")
    return seconds
