"""Pass a request of logs or metrics to the backend, without blocking the event loop."""

import asyncio
import threading
from concurrent.futures import Future

from otel_attribution.otlp.client import MAX_CONNECTIONS, OtlpClient, Reply


class Relay:
    def __init__(self, client: OtlpClient) -> None:
        self._client = client
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS)

    async def post(self, body: bytes, content_type: str) -> Reply:
        await self._connections.acquire()
        reply: Future[Reply] = Future()

        def send() -> None:
            try:
                reply.set_result(self._client.post(body, content_type))
            except Exception as error:
                reply.set_exception(error)

        # Not an executor's thread: those are joined at exit, so a hung backend would delay it.
        threading.Thread(target=send, name="otel-attribution-relay", daemon=True).start()
        finished = asyncio.wrap_future(reply)
        finished.add_done_callback(lambda _: self._connections.release())
        # The connection stays in use even if the sender hangs up.
        return await asyncio.shield(finished)
