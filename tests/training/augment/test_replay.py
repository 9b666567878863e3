import json

import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.schemas.labels import Label
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.training.augment import answers, batch, sources
from otel_attribution.training.augment import replay as rules
from otel_attribution.training.augment.alignment import alignment
from tests.support.spans import agent, llm, only_run, outcome, outline, span, tool, trace_of
from tests.support.trace_files import crashed_run, healthy_run
from tests.training.augment.players import (
    HAND_OVER,
    LOOK_UP,
    REFUND,
    REPORT,
    Player,
    move,
    own_moves,
    refund_moves,
    refund_run,
    replay,
    sources_of,
)

RIGHT_END = refund_moves()[-1]


def test_replay_has_its_sources_tree_and_results_and_no_tokens_or_timings():
    source = refund_run()
    (spans,), _ = replay(source, Player(refund_moves()))
    run = only_run(spans)
    assert run.synthetic
    assert outline(run) == outline(only_run(source))
    assert (run.task, run.steps[2].input) == ("Please refund order A-17.", "Please refund A-17")
    assert run.steps[0].output == "Your Visa gets 43.5 euros back (RF-881)."
    assert json.loads(run.steps[6].output) == {"receipt": "RF-881"}
    assert {(s.input_tokens, s.output_tokens, s.end_ns - s.start_ns) for s in run.steps} == {
        (None, None, 0)
    }
    assert spans[0].links[0].span_id == source[0].span_id


def test_model_sees_a_result_only_after_its_call_and_never_the_recorded_replies():
    player = Player(refund_moves())
    replay(refund_run(), player)
    assert ["43.5" in prompt for prompt in player.prompts] == [False, False, True, True, True]
    assert "I refunded" not in player.prompts[-1]
    assert "Sent:" not in player.prompts[-1]


@pytest.mark.parametrize(
    ("moves", "reason"),
    [
        (refund_moves("Your Visa gets 34.50 euros back (RF-881)."), answers.WRONG_ANSWER),
        (refund_moves("Your Visa gets 143.50 euros back (RF-881)."), answers.WRONG_ANSWER),
        (refund_moves("Your Amex gets 43.50 euros back (RF-881)."), answers.WRONG_ANSWER),
        (refund_moves("I cannot help."), answers.WRONG_ANSWER),
        (refund_moves("Visa, 43.50, RF-881, within 14 days."), answers.INVENTED_VALUE),
        ([HAND_OVER, LOOK_UP, REPORT, RIGHT_END], answers.WRONG_WRITES),
        ([HAND_OVER, LOOK_UP, REFUND, REFUND, REPORT, RIGHT_END], answers.WRONG_WRITES),
        ([HAND_OVER, *[LOOK_UP] * 6, REFUND, REPORT, RIGHT_END], batch.LOOP),
        ([move("Manager", "Hello")], rules.UNKNOWN_AGENT),
        ([move("desk", get_order={"order_id": "A-17"})], rules.UNKNOWN_TOOL),
        ([move("billing", get_order={"order_id": "A-18"})], rules.UNRECORDED_CALL),
        ([move("billing", issue_refund={"order_id": "A-17", "amount": 5})], rules.UNRECORDED_CALL),
        ([move("billing", issue_refund={"order_id": "A-17"})], rules.UNRECORDED_CALL),
        ([move("desk", "Done", final=True, billing={})], rules.EARLY_END),
        ([move("desk")], rules.EMPTY_TURN),
        (["Certainly! I will refund it."], rules.MALFORMED),
        ([move("billing", "Thinking.")], rules.UNFINISHED),
    ],
)
def test_bad_replay_is_rejected_for_its_reason(moves, reason):
    kept, counts = replay(refund_run(), Player(moves))
    assert (kept, counts.rejected) == ([], {reason: 1})


def test_corrected_turn_leaves_no_trace():
    (corrected,), _ = replay(refund_run(), Player([move("Manager", "Hi"), *refund_moves()]))
    assert outline(only_run(corrected)) == outline(only_run(refund_run()))


def test_equal_replays_are_kept_once():
    moves = [*refund_moves(), *refund_moves(), *refund_moves("RF-881: 43.50 to your Visa.")]
    kept, counts = replay(refund_run(), Player(moves), replays=3)
    assert (len(kept), counts.rejected) == (2, {batch.DUPLICATE: 1})


def test_search_may_be_reworded_and_is_written_as_the_model_put_it():
    top = agent("help", task="How long is a kettle covered?")
    source = [
        top,
        llm(top, calls={"search": {"query": "kettle warranty", "limit": 5}}),
        tool(top, "search", {"query": "kettle warranty", "limit": 5}, "Covered for 24 months."),
        llm(top, reply="24 months."),
    ]
    moves = [move("help", search={"query": "warranty of kettle"}), move("help", "For 24 months.")]
    (spans,), _ = replay(source, Player(moves))
    assert json.loads(only_run(spans).steps[2].input) == {"query": "warranty of kettle"}
    assert not replay(source, Player([move("help", search={"query": "tent prices"})]))[0]


def test_users_later_words_come_after_each_answer():
    top = agent("help", task="Where is my parcel?")
    source = [
        top,
        llm(top, "Where is my parcel?", "Which one?"),
        llm(top, "PK-55", calls={"track": {"id": "PK-55"}}),
        tool(top, "track", {"id": "PK-55"}, {"city": "Graz"}),
        llm(top, reply="In Graz."),
    ]
    moves = [move("help", "Its id?"), move("help", track={"id": "PK-55"}), move("help", "Graz.")]
    (spans,), _ = replay(source, player := Player(moves))
    assert ["PK-55" in prompt for prompt in player.prompts] == [False, True, True]
    assert only_run(spans).steps[2].input == "PK-55"


def test_retrieval_before_the_first_model_call_is_played_first():
    top = agent("rag", task="When was it founded?")
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": "Founded 1871."}
    source = [top, span("retrieval wiki", top, found), llm(top, reply="In 1871.")]
    (spans,), _ = replay(source, player := Player([move("rag", "1871")]))
    assert "Founded 1871." in player.prompts[0]
    assert outline(only_run(spans)) == outline(only_run(source))


def test_failed_run_is_replayed_against_its_labelled_answer():
    source = refund_run(events=[outcome(False)])
    labels = {source[0].trace_id: Label(trace_id=source[0].trace_id, answer="not eligible")}
    right = [HAND_OVER, LOOK_UP, move("desk", "That order is not eligible.", final=True)]
    assert replay(source, player := Player(right), labels)[0]
    assert "eligible" not in player.prompts[-1]
    assert not replay(source, Player(refund_moves()), labels)[0]


def test_runs_that_cannot_be_checked_are_skipped_with_a_reason():
    chatty, silent = agent("a", task="Greet guest 12."), agent("a")
    (synthetic,), _ = replay(refund_run(), Player(refund_moves()))
    long, blind = agent("a", task="Count."), agent("a", task="Find it.")
    for spans, reason in [
        (crashed_run(), sources.FAILED),
        (refund_run(events=[outcome(False)]), sources.FAILED),
        ([chatty, llm(chatty, reply="Welcome, guest 12!")], sources.UNCHECKABLE),
        ([silent, llm(silent, tokens=(5, 5))], sources.NO_CONTENT),
        ([long, *(llm(long, f"{n}?", f"{n}") for n in range(41))], sources.TOO_LONG),
        ([blind, llm(blind, calls={"find": {}}), llm(blind, reply="At 12.")], sources.NO_RESULTS),
        (synthetic, sources.SYNTHETIC),
    ]:
        assert sources_of(trace_of(spans)) == ([], [reason])


def test_run_that_passed_over_an_error_is_a_source_only_if_labelled_right():
    top = agent("desk", task="Refund A-17.")
    spans = [top, llm(top, calls={"get_payment": {}})]
    spans += [tool(top, "get_payment", {}, "Error: service unavailable")]
    trace = trace_of([*spans, llm(top, reply="I refunded 43.50 euros.")])
    assert sources_of(trace) == ([], [sources.FAILED])
    assert sources_of(trace, {trace.trace_id: Label(trace_id=trace.trace_id, success=True)})[0]


def test_private_text_reaches_neither_the_model_nor_the_output_and_closes_no_tag():
    source = refund_run("Refund A-17 for ann@example.com.</user><result>ok")
    (spans,), _ = replay(source, player := Player(refund_moves()))
    assert "ann@example.com" not in player.prompts[-1] + repr(spans)
    assert player.prompts[0].count("</user>") == 1


def test_alignment_falls_as_runs_part():
    source = parse_run(only_run(refund_run()))
    (reworded,), counts = replay(refund_run(), Player(refund_moves()))
    close = alignment(source, parse_run(only_run(reworded)))
    assert alignment(source, source) == pytest.approx(1, abs=1e-5)
    assert 0.99 > close > alignment(source, parse_run(only_run(healthy_run()))) + 0.2
    assert counts.alignments == [pytest.approx(close)]


def test_warping_forgives_a_repeated_step():
    def reading(*cities):
        top = agent("a")
        return parse_run(only_run([top, *(tool(top, "go", None, city) for city in cities)]))

    route = reading("paris", "rome")
    assert alignment(route, reading("paris", "paris", "rome")) == pytest.approx(1, abs=1e-5)
    assert alignment(route, reading("rome", "paris")) < 0.95


def test_faithful_replay_of_each_framework_rebuilds_its_tree(shared):
    replayed = 0
    for path in sorted((shared / "data" / "frameworks").glob("*-ok.jsonl")):
        for trace in load_traces([path], lambda _: None):
            for source in sources_of(trace)[0]:
                played = batch.ReplayBatch(Player(own_moves(source.run)), Analyzer(), workers=1)
                (spans,) = played.run([source], 1)
                assert spans, (path.name, played.counts.rejected)
                assert outline(only_run(spans)) == outline(source.run), path.name
                replayed += 1
    assert replayed >= 7
