import pytest
from ledger import Ledger, statement


@pytest.mark.parametrize(("cents", "owed"), [(100, [34, 33, 33]), (101, [34, 34, 33]), (1, [1, 0, 0])])
def test_uneven_split(cents, owed):
    ledger = Ledger()
    ledger.add("tea", cents, "dee", ["cy", "ana", "bo"])
    assert [-ledger.balance(person) for person in ("cy", "ana", "bo")] == owed
    assert ledger.balance("dee") == cents


@pytest.fixture
def ledger():
    ledger = Ledger()
    ledger.add("tea", 100, "ana", ["ana", "bo", "cy"])
    ledger.add("taxi", 800, "bo", ["ana", "bo"])
    return ledger


def test_refund_reverses_one_bill(ledger):
    ledger.refund(1)
    assert [ledger.balance(person) for person in ("ana", "bo", "cy")] == [-400, 400, 0]


def test_refund_is_shown(ledger):
    ledger.refund(2)
    assert statement(ledger) == "1. tea: 1.00\n2. taxi: 8.00 (refunded)"


def test_bad_refunds(ledger):
    ledger.refund(1)
    with pytest.raises(ValueError):
        ledger.refund(1)
    with pytest.raises(KeyError):
        ledger.refund(3)
