import inspect

import pytest

pytest.importorskip("langgraph", reason="needs the frameworks extra")

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt
from openinference.instrumentation import TraceConfig
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.instrumentation.langchain import LangchainInstrumentor as OpenLLMetry
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution import AttributionSpanProcessor
from tests.support import order_desk as desk
from tests.support.order_desk import ANSWER, BOTH, FINISH, LOOKUP, TASK, TRACK
from tests.support.scripted_model import Fail
from tests.support.spans import outline

ASK = {"messages": [("user", TASK)]}
THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(autouse=True)
def _unpatched(monkeypatch):
    """OpenLLMetry's `uninstrument` leaves its wrappers on these classes."""
    for owner in (BaseCallbackManager, Pregel, Command, AgentMiddleware):
        for name, member in list(vars(owner).items()):
            if inspect.isfunction(member):
                monkeypatch.setattr(owner, name, member)


@pytest.fixture(params=[LangChainInstrumentor, OpenLLMetry], ids=["openinference", "openllmetry"])
def either(request, rig):
    rig.instrument(request.param())
    return rig


def chat_model(rig, *script):
    return ChatOpenAI(model="gpt-4o", max_retries=0, stream_usage=True, **rig.model(*script))


def support(rig, *script, tools=(desk.lookup_order, desk.track_parcel), **options):
    model = chat_model(rig, *script)
    return create_agent(model, tools, system_prompt="Help.", name="support", **options)


def pipeline(**nodes):
    graph = StateGraph(MessagesState).add_sequence(list(nodes.items()))
    return graph.add_edge(START, next(iter(nodes))).compile(InMemorySaver(), name="desk")


def test_plain_run(either):
    support(either, LOOKUP, FINISH).invoke(ASK)
    desk.assert_plain_story(either.run())


def test_streamed_run(either):
    list(support(either, LOOKUP, FINISH).stream(ASK, stream_mode="messages"))
    desk.assert_plain_story(either.run())


def test_client_instrumentor_beside_the_frameworks_counts_once(rig):
    rig.instrument(LangChainInstrumentor())
    rig.instrument(OpenAIInstrumentor())
    with rig.request():
        support(rig, LOOKUP, FINISH).invoke(ASK)
    desk.assert_plain_story(rig.run())


def test_hidden_content_is_missing_and_not_a_repeated_text(rig):
    rig.instrument(LangChainInstrumentor(), config=TraceConfig(hide_inputs=True, hide_outputs=True))
    support(rig, LOOKUP, FINISH).invoke(ASK)
    desk.assert_no_content(rig.run())


def test_openllmetry_without_content(rig, monkeypatch):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    rig.instrument(OpenLLMetry())
    support(rig, LOOKUP, FINISH).invoke(ASK)
    desk.assert_no_content(rig.run())


def test_one_of_two_parallel_tools_crashes_the_run(either):
    with pytest.raises(ConnectionError):
        support(either, BOTH).invoke(ASK)
    run = either.run()
    assert run.crashed
    assert sorted(outline(run)) == [
        "  llm support chat",
        "  tool support lookup_order",
        "  tool support track_parcel raised",
        "agent support support echo",
    ]


def test_tool_error_that_middleware_handles_is_recovered(either):
    @wrap_tool_call
    def errors(request, handler):
        try:
            return handler(request)
        except ConnectionError as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"])

    support(either, TRACK, FINISH, middleware=[errors]).invoke(ASK)
    assert outline(either.run()) == [
        "agent support support",
        "  llm support chat",
        "  tool support track_parcel raised recovered",
        "  llm support chat",
    ]


def test_live_crash_is_blamed_on_the_tool_that_raised(either):
    backend = InMemorySpanExporter()
    processor = AttributionSpanProcessor(backend)
    either.provider.add_span_processor(processor)
    with pytest.raises(ConnectionError):
        support(either, LOOKUP, TRACK).invoke(ASK)
    processor.shutdown()
    spans = {f"{span.context.span_id:016x}": span for span in backend.get_finished_spans()}
    (root,) = (span for span in spans.values() if span.parent is None)
    assert len(spans) == len(either.exporter.get_finished_spans())
    assert root.attributes["attribution.trace.anomalous"] is True
    assert spans[root.attributes["attribution.root_cause.span_id"]].name.endswith("track_parcel")


def test_refused_model_call_is_the_origin(either):
    with pytest.raises(Exception, match="429"):
        support(either, Fail(429)).invoke(ASK)
    assert outline(either.run()) == ["agent support support echo", "  llm support chat raised"]


def test_interrupt_in_a_tool_is_a_pause(either):
    def lookup_order(order_id: str) -> str:
        """Look up an order, if a person agrees."""
        return interrupt("May I?")

    support(either, LOOKUP, tools=[lookup_order], checkpointer=InMemorySaver()).invoke(ASK, THREAD)
    run = either.run()
    assert not run.crashed
    assert not any(step.failed for step in run.steps)


def test_approval_middleware_is_no_failure(either):
    approval = [HumanInTheLoopMiddleware({"lookup_order": True})]
    support(either, LOOKUP, middleware=approval, checkpointer=InMemorySaver()).invoke(ASK, THREAD)
    run = either.run()
    assert not run.crashed
    assert not any(step.failed for step in run.steps)


def test_own_graph_keeps_its_nodes_retrievals_and_subgraph(either):
    class Policies(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document("Parcels take two days.", metadata={"source": "policy.md"})]

    def research(state):
        Policies().invoke("delivery times")

    def edit(state):
        return {"messages": chat_model(either, "Monday.").invoke(state["messages"])}

    pipeline(research=research, support=support(either, FINISH), edit=edit).invoke(ASK, THREAD)
    run = either.run()
    assert outline(run) == [
        "agent desk desk",
        "  workflow research research",
        "    retrieval research Policies",
        "  agent support support",
        "    llm support chat",
        "  workflow edit edit",
        "    llm edit chat",
    ]
    assert (run.steps[2].input, run.steps[2].documents) == ("delivery times", ("policy.md",))
    assert (run.task, run.steps[0].output) == (TASK, "Monday.")
    assert run.steps[-1].input.endswith(ANSWER)


def test_node_that_raises_is_the_origin(either):
    with pytest.raises(KeyError):
        pipeline(parse=lambda state: state["missing"]).invoke(ASK, THREAD)
    assert outline(either.run()) == ["agent desk desk echo", "  workflow parse parse raised"]
