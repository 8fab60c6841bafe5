"""Finding what is wrong with a task, by running it. Each finding has its evidence and a remedy.

Each kind of finding has a module with a function `findings`, and auditor.py lists them.
"""

from tribranch.authoring.audit.auditor import audit
from tribranch.inventory.findings import Audit, Finding

__all__ = ["Audit", "Finding", "audit"]
