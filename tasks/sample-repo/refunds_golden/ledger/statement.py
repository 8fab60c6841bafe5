from .money import show


def statement(ledger):
    """One line for each bill."""
    lines = []
    for bill_id, bill in ledger.bills.items():
        mark = " (refunded)" if bill.refunded else ""
        lines.append(f"{bill_id}. {bill.title}: {show(sum(bill.shares.values()))}{mark}")
    return "\n".join(lines)
