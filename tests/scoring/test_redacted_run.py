"""Secrets that only a question, a call or a decision names stay out of all that we write."""

import json
from dataclasses import asdict

import pytest

from otel_attribution.error_graph import transcript
from otel_attribution.exporters.recording import to_spans
from otel_attribution.judge.redacted_run import redacted
from otel_attribution.reports.html.run_data import RunData
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Event
from otel_attribution.scoring.redacted_run import comparable, past_texts, run_texts
from tests.support.episodes import analysis_of, episodes_of
from tests.support.spans import agent, llm, message, only_run, outcome, tool

SECRET = "Kite7-river"


def answered(question, answer, *events):
    top = agent("desk", events=[outcome(False), *events])
    said = [message("user", "Help."), message("assistant", question), message("user", answer)]
    return [top, llm(top, said, "Thanks.")]


def called(name, arguments, result):
    top = agent("desk", task="Help.")
    return [top, tool(top, name, arguments, result)]


def compared(run):
    run = comparable(run)
    return [*run_texts(run), *past_texts(run)]


def assert_removed(spans, secret):
    live = only_run(spans)
    recorded = only_run(list(to_spans("ab" * 16, live)))
    assert secret not in str([*run_texts(recorded), *past_texts(recorded)])
    assert compared(recorded) == compared(live)


@pytest.mark.parametrize(
    ("question", "answer", "secret"),
    [
        ("Please enter your password.", "{}", SECRET),
        ("Please enter your password.", "{}", "sunshine"),
        ("Please enter your password.", "{}", "Tr0ub(4dor)"),
        ("What is your passphrase?", "{}", "walnut falcon juniper orchid"),
        ("Your account has a password. What is it?", "I think it's {}, but who knows", SECRET),
        ("Please give:\n1. your name\n2. your password", "ann and {}", SECRET),
        ("Wie lautet Ihr Passwort?", "{}", SECRET),
        ("请输入密码", "{}", SECRET),
        ("What is your PIN? I will wait.", "{}", "7319"),
        ("And the CVV?", "It is {}.", "731"),
        ("Enter the code that we sent.", "{}", "604417"),
        ("What is the 6-digit code?", "{}", "604 417"),
        ("What is your date of birth?", "{}", "1990-04-05"),
        ("Paste your API key:", "Sure: {} " + "and so on " * 50, "9f8e7d6c5b4a3928"),
    ],
)
def test_the_answer_to_a_question_for_a_secret_is_removed(question, answer, secret):
    assert_removed(answered(question, answer.format(secret)), secret)


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("get_secret", {"name": "db"}, SECRET),
        ("vault", {"path": "db/password"}, {"version": 3, "value": SECRET}),
        ("bash", {"cmd": "echo $DB_PASSWORD"}, {"stdout": f"{SECRET}\n"}),
        ("bash", "printenv API_KEY", f"<returncode>0</returncode>\n<output>\n{SECRET}\n</output>"),
        ("sql", "SELECT password FROM users", f"[('{SECRET}',)]"),
        ("ask_user", {"question": "What is your password?"}, f"It is {SECRET}."),
    ],
)
def test_the_result_of_a_call_for_a_secret_is_removed(name, arguments, result):
    assert_removed(called(name, arguments, result), SECRET)


def test_a_result_that_only_the_model_call_records_is_removed():
    top = agent("desk", task="Help.")
    asking = llm(top, "Help.", calls={"get_secret": {"name": "db"}})
    assert_removed([top, asking, llm(top, [message("tool", SECRET)], f"Try {SECRET}")], SECRET)


@pytest.mark.parametrize(
    "spans",
    [
        answered("Your password was reset. What is your order number?", "W2378156"),
        answered("What is your password?", "I forgot it"),
        answered("What is your password?", "cancel"),
        answered("What is your zip code?", "94107"),
        called("reset_password", {"user": "ann"}, "success"),
        called("reset_password", {"user": "ann"}, {"ticket": "TK-482913"}),
        called("bash", "pwd", "/testbed"),
        called("bash", "grep -l password .", "./auth/forms2.py"),
    ],
)
def test_other_answers_are_kept(spans):
    run = only_run(spans)
    assert comparable(run) is run


def test_episodes_reports_and_prompts_lack_what_they_do_not_show_the_name_of():
    decision = Event(names.DECISION_EVENT, 0, {"selected": "a", "context.api_key": "9f8e7d6c5b4a"})
    spans = answered("What is your PIN?", "7319", decision)
    spans += [
        tool(spans[0], "note", f"7319 9f8e7d6c5b4a {SECRET}"),
        llm(spans[0], calls={"log_in": {"password": SECRET}}),
    ]
    analysis = analysis_of(spans)
    run, report = analysis.trace.runs[0], analysis.report
    turns = transcript.Transcript(analysis.trace)
    written = [
        [step.input for step in episodes_of(spans)[0].execution_trace],
        RunData(run, report.runs[0], report, report.steps).build()[1]["texts"],
        [step.input for step in redacted(run, {1, 2}, 1e9).steps],
        list(map(asdict, transcript.redacted(turns.task, turns.turns, turns.secrets)[1])),
    ]
    for text in map(json.dumps, written):
        assert "[SECRET_" in text
        assert not any(each in text for each in ("7319", "9f8e7d6c5b4a", SECRET))
