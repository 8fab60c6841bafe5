from shapes import area


def test_it():
    assert area(2, 5) == 10
