"""Apps that need a process of their own: `python -m tests.processors.scenarios NAME ARGS...`."""

import atexit
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Annotated


def make_app(endpoint, factory=False, **settings):
    from otel_attribution import AttributionSpanProcessor
    from tests.processors.harness import App

    def exporter():
        if endpoint.endswith("/v1/traces"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        else:
            from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
        print("made", flush=True)
        return OTLPSpanExporter(endpoint=endpoint)

    return App(AttributionSpanProcessor(exporter if factory else exporter(), **settings))


def plain_exit(endpoint):
    make_app(endpoint).run()


def fork(endpoint, how):
    """As gunicorn's --preload does: after an export, and with a tree half built."""
    from opentelemetry.context import Context

    app = make_app(endpoint, factory=how == "factory")
    app.run("before", tools=0)
    assert app.processor.force_flush()
    with app.agent("parent"):
        app.tool("parent.0")
        children = []
        for number in range(2):
            if child := os.fork():
                children.append(child)
                continue
            with app.agent(f"child{number}", context=Context()):
                app.tool(f"child{number}.0")
            os._exit(0 if app.processor.shutdown() else 1)
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
    assert app.processor.shutdown()


def child_process(endpoint, method):
    processes = multiprocessing.get_context(method)
    target, args = (make_app(endpoint).run, ()) if method == "fork" else (plain_exit, (endpoint,))
    child = processes.Process(target=target, args=args)
    child.start()
    child.join()
    assert child.exitcode == 0


def sigterm(endpoint, how):
    if how == "handled":
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
    app = make_app(endpoint, flush_on_sigterm=how != "not asked")
    with app.agent():
        app.tool()
        signal.raise_signal(signal.SIGTERM)


def exit_during(endpoint, work, then, folder):
    """Exits while a thread of ours is inside pydantic, where being ended would abort."""
    import pydantic

    from otel_attribution import register_signal
    from otel_attribution.demo.pipeline import BUNDLE

    has_begun = threading.Event()

    def slowly(_):
        has_begun.set()
        for _ in range(300):
            time.sleep(0.001)
        print("finished", flush=True)

    adapter = pydantic.TypeAdapter(Annotated[object, pydantic.AfterValidator(slowly)])

    def native(step, *_):
        if not has_begun.is_set():
            adapter.validate_python(step)

    if work == "reload":
        app = make_app(endpoint, model=folder, model_optional=True, reload_seconds=0.01)
        logger = logging.getLogger("otel_attribution")
        logger.setLevel(logging.INFO)
        logger.addFilter(native)
        Path(folder).symlink_to(BUNDLE)
    else:
        register_signal(native)
        app = make_app(endpoint)
        app.run()
    assert has_begun.wait(60)
    if then == "shutdown":
        logging.disable()  # It would report the spans that it gives up.
        app.processor.shutdown(0)


def late_exit_handler(endpoint):
    """It is registered first, so it runs after every handler of ours."""

    @atexit.register
    def last():
        app.run()
        print(app.processor.force_flush())

    app = make_app(endpoint)


def greenlets(endpoint, when):
    import gevent
    from gevent import monkey

    if when == "before import":
        monkey.patch_all()
    app = make_app(endpoint)
    if when == "after fork" and (child := os.fork()):
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    if when != "before import":
        monkey.patch_all(ssl=False)

    def run(name):
        with app.agent(name):
            gevent.sleep(0)
            app.tool(f"{name}.0")

    gevent.joinall([gevent.spawn(run, f"g{number}") for number in range(10)], raise_error=True)
    assert app.processor.force_flush()
    assert app.processor.shutdown()


def audited(endpoint):
    """Prints each address that is looked up or reached, and each file that is written."""

    def audit(event, args):
        if event in ("socket.connect", "socket.sendto"):
            print("address", *args[1][:2])
        elif event == "socket.getaddrinfo":
            print("address", *args[:2])
        elif event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) and args[0] != os.devnull:
            print("wrote", args[0])

    sys.dont_write_bytecode = True
    sys.addaudithook(audit)
    plain_exit(endpoint)
    print(
        "telemetry off", os.environ.get("ORT_DISABLE_TELEMETRY", "onnxruntime" not in sys.modules)
    )


def modules(statement):
    exec(statement)
    print(*sys.modules)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
