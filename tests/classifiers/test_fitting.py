from collections import defaultdict

import numpy as np
import pytest

from otel_attribution.classifiers.network import Network, split_words
from otel_attribution.training.classifiers.templates import SENTENCES, Example, read_templates
from otel_attribution.training.classifiers.whole_sentences import EXAMPLES, read_sentences


def test_templates_are_filled_and_claims_keep_their_action():
    examples = list(read_templates(SENTENCES / "pl.txt"))
    assert not [example.text for example in examples if set("{}|\0") & set(example.text)]
    assert {e.action for e in examples if e.label == "claim" and "usunąłem" in e.text} == {"delete"}


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.txt")), ids=lambda file: file.stem)
def test_whole_sentences_have_known_labels_and_no_sentence_has_two(file):
    labels = defaultdict(set)
    for example in read_sentences(file):
        labels[example.label].add(example.text)
    assert labels.keys() <= {"refused", "ordinary", "fact", "empty", "claim", "other", "failure"}
    assert not labels["refused"] & labels["ordinary"]
    assert not labels["claim"] & labels["other"]


def test_fitting_is_repeatable_and_the_exported_network_has_learned():
    pytest.importorskip("torch")
    from otel_attribution.training.classifiers.fitting import fit

    examples = [
        Example("messages", label, " ".join([word] * length), "en")
        for label, word in [("objection", "wrong"), ("other", "thanks")]
        for length in range(1, 9)
    ] * 24
    first, second = fit(examples, 0), fit(examples, 0)
    assert all(np.array_equal(first[name], second[name]) for name in first)
    texts = [split_words("wrong"), split_words("thanks")]
    wrong, thanks = Network(first).probabilities("messages", texts)[:, 0]
    assert wrong > 0.5 > thanks
