from wordcount import count


def test_plain_words():
    assert count("a b a") == {"a": 2, "b": 1}


def test_case_and_punctuation():
    assert count("The end, the END.") == {"the": 2, "end": 2}


def test_apostrophes():
    assert count("'Don't,' he said") == {"don't": 1, "he": 1, "said": 1}


def test_other_scripts():
    assert count("Été, été 42!") == {"été": 2, "42": 1}
