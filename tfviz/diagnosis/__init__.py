"""Why each op is left: findings, the probes that give their evidence, and reproducers."""

from tfviz.diagnosis.causes.order import diagnose
from tfviz.diagnosis.failed_passes import explain_failed_pass
from tfviz.diagnosis.file_repairs import with_repair_advice
from tfviz.diagnosis.realized import diagnose_realized

__all__ = ["diagnose", "diagnose_realized", "explain_failed_pass", "with_repair_advice"]
