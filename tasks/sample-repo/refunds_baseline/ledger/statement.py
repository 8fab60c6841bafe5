from .money import show


def statement(ledger):
    """One line for each bill."""
    lines = []
    for bill_id, bill in ledger.bills.items():
        lines.append(f"{bill_id}. {bill.title}: {show(sum(bill.shares.values()))}")
    return "\n".join(lines)
