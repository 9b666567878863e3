"""Fit the bundled classifiers.

    python -m otel_attribution.training.classifiers [APPS]

APPS is a folder of public apps' runs, as NAME.jsonl.gz, which adds weakly labelled examples. The
bundled classifiers were fitted with it.
"""

import sys
from pathlib import Path

import numpy as np

from otel_attribution.classifiers.network import WEIGHTS_FILES
from otel_attribution.training.classifiers.fitting import fit, written_examples
from otel_attribution.training.classifiers.weak_labels import successful_logs, weak_examples


def main(apps: Path | None) -> None:
    examples = written_examples()
    if apps:
        if not (logs := successful_logs(apps)):
            sys.exit(f"{apps} has no .jsonl.gz files; give the folder of the apps' runs.")
        examples += [found for app in logs for found in weak_examples(app, logs[app])]
    for seed, file in enumerate(WEIGHTS_FILES):
        np.savez_compressed(file, **fit(examples, seed))  # type: ignore[arg-type]
        print(f"Fitted on {len(examples):,} examples, and saved {file}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
