import threading


def test_observers_see_each_trace_once_off_the_apps_thread_though_one_raises(make_pipeline_app):
    seen = []

    def note(analysis):
        seen.append((analysis.trace.runs[0].steps[0].agent, threading.current_thread()))

    app = make_pipeline_app(observers=[lambda analysis: 1 / 0, note])
    for name in "ab":
        app.run(name)
        assert app.processor.force_flush()
    assert [name for name, _ in seen] == ["a", "b"]
    assert threading.current_thread() not in [thread for _, thread in seen]


def test_hung_observer_holds_up_no_span(make_pipeline_app, backend):
    released = threading.Event()
    app = make_pipeline_app(observers=[lambda analysis: released.wait()])
    for count in (3, 6):
        app.run()
        assert not app.processor.force_flush(50)
        backend.wait_for(count)
    released.set()
