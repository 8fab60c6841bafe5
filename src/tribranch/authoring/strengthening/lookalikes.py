"""Look-alikes: a check with its words or numbers renamed throughout. `title("ox") == "Ox"` gives `title("ab") == "Ab"`.

One is kept if golden passes it, the baseline does not, and it takes golden nowhere that the check itself does not.
So it asks for nothing new.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

from tribranch.authoring.strengthening.bench import Bench, Variant, differ, settled
from tribranch.authoring.strengthening.values import new_words, nudged, renamed, words_in
from tribranch.languages.cases import Answer

_MOST_WORDS = 8


def lookalikes(bench: Bench, models: Sequence[Variant], keywords: Set[str]) -> dict[Variant, list[Variant]]:
    """For each model that tells golden from the baseline, its look-alikes: the least like it first.

    The `keywords` stay as they are, since the fix may be about those very words.
    """
    proposed = {model: list(_proposed(model, keywords)) for model in models}
    variants = [variant for model in models for variant in (model, *proposed[model])]
    golden = bench.try_on(bench.golden, variants, trace=True)
    passing = [variant for variant in variants if settled(variant, golden.outcomes[variant])]
    baseline = bench.try_on(bench.baseline, passing).outcomes
    telling = {variant for variant in passing if differ(golden.outcomes[variant], baseline[variant])}
    found = {}
    for model in filter(telling.__contains__, models):
        # Of several forms of one check, only the first may run code that fills a cache.
        known = set().union(*(golden.lines[other] for other in models if other.family == model.family))
        alike = [
            variant for variant in proposed[model] if variant in telling and golden.lines[variant] <= known
        ]
        # An answer that is asked of golden could be that of an input which no longer makes sense.
        foreseen = [variant for variant in alike if not variant.is_question]
        found[model] = foreseen or list(filter(None, (settled(one, golden.outcomes[one]) for one in alike)))
    return found


def _proposed(model: Variant, keywords: Set[str]) -> Iterator[Variant]:
    """Each with the answer that the same change makes of the model's, and as a question to golden."""
    for change in _changes(model, keywords):
        variant = replace(
            model, values=change(model.values), answer=model.answer and Answer(change(model.answer.value))
        )
        if variant.inputs == model.inputs:
            continue
        yield variant
        if model.case.can_ask:
            values = [
                variant.values[at] if at in model.case.inputs else old for at, old in enumerate(model.values)
            ]
            yield replace(model, values=tuple(values), answer=None, is_question=True)


def _changes(model: Variant, keywords: Set[str]) -> Iterator[Callable[[Any], Any]]:
    """All words at once, and then each alone. One that stands in both input and answer is the likeliest to be free."""
    counts = Counter(words_in([model.values, model.answer and model.answer.value]))
    free = [word for word in dict.fromkeys(words_in(model.inputs)) if word not in keywords]
    free.sort(key=lambda word: (counts[word] < 2, word.isdigit(), -len(word)))
    names = new_words(free, {*counts, *keywords})
    echoed = {word: new for word, new in names.items() if counts[word] > 1}
    choices = [names, echoed, *({word: new} for word, new in list(names.items())[:_MOST_WORDS])]
    for choice in {tuple(choice): choice for choice in choices if choice}.values():
        yield partial(renamed, names=choice)
    yield nudged
