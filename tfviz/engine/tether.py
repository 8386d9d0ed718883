"""Runs a program that is not tfviz's own, and ends it when the process that wants it dies."""

import signal
import subprocess
import sys

from tfviz.engine.process import end_with

if __name__ == "__main__":
    end_with(int(sys.argv[1]))
    if (status := subprocess.call(sys.argv[2:])) < 0:
        sys.exit(f"It was ended: {signal.strsignal(-status)}")
    sys.exit(status)
