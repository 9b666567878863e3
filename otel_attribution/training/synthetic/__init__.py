"""Seeded, successful runs of made-up apps.

The public corpora are flat and hold no tokens or timings. These runs are deep and hold both.
"""

from random import Random

from otel_attribution.schemas.steps import Run
from otel_attribution.training.synthetic.apps import build_app
from otel_attribution.training.synthetic.run_simulator import simulate_run

# Enough for each of an app's tasks to recur.
RUNS_PER_APP = 25


def generate_runs(count: int, seed: int, app: int | None = None) -> list[Run]:
    """`count` runs of many apps, or of app number `app` alone. `Run.service` names the app.

    An app depends on its number only, so another seed gives fresh runs of the same app.
    Without `app`, the seed picks the apps too.
    """
    rng = Random(f"runs/{seed}/{app}")
    numbers = rng.sample(range(10**9), count // RUNS_PER_APP + 1) if app is None else [app]
    apps = [build_app(number) for number in numbers]
    return [simulate_run(apps[index % len(apps)], rng) for index in range(count)]
