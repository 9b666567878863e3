"""Only a few gRPC messages are read at a time, and a stalled sender cannot keep its turn."""

import asyncio
from types import SimpleNamespace

import pytest

from otel_attribution.gateway import grpc_receiver
from otel_attribution.gateway.errors import RefusalError


def read_all(reads):
    reader = grpc_receiver._Reader(2)

    async def read_one(read):
        async with reader.turn():
            return await reader.read(SimpleNamespace(read=read))

    async def main():
        return await asyncio.gather(*map(read_one, reads), return_exceptions=True)

    return asyncio.run(main())


def test_a_burst_is_read_two_at_a_time_and_its_excess_is_refused():
    reading, peaks = set(), []

    async def read():
        reading.add(token := object())
        await asyncio.sleep(0)
        peaks.append(len(reading))
        reading.remove(token)
        return b"spans"

    results = read_all([read] * 300)
    assert max(peaks) == 2
    assert results[:258] == [b"spans"] * 258
    assert {(type(each), each.status) for each in results[258:]} == {(RefusalError, 503)}


@pytest.mark.parametrize("others", [0, 2])
def test_a_slow_sender_loses_its_turn_only_if_others_wait(monkeypatch, others):
    monkeypatch.setattr(grpc_receiver, "_TURN_SECONDS", 0.01)
    slow, quick = (lambda s=s: asyncio.sleep(s, b"spans") for s in (0.5, 0))
    results = read_all([slow, slow] + [quick] * others)
    assert isinstance(results[0], TimeoutError) == bool(others)
    assert results[2:] == [b"spans"] * others
