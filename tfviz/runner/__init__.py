"""Source in, record out: import, compile, diagnose, check and write."""

from tfviz.progress import Progress
from tfviz.runner.job import Job
from tfviz.runner.runs import Run, opened, run, run_for_check

__all__ = ["Job", "Progress", "Run", "opened", "run", "run_for_check"]
