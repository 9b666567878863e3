"""The OTLP client that the gateway and the commands share."""

import socket
import ssl
from contextlib import closing

from otel_attribution.otlp.client import NetworkFailure, OtlpClient
from tests.gateway.harness import Backend, Gateway


def post(url, **options):
    with closing(OtlpClient(url, "logs")) as client:
        return client.post(b"", **options)


def test_the_systems_certificates_are_trusted_and_no_others(own, certificate, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    backend = own(Backend(context).start())
    assert post(backend.url).network_failure is NetworkFailure.TLS
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    assert post(backend.url).status == 200


def test_a_configured_authorization_beats_netrc_and_the_url(own, tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text("default login other password other")
    monkeypatch.setenv("NETRC", str(netrc))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20mine")
    backend = own(Backend().start())
    post(backend.url.replace("//", "//me:old@"))
    assert backend.posts[0].headers["Authorization"] == "Bearer mine"


def test_a_silent_backend_is_a_timeout():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        reply = post(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout_seconds=0.2)
    assert (reply.status, reply.network_failure) == (503, NetworkFailure.TIMEOUT)


def test_logs_that_wait_for_a_silent_backend_do_not_delay_the_exit(own):
    silent = own(socket.create_server(("127.0.0.1", 0)))
    silent.settimeout(20)
    gateway = own(Gateway(f"http://127.0.0.1:{silent.getsockname()[1]}"))
    sender = own(socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2]))))
    head = "POST /v1/logs HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    sender.sendall(f"{head}Content-Length: 2\r\n\r\n{{}}".encode())
    own(silent.accept()[0])
    gateway.process.terminate()
    assert gateway.process.wait(20) == 0  # The client would wait for 30 s.
