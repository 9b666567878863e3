import json

import pytest

from otel_attribution.ingest.coverage import Coverage
from otel_attribution.ingest.parsed_span import VALUES_CUT
from otel_attribution.ingest.tempo_limits import STRINGS_CUT, TRACE_CUT
from tests.support.spans import agent, llm, message, tool


def problems(*spans):
    coverage = Coverage()
    coverage.add(list(spans))
    return coverage.problems()


@pytest.mark.parametrize("letter", ["x", "é", "語"])
@pytest.mark.parametrize(("limit", "cause"), [(2048, STRINGS_CUT), (1000, VALUES_CUT)])
def test_doctor_tells_tempos_cut_from_the_sdks(letter, limit, cause):
    prompt = json.dumps([message("user", letter * 3000)], ensure_ascii=False).encode()[:limit]
    whole = prompt.decode(errors="ignore")
    cut = whole + "\ufffd" * (limit - len(whole.encode()))
    top = agent("shop")

    found = problems(top, llm(top, attributes={"gen_ai.input.messages": cut}))

    assert {STRINGS_CUT, VALUES_CUT} & set(found) == {cause}


@pytest.mark.parametrize(
    ("lengths", "is_cut"), [([2048, 2048], True), ([2048, 10], False), ([2048, 2048, 3000], False)]
)
def test_plain_text_is_cut_if_several_strings_end_at_the_limit_and_none_is_longer(lengths, is_cut):
    top = agent("shop")
    tools = [tool(top, "read", result="x" * length) for length in lengths]

    assert (STRINGS_CUT in problems(top, *tools)) is is_cut


def test_doctor_names_tempo_for_a_trace_that_ends_near_its_limit():
    top = agent("shop")
    tools = [tool(top, "read", result="x" * 490_000) for _ in range(10)]

    assert TRACE_CUT in problems(*tools)
    assert TRACE_CUT not in problems(top, *tools) + problems(tools[0])
