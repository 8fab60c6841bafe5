from collections import Counter
from dataclasses import dataclass

from .money import split


@dataclass
class Bill:
    title: str
    payer: str
    shares: dict
    refunded: bool = False


class Ledger:
    def __init__(self):
        self.bills = {}

    def add(self, title, cents, payer, people):
        """Book a bill that one person paid for several, and return its id."""
        bill_id = len(self.bills) + 1
        shares = dict(zip(people, split(cents, len(people)), strict=True))
        self.bills[bill_id] = Bill(title, payer, shares)
        return bill_id

    def refund(self, bill_id):
        bill = self.bills[bill_id]
        if bill.refunded:
            raise ValueError(f"bill {bill_id} is already refunded")
        bill.refunded = True

    def balance(self, person):
        """What a person is owed. It is negative if they owe."""
        totals = Counter()
        for bill in self.bills.values():
            if bill.refunded:
                continue
            totals[bill.payer] += sum(bill.shares.values())
            totals.subtract(bill.shares)
        return totals[person]
