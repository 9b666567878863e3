"""The cost of a fresh interpreter's work, start-up included."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

# The usual baseline: parse each line of the file that is named next.
PARSE_JSON = ("-c", "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)")
COMMAND = ("-m", "otel_attribution")


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(*arguments: object) -> Cost:
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 10**6)
