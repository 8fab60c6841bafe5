from .book import Ledger
from .statement import statement

__all__ = ["Ledger", "statement"]
