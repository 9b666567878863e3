"""A small, steady app whose runs can be changed by keyword, and calibration on its runs."""

from dataclasses import replace
from random import Random

from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import load_bundle
from otel_attribution.schemas.steps import Trace
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.fitting import calibrate, starting_from
from tests.support.spans import agent, llm, only_run, tool

TOPICS = ("lamp", "kettle", "jacket", "tent", "piano", "ladder", "camera", "sofa")


def shop_spans(
    number,
    name="desk",
    lookup="get_order",
    extra=None,
    offered=None,
    tokens=None,
    status="shipped",
    error=None,
):
    """`extra` is one more call, as (tool, arguments). `tokens` are the first model call's."""
    rng, order = Random(number), 1000 + number
    task = f"Where is my {rng.choice(TOPICS)}, order {order}?"
    top = agent(name, task=task)
    offer = {"gen_ai.tool.definitions": offered}
    spans, used = [top], tokens or rng.randint(15, 25)
    for called, arguments in filter(None, [(lookup, {"order_id": order}), extra]):
        spans.append(llm(top, task, calls={called: arguments}, tokens=(90, used), attributes=offer))
        spans.append(tool(top, called, arguments, f"order {order} is {status}", error=error))
        used = 20
    return [*spans, llm(top, reply=f"Order {order} is {status}.", tokens=(150, rng.randint(8, 12)))]


def shop_run(number, **changes):
    return only_run(shop_spans(number, **changes))


def fitted(runs, rate=0.01, warn=lambda _: None, **options):
    base = load_bundle()
    labeled = [run if isinstance(run, LabeledRun) else LabeledRun(run, run.success) for run in runs]
    config = replace(starting_from(base.manifest), rate=rate)
    return calibrate(labeled, base.extractor.vae, config, warn, **options)


def reports(bundle, runs):
    return [found.report for found in Analyzer(bundle).analyze([Trace("", [r]) for r in runs])]


def cause(report):
    """The blamed step's place, and the signal."""
    ids = [step.span_id for step in report.steps]
    return report.root_cause and (ids.index(report.root_cause.span_id), report.root_cause.signal)
