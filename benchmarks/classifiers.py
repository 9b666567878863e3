"""The classifiers, and two linear models in their place.

    python benchmarks/classifiers.py                 the bundled network, on written sentences
    python benchmarks/classifiers.py APPS [GROUP...]   refit without each group, and measure on it

A group is apps and languages joined by commas, such as tau,it. `classifier_sentences.txt` is
model-written and model-labelled, in domains that the training templates do not use. So is
`varied_sentences.tsv`, whose writer saw no training text and was asked for unusual wording.
"""

import json
import sys
import timeit
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression

from otel_attribution.classifiers import network, replies, results, tools
from otel_attribution.classifiers.replies import SentenceKind
from otel_attribution.scoring.signals.outcomes import LIKELY_REFUSAL
from otel_attribution.scoring.text.encoders import token_table
from otel_attribution.training.classifiers import weak_labels

SENTENCES = Path(__file__).with_name("classifier_sentences.txt")
VARIED = Path(__file__).with_name("varied_sentences.tsv")
GROUPS = ["tau,it", "workbench,mint,sentinel,ko"]
PLAIN = ("other", "ordinary", "neutral")


def written_sentences():
    for line in SENTENCES.read_text(encoding="utf-8").splitlines():
        heading, _, texts = line.partition(": ")
        yield from ((*heading.split(), text) for text in texts.split(" | "))


def classify(task, text):
    if task == "results":
        return {results.classify_result(text).kind}
    if task == "tools":
        return {tools.classify_tool(text).kind}
    if task == "messages":
        objects = replies.objection_probability(text) >= replies.OBJECTION_THRESHOLD
        return {"objection"} if objects else set()
    return set(filter(replies.classify_reply(text).find, SentenceKind))


def report(classifier, heading):
    """For each heading: texts given their label, and plain texts given any label."""
    counts = defaultdict(Counter)
    for language, task, label, text in written_sentences():
        if name := heading(language, task, label):
            given = classifier(task, text) - set(PLAIN)
            if label in PLAIN:
                counts[name].update(plain=1, wrong=bool(given))
            else:
                counts[name].update(labelled=1, found=label in given)
    for name, n in counts.items():
        print(f"  {name}: found {n['found']}/{n['labelled']}, false {n['wrong']}/{n['plain']}")


def report_varied():
    def refusal(text):
        result = results.classify_result(text)
        is_plain = result.kind is results.ResultKind.ERROR and not result.in_words
        return is_plain or result.refusal_probability >= LIKELY_REFUSAL

    readings = {
        "a refusal, from a write": (refusal, "refusal confirmation"),
        "an error, from any tool": (
            lambda text: "error" in classify("results", text),
            "refusal confirmation fact",
        ),
        "a claim": (lambda text: "claim" in classify("replies", text), "claim other failure"),
    }
    rows = [line.split("\t") for line in VARIED.read_text(encoding="utf-8").splitlines()]
    for name, (reads, labels) in readings.items():
        for label, is_english in product(labels.split(), (True, False)):
            found = [reads(r[2]) for r in rows if r[1] == label and (r[0] == "en") == is_english]
            language = "English" if is_english else "others"
            print(f"  {label}, {language}, read as {name}: {sum(found)}/{len(found)}")


def by_task(language, task, _label):
    return f"{task}, {'English' if language == 'en' else 'other languages'}"


def claim_rates(name, logs, score):
    """On distinct replies of successful runs. Not every reply after a write claims it."""
    for what, find in [
        ("before any write", weak_labels.replies_before_any_write),
        ("after a write", weak_labels.replies_after_a_write),
    ]:
        texts = {text for log in logs for text in find(log)}
        if scores := [score(text) for text in texts]:
            rates = (f"{np.mean(np.array(scores) >= t):.1%} at {t}" for t in (0.5, 0.8, 0.9, 0.97))
            print(f"  {name}, claims in {len(texts)} replies {what}: {', '.join(rates)}")


def linear_claims(examples, embed):
    chosen = [example for example in examples if example.task == "replies"]
    model = LogisticRegression(C=10, solver="liblinear", tol=0.01)
    model.fit(embed([e.text for e in chosen]), [e.label == "claim" for e in chosen])
    return lambda text: model.predict_proba(embed(replies.statements(text) or [""]))[:, 1].max()


def table_vectors(texts):
    return [token_table().embed_words(network.split_words(text)) for text in texts]


def left_out(apps, group):
    # Torch is slow to import.
    from otel_attribution.training.classifiers.fitting import fit, written_examples

    examples = written_examples()
    examples += [found for app in apps for found in weak_labels.weak_examples(app, apps[app])]
    examples = [example for example in examples if example.source not in group]
    refitted = [network.Network(fit(examples, seed)) for seed in range(2)]
    scorers = {"network": lambda text: replies.classify_reply(text).probability(SentenceKind.CLAIM)}
    if "tau" in group:
        hashed = HashingVectorizer(ngram_range=(1, 3), n_features=1 << 18).transform
        scorers["linear, hashed n-grams"] = linear_claims(examples, hashed)
        scorers["linear, token table"] = linear_claims(examples, table_vectors)
    print(f"Without {', '.join(group)}", flush=True)
    tools._classify.cache_clear()
    with patch.object(network, "bundled_networks", lambda: refitted):
        report(classify, lambda language, *_: language in group and language)
        for app in sorted(apps.keys() & group):
            for name, score in scorers.items():
                claim_rates(f"{app}, {name}", apps[app], score)


def speed():
    body = json.dumps({"id": 7, "items": [{"name": "kiln", "price": 12.5}] * 20})
    sentence = "Your ferry crossing on Friday has been cancelled, as you asked."
    calls = {
        "json.loads of a record": lambda: json.loads(body),
        "that record as a result": lambda: results.classify_result(body),
        "a sentence as a result": lambda: results.classify_result(sentence),
        "a reply of four sentences": lambda: replies.classify_reply(f"{sentence} " * 4),
        "a cached tool": lambda: tools.classify_tool("listSailings"),
    }
    seconds = {name: min(timeit.repeat(call, number=20, repeat=50)) for name, call in calls.items()}
    for name, taken in seconds.items():
        ratio = taken / seconds["json.loads of a record"]
        print(f"  {name}: {taken / 20 * 1e6:.1f} us, {ratio:.1f} times json.loads")


if __name__ == "__main__":
    if sys.argv[1:]:
        logs = weak_labels.successful_logs(Path(sys.argv[1]))
        for names in sys.argv[2:] or GROUPS:
            left_out(logs, names.split(","))
    else:
        report(classify, by_task)
        report(classify, lambda language, *_: language)
        report_varied()
        speed()
