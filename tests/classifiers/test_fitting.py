import numpy as np
import pytest

from otel_attribution.classifiers.network import Network
from otel_attribution.training.classifiers.templates import SENTENCES, Example, read_templates


def test_templates_are_filled_and_claims_keep_their_action():
    examples = list(read_templates(SENTENCES / "pl.txt"))
    assert not [example.text for example in examples if set("{}|\0") & set(example.text)]
    assert {e.action for e in examples if e.label == "claim" and "usunąłem" in e.text} == {"delete"}


def test_fitting_is_repeatable_and_the_exported_network_has_learned():
    pytest.importorskip("torch")
    from otel_attribution.training.classifiers.fitting import fit

    examples = [
        Example("messages", label, " ".join([word] * length), "en")
        for label, word in [("objection", "wrong"), ("other", "thanks")]
        for length in range(1, 9)
    ] * 24
    first, second = fit(examples), fit(examples)
    assert all(np.array_equal(first[name], second[name]) for name in first)
    predict = Network(first).predict
    assert predict("messages", "wrong")["objection"] > 0.5
    assert predict("messages", "thanks")["objection"] < 0.5
