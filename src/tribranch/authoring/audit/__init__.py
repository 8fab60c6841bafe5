"""Finding what is wrong with a task, by running it."""

from tribranch.authoring.audit.auditor import audit
from tribranch.inventory.findings import Audit, Finding

__all__ = ["Audit", "Finding", "audit"]
