"""The command, through real litellm and a model on loopback."""

import json

import pytest
from click.testing import CliRunner

from otel_attribution.bundle import load_bundle
from otel_attribution.cli.main import main
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.training.augment.batch import ReplayBatch
from tests.support.scripted_model import Fail, Reply, ScriptedModel
from tests.support.trace_files import healthy_run, otlp_line, write
from tests.training.augment.players import Player, move, refund_moves, refund_run, replay, run_of


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def augment(tmp_path, monkeypatch):
    runs, out = write(tmp_path / "runs.jsonl", otlp_line(refund_run())), tmp_path / "out.jsonl"

    def run(script, *options):
        with ScriptedModel(script) as model:
            monkeypatch.setenv("OPENAI_BASE_URL", model.url)
            monkeypatch.setenv("OPENAI_API_KEY", "unused")
            command = ["augment", runs, "--out", out, "--llm", "openai/gpt-4o", "--concurrency", 1]
            return cli(*command, *options), out, model.requests

    return run


def read_runs(path):
    return [run for trace in load_traces([path], pytest.fail) for run in trace.runs]


def test_good_replays_are_written_and_the_rest_counted(augment):
    result, out, requests = augment([*refund_moves(), *refund_moves("No.")], "--replays", 2)
    assert result.exit_code == 0
    assert [run.synthetic for run in read_runs(out)] == [True]
    assert "Kept 1 of 2 replays" in result.stderr
    assert "1 rejected: the answer lacks facts" in result.stderr
    assert "Alignment with their sources: median 0." in result.stderr
    assert "on 1,100 tokens" in result.stderr
    assert requests[0].body["temperature"] == 1


def test_model_is_shown_the_middle_of_a_long_result(augment, tmp_path):
    listing = "filler\n" * 1000 + "code: 4821\n" + "filler\n" * 1000
    source = run_of("What is my code?", "It is 4821.", ("list_mail", {}, listing))
    write(tmp_path / "runs.jsonl", otlp_line(source))
    result, _, requests = augment(
        [move("help", list_mail={}), move("help", "4821")], "--replays", 1
    )
    assert "code: 4821" in requests[1].body["messages"][-1]["content"]
    assert "Kept 1 of 1" in result.stderr


def test_replays_played_at_once_keep_their_own_turns(augment):
    serial = iter("abcdefgh")

    def by_turn(request):
        turn = len(request.body["messages"]) // 2 - 1
        return refund_moves(f"Visa 43.50 RF-881 {next(serial) if turn == 4 else ''}")[turn]

    _, out, _ = augment(by_turn, "--replays", 8, "--concurrency", 4)
    assert [len(run.steps) for run in read_runs(out)] == [9] * 8


def test_cap_stops_the_calls_and_keeps_what_was_paid_for(augment):
    dear = [Reply(text, tokens=(70_000, 1000)) for text in refund_moves()]
    result, out, requests = augment(dear * 5, "--max-dollars", 1)
    assert (result.exit_code, len(requests), len(read_runs(out))) == (0, 5, 1)
    assert "stopped early: the next call could pass the spending cap of $1" in result.stderr


def test_ctrl_c_keeps_what_was_paid_for(augment, monkeypatch):
    whole = ReplayBatch.run

    def interrupted(*arguments):
        yield next(whole(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(ReplayBatch, "run", interrupted)
    result, out, _ = augment(refund_moves())
    assert (result.exit_code, len(read_runs(out))) == (130, 1)


@pytest.mark.parametrize(
    ("entry", "calls", "message"),
    [
        (Fail(401), 1, "check its name and key"),
        (Fail(400), 5, "did not answer"),
        ("Gladly!", 18, "no replay was kept"),
    ],
)
def test_useless_model_is_an_error_that_spares_the_old_file(
    augment, tmp_path, entry, calls, message
):
    write(tmp_path / "out.jsonl", "old")
    result, out, requests = augment(lambda _: entry, "--replays", 9)
    assert (result.exit_code, len(requests), out.read_text()) == (2, calls, "old")
    assert message in result.stderr.splitlines()[-1]


def test_labelled_failure_is_not_replayed(augment, tmp_path):
    trace_id = next(load_traces([tmp_path / "runs.jsonl"], pytest.fail)).trace_id
    labels = write(tmp_path / "labels.jsonl", {"trace_id": trace_id, "success": False})
    result, _, requests = augment([], "--labels", labels)
    assert (result.exit_code, requests) == (2, [])
    assert "1 skipped: failed" in result.stderr


@pytest.fixture
def mixed(tmp_path):
    """Twelve real runs, and three replays of another app's run."""
    moves = [m for end in "abc" for m in refund_moves(f"Visa 43.50 RF-881 {end}")]
    replays, _ = replay(refund_run(), Player(moves), replays=3)
    real = write(tmp_path / "real.jsonl", "".join(otlp_line(healthy_run()) for _ in range(12)))
    return real, write(tmp_path / "replays.jsonl", "".join(map(otlp_line, replays)))


def test_mark_outlives_analysis(mixed, tmp_path):
    cli("analyze", mixed[1], "--otlp-out", tmp_path / "scored.jsonl")
    assert [run.synthetic for run in read_runs(tmp_path / "scored.jsonl")] == [True] * 3


def test_evaluate_leaves_replays_out(mixed, tmp_path):
    labels = [{"trace_id": t.trace_id, "success": True} for t in load_traces(mixed, pytest.fail)]
    result = cli("evaluate", *mixed, "--labels", write(tmp_path / "labels", labels), "--json")
    figures = json.loads(result.stdout)
    assert (figures["traces"], len(figures["unscored_traces"])) == (12, 3)


def test_calibrate_gives_the_same_bundle_with_replays_as_without(mixed, tmp_path):
    cli("calibrate", mixed[0], "--out", tmp_path / "without")
    cli("calibrate", *mixed, "--out", tmp_path / "with")
    without, with_replays = (load_bundle(tmp_path / name).manifest for name in ("without", "with"))
    assert with_replays.baselines == without.baselines


@pytest.mark.usefixtures("brief_training")
def test_train_keeps_replays_out_of_the_run_index_and_the_calibration(mixed, tmp_path):
    assert cli("train", *mixed, "--out", tmp_path / "model").exit_code == 0
    bundle = load_bundle(tmp_path / "model")
    made = bundle.manifest.provenance
    assert (made.healthy_runs, made.synthetic_runs) == (12, 3)
    assert bundle.manifest.calibration.false_alarm_rate == pytest.approx(1 / 13)
    assert "billing" in bundle.manifest.model_dump_json(include={"vae"})
    assert "billing" not in bundle.manifest.model_dump_json(exclude={"vae"})
    assert len(bundle.extractor.run_index.tasks) <= 12
