"""What a gateway listens on and forwards to, checked before anything starts."""

import ipaddress
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from otel_attribution._internal.errors import AttributionError

TOKEN_VARIABLE = "OTEL_ATTRIBUTION_GATEWAY_TOKEN"


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """From HOST:PORT, [::1]:PORT or a port alone, which means loopback."""
        host, _, port = text.strip().rpartition(":")
        if not (port.isdecimal() and len(port) <= 5 and int(port) < 2**16) or "/" in host:
            raise AttributionError(f"{text!r} is not an address; write it as 127.0.0.1:4318")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def answers(self, url: str) -> bool:
        """Whether a listener here would get what is sent to `url`, judged by name alone."""
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        target = Address(parts.hostname or "", port)
        if self.host in ("0.0.0.0", "::") or "localhost" in (self.host, target.host):
            is_local = self.is_loopback or self.host in ("0.0.0.0", "::")
            return target == self or (port == self.port and is_local and target.is_loopback)
        return target == self


@dataclass(frozen=True, slots=True)
class Tls:
    certificate: Path
    key: Path

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            # Without a password to try, OpenSSL would ask the terminal for one.
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError:
            raise AttributionError(
                f"cannot load {self.certificate} with {self.key}; give a readable PEM certificate "
                "and its unencrypted key"
            ) from None
        return context


@dataclass(frozen=True, slots=True)
class Options:
    # A URL may hold a password.
    forward: str = field(repr=False)
    metrics: str | None = field(repr=False)
    token: str = field(repr=False)
    http: Address
    grpc: Address | None
    tls: Tls | None
    max_request_bytes: int
    drain_seconds: float
    spool: Path | None
    max_spool_bytes: int

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable()):
            raise AttributionError(f"{TOKEN_VARIABLE} cannot go in a header; write it in ASCII")

    @property
    def addresses(self) -> list[Address]:
        return [self.http, self.grpc] if self.grpc else [self.http]
