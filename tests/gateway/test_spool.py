"""What a gateway with a spool has acknowledged survives a kill, a full disk and a damaged file."""

import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution.gateway.errors import RefusalError
from otel_attribution.gateway.spool import DAMAGED_NAME, FILE_NAME, Spool
from otel_attribution.gateway.wire import split_request
from otel_attribution.otlp import spans_to_proto
from otel_attribution.schemas import attributes as names
from tests.gateway.harness import Backend, Gateway, eventually, export, run_of, span_ids
from tests.support.spans import span

MIB = 2**20


def test_a_kill_loses_nothing_acknowledged_and_repeats_nothing_forwarded(own, tmp_path):
    backend, folder = own(Backend().start()), tmp_path / "spool"
    first = own(Gateway(backend.url, "--spool", folder, "--grpc", 0, "--max-hold-seconds", 600))
    root, *steps = failed = run_of(error="TimeoutError: db")
    query, later_query = span("SELECT", root), span("SELECT", root)
    assert first.send([*steps, query]).ok
    backend.of([query])
    backend.script = lambda post: (503, {}, b"")
    assert export(first, spans_to_proto([later_query])) == b""
    eventually(lambda: len(backend.posts) > 1)  # So the answer for the first has been recorded.
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    first.process.kill()
    first.wait()

    backend.script = lambda post: None
    second = own(Gateway(backend.url, "--spool", folder))
    second.said("recovering: 3 spans")
    backend.of([later_query])
    assert second.send([root]).ok
    second.drain()
    assert span_ids(backend.spans) == span_ids([*failed, query, later_query])
    verdict = backend.named_in(root.trace_id, root.name).attributes
    assert verdict[names.ROOT_CAUSE_SPAN_ID] == steps[1].span_id
    assert not list(folder.iterdir())


def test_a_full_spool_refuses_requests_and_a_drain_keeps_what_it_cannot_send(own, tmp_path):
    options = "--spool", tmp_path, "--max-spool-bytes", MIB, "--drain-seconds", 1
    gateway = own(Gateway(own(Backend()).url, *options))
    answers = [gateway.send(run_of(padding=100_000)) for _ in range(7)]
    taken = sum(answer.ok for answer in answers)
    assert (answers[0].status_code, answers[-1].status_code) == (200, 503)
    assert b"--max-spool-bytes" in answers[-1].content
    assert gateway.send(run_of(padding=300_000)).status_code == 413
    gateway.drain()
    assert f"0 lost in the drain, {3 * taken} kept in the spool" in gateway.log
    assert (tmp_path / FILE_NAME).stat().st_size <= MIB


def received(runs=1, padding=1000):
    return split_request(spans_to_proto([s for _ in range(runs) for s in run_of(padding=padding)]))


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def open_spool(tmp_path, warnings):
    return lambda max_bytes=64 * MIB: Spool(tmp_path, max_bytes, lambda _, x: warnings.append(x))


def found(spool):
    with closing(spool):
        return [each.wire for page in iter(spool.read_found, []) for each in page]


def stored(open_spool, runs):
    with closing(open_spool()) as spool:
        spool.add(spans := received(runs))
    return [each.wire for each in spans]


def test_spans_come_back_unchanged_and_in_order(open_spool, warnings):
    assert stored(open_spool, 200) == found(open_spool())
    assert not warnings


def test_space_is_used_again_once_spans_are_forwarded(open_spool):
    spool = open_spool(MIB)
    for _ in range(20):
        spool.add(spans := received(padding=100_000))
        spool.remove(spans)
    assert spool.close() == 0


def test_a_second_gateway_cannot_share_a_spool(open_spool):
    with closing(open_spool()), pytest.raises(AttributionError, match="another gateway"):
        open_spool()


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(AttributionError, match=r"taken.*give --spool another folder"):
        Spool(tmp_path / "taken", MIB, print)


def test_a_newer_format_is_left_alone(open_spool, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(AttributionError, match="newer version"):
        open_spool()


DAMAGE = {
    "no database": (lambda data: b"not a database" * 1000, 0),
    "one page": (lambda data: data[: 40 * 4096] + b"\xff" * 4096 + data[41 * 4096 :], 0.9),
    "cut short": (lambda data: data[: len(data) // 2], 0.3),
    "one letter": (lambda data: data.replace(b"shipped", b"shopped", 1), 0.99),
}


@pytest.mark.parametrize(("damage", "share"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_gives_what_is_intact(open_spool, tmp_path, warnings, damage, share):
    before, path = stored(open_spool, 200), tmp_path / FILE_NAME
    path.write_bytes(damage(path.read_bytes()))
    spool = open_spool()
    spool.add(received())
    after = found(spool)
    assert set(after) < set(before)
    assert len(after) >= share * len(before)
    assert "damaged" in warnings[0]


def test_damage_under_a_running_gateway_costs_one_retry(open_spool, tmp_path):
    stored(open_spool, 20)
    spool, path = open_spool(), tmp_path / FILE_NAME
    spool._db.execute("PRAGMA shrink_memory")
    with path.open("r+b") as stream:
        stream.seek(4096)
        stream.write(b"\xff" * 4096)
    with pytest.raises(RefusalError, match="malformed"):
        spool.add(received())
    spool.add(received())
    assert spool.close() == 3
    assert (tmp_path / DAMAGED_NAME).exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs setrlimit")
def test_a_full_disk_refuses_whole_requests_until_there_is_room(open_spool):
    import resource

    spool, limits = open_spool(), resource.getrlimit(resource.RLIMIT_FSIZE)
    spool.add(first := received(2))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        with pytest.raises(RefusalError) as refusal:
            spool.add(received(10))
        spool.remove(first[:3])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert refusal.value.status == 503
    spool.add(last := received())
    spool.close()
    assert found(open_spool()) == [each.wire for each in first[3:] + last]
