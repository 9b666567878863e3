"""A real Phoenix, on loopback alone."""

import ipaddress
import sys
from contextlib import contextmanager

from tests.backends.programs import free_addresses, serving

NO_TELEMETRY = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}
# Its gRPC server would bind to every interface, whatever the host, and has no switch.
WITHOUT_GRPC = """
from phoenix.server.grpc_server import GrpcServer

async def do_not_start(self):
    pass

assert "__aenter__" in vars(GrpcServer)
GrpcServer.__aenter__ = do_not_start

from phoenix.server.main import main
main()
"""


@contextmanager
def phoenix_server(folder):
    import psutil  # It comes with Phoenix.

    [address] = free_addresses(1)
    host, port = address.split(":")
    settings = {"PHOENIX_HOST": host, "PHOENIX_PORT": port, "PHOENIX_WORKING_DIR": str(folder)}
    command = [sys.executable, "-c", WITHOUT_GRPC, "serve"]
    env = NO_TELEMETRY | settings | {"HOME": str(folder)}
    with serving(command, f"http://{address}/healthz", env=env, start_seconds=300) as process:
        sockets = psutil.Process(process.pid).net_connections()
        assert all(ipaddress.ip_address(each.laddr.ip).is_loopback for each in sockets)
        yield f"http://{address}"
