from ledger import Ledger, statement


def test_even_split():
    ledger = Ledger()
    ledger.add("lunch", 900, "ana", ["ana", "bo", "cy"])
    assert [ledger.balance(person) for person in ("ana", "bo", "cy")] == [600, -300, -300]


def test_statement():
    ledger = Ledger()
    ledger.add("taxi", 1250, "bo", ["ana", "bo"])
    assert statement(ledger) == "1. taxi: 12.50"
