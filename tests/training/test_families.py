"""Each family of evidence has its own threshold, set on whole conversations."""

from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution.bundle import load_bundle, save_bundle
from otel_attribution.demo.app import new_provider, play
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.schemas.steps import History, PastMessage
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.training.cross_validation import cross_extract, mark_groups
from otel_attribution.training.examples import LabeledRun, prepare_examples
from otel_attribution.training.synthetic.faults import inject
from tests.support.shop import cause, fitted, reports, shop_run
from tests.support.spans import only_run

OLD_BUNDLE = Path(__file__).parents[1] / "formats" / "bundle-1"


def test_a_heavy_tail_in_time_hides_no_fault_in_cost():
    def slow(run, seconds):
        run.steps[2].end_ns += int(seconds * 1e9)
        return LabeledRun(run, True)

    bundle = fitted([slow(shop_run(n), 10 ** (n % 4) * (n < 8)) for n in range(110)])
    assert cause(reports(bundle, [shop_run(500, tokens=200)])[0]) == (1, "output_tokens")


def test_an_action_that_is_sometimes_costly_hides_no_peak():
    def run(number, tokens):
        made = shop_run(number, tokens=1000 if number % 12 == 0 else 20)
        made.steps[-1].output_tokens = tokens
        return made

    rng = Random(0)
    bundle = fitted([LabeledRun(run(n, int(rng.lognormvariate(4.5, 1))), True) for n in range(110)])
    usual, blown_up = reports(bundle, [run(504, 300), run(501, 8000)])
    assert (usual.anomalous, cause(blown_up)) == (False, (3, "output_tokens"))


def turns(count, with_id):
    for number in range(3 * count):
        opening = shop_run(number - number % 3).task
        history = History((PastMessage("user", opening),) * bool(number % 3))
        chat = f"chat {number // 3}" if with_id else None
        yield replace(shop_run(number), conversation_id=chat, history=history)


@pytest.mark.parametrize("with_id", [True, False])
def test_the_turns_of_a_conversation_are_held_out_together(with_id):
    runs = [LabeledRun(run, True) for run in turns(8, with_id)]
    examples, vae = prepare_examples(runs, name_encoder("table")), load_bundle().extractor.vae
    mark_groups(examples)
    assert [example.conversation for example in examples] == [n // 3 for n in range(24)]
    folds = {}
    for each in cross_extract(examples, lambda _: vae, seed=0):
        folds.setdefault(each.example.conversation, {}).setdefault(id(each.example), set())
        folds[each.example.conversation][id(each.example)].add(each.fold)
    assert all(set.intersection(*own.values()) for own in folds.values())


def test_the_supported_rate_counts_conversations():
    warnings = []
    bundle = fitted(turns(9, with_id=True), warn=warnings.append)
    assert "needs 99 healthy conversations; 9 support only 10.00%" in warnings[0]
    assert bundle.manifest.calibration.false_alarm_rate == pytest.approx(0.1)


def test_one_id_on_every_run_is_no_conversation():
    runs = [replace(shop_run(number), conversation_id="batch") for number in range(19)]
    assert fitted(runs).manifest.calibration.false_alarm_rate == pytest.approx(0.05)


@pytest.mark.parametrize("signal", ["output_tokens", "latency"])
def test_one_unlabelled_fault_is_set_aside_and_listed_with_the_reason(tmp_path, signal):
    def faulty(number):
        run = shop_run(number, tokens=2000 if signal == "output_tokens" else None)
        run.steps[2].end_ns += 100 * 10**9 * (signal == "latency")
        return run

    runs = [LabeledRun(shop_run(number), None) for number in range(110)]
    runs.append(LabeledRun(faulty(200), None, trace_id="ab" * 16))
    warnings = []
    save_bundle(fitted(runs, warn=warnings.append), tmp_path)
    assert warnings[-1].endswith(f"{'ab' * 16} ({signal})")
    assert f"| {'ab' * 16} | `{signal}` |" in (tmp_path / "README.md").read_text()
    assert reports(load_bundle(tmp_path), [faulty(500)])[0].root_cause.signal == signal


@pytest.mark.parametrize("fault", ["token blow-up", "latency blow-up", "wrong tool"])
def test_a_bundle_of_format_1_flags_plain_faults_by_migrated_thresholds(fault):
    exporter, runs = InMemorySpanExporter(), []
    tracer = new_provider(SimpleSpanProcessor(exporter), seed=0).get_tracer("families")
    for seed in range(10):
        exporter.clear()
        play(tracer, seed=seed)
        runs.append(only_run(map(from_sdk, exporter.get_finished_spans())))
    made = [inject(run, fault, Random(0)) for run in runs]
    found = reports(load_bundle(OLD_BUNDLE), [each.run for each in made if each])
    assert sum(report.anomalous for report in found) >= 0.8 * len(found) > 4
