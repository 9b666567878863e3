"""The model card that goes into each bundle."""

from otel_attribution.scoring.manifest import Manifest
from otel_attribution.scoring.text.encoders import MINILM

_SHOWN_WEIGHTS = 8


def model_card(manifest: Manifest) -> str:
    made, vae, calibration = manifest.provenance, manifest.vae, manifest.calibration
    facts = {
        "Written by": f"`{made.command}`, otel-attribution {made.package_version}",
        "Seed": made.seed,
        "Healthy runs": f"{made.healthy_runs:,}",
        "Failed runs": f"{made.failed_runs:,}, {made.labelled_causes:,} with a labelled cause",
        "Synthetic runs": f"{made.synthetic_runs:,}",
        "Started from": f"bundle `{made.prior}`" if made.prior else "scratch",
        "VAE": ("predictive" if vae.predictive else "our reading of DUOTRACE's first version")
        + (", trained on other apps" if vae.general else ""),
        "Names embedded by": MINILM
        if vae.encoder == "minilm"
        else f"a table distilled from {MINILM}",
        "Measures learned": ", ".join(vae.measures) or "none: the runs held no tokens or timings",
        "False alarms": f"about {calibration.false_alarm_rate:.2%} of healthy runs"
        if calibration
        else "not calibrated, so only hard evidence flags a run",
    }
    weights = sorted(manifest.ranker.items(), key=lambda item: -abs(item[1]))[:_SHOWN_WEIGHTS]
    lines = [
        f"# Model bundle {manifest.version}",
        "",
        "An otel-attribution model, which scores the steps of an LLM agent's runs. Use it with",
        "`AttributionSpanProcessor(exporter, model=FOLDER)` or `analyze --model FOLDER`.",
        "",
        "| | |",
        "|---|---|",
        *(f"| {name} | {value} |" for name, value in facts.items()),
        "",
        "The ranker's largest weights: "
        + ", ".join(f"`{k}` {each:+.1f}" for k, each in weights)
        + ".",
        "",
        "## Limits",
        "",
        "- The false-alarm rate holds for runs like the training runs. Fit again when the app's",
        "  agents, tools, prompts or models change.",
        "- No accuracy is claimed here. Measure it on other runs with `otel-attribution evaluate`.",
        "- The bundle holds the names of agents and tools, task vectors and hashed counts. It",
        "  holds no prompt text, though a task's vector hints at its topic.",
    ]
    if made.set_aside:
        lines += ["", "## Runs that were set aside", "", "| trace | signal |", "|---|---|"]
        lines += [f"| {trace} | `{signal}` |" for trace, signal in made.set_aside]
    if made.sources:
        lines += ["", "## Data", "", *(f"- {source}" for source in made.sources)]
    return "\n".join(lines) + "\n"
