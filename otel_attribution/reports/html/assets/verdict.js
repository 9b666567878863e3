// The first thing seen: which run, at which step, and why.

const SUSPECTS = 3;
const CHAIN_LINKS = 6;
// Steps without a clock, such as a chat log's, are numbered from the epoch.
const EARLIEST_MS = Date.UTC(1971, 0);

/** A run's steps are read only when it is opened. */
function openRun(entry) {
  const run = readBlock(entry.block);
  run.steps.forEach((step, index) => {
    const above = run.steps[step.parent];
    set(step, { number: count(index + 1), above, depth: above ? above.depth + 1 : 0 });
    if (above) above.hasChildren = true;
  });
  const ranked = run.steps.toSorted((a, b) => a.rank - b.rank);
  const cause = run.steps[entry.cause?.step];
  const order = run.order.map((index) => run.steps[index]);
  return { ...run, entry, ranked, cause, order, first: cause ?? ranked[0] };
}

/** A model call is known by its agent: the model's name is much the same everywhere. */
const stepName = (step) => (step.kind === "llm" && step.agent) || step.name;

function stepLink(step, classes = ".chip") {
  const go = () => goToStep(step, true);
  return button(classes, go, el("b", step.number), " ", el("span.kind", step.kind), " ", stepName(step));
}

function causeLines(run) {
  const { cause, entry } = run;
  const definition = DEFINITIONS.get(entry.cause.category);
  const byWhom = entry.judged ? ", by the judge" : "";
  const within = cause.kind !== "llm" && cause.agent !== cause.name && cause.agent;
  return [
    el(
      "h2",
      el("span.state", STATES[entry.state].word),
      ` at step ${cause.number}: `,
      button(
        ".place",
        () => goToStep(cause, true),
        cause.kind === "llm" ? `a model call by ${stepName(cause)}` : `${cause.kind} ${cause.name}`,
      ),
      within && el("span.soft", ` in ${within}`),
    ),
    el("p.why", run.texts[run.why]),
    el(
      "p.soft",
      category(entry.cause.category),
      ` ${percent(entry.cause.confidence)} confidence${byWhom}. `,
      definition,
    ),
  ];
}

/** Cause first, then its symptoms in order. A long chain shows its start and its end. */
function chain(run) {
  const symptoms = run.steps.filter((step) => step.role === "downstream");
  if (!symptoms.length) return null;
  // An error reaches the steps above it last, though they started first.
  const end = (step) => step.start + (step.seconds ?? 0);
  symptoms.sort((a, b) => end(a) - end(b) || b.depth - a.depth);
  const links = symptoms.map((step) => hinted(stepLink(step, ".chip.downstream"), step.category));
  const hidden = links.length - CHAIN_LINKS;
  if (hidden > 1) links.splice(CHAIN_LINKS - 1, hidden, el("span.soft", `${count(hidden)} more`));
  return [
    el("span.chips", stepLink(run.cause, ".chip.cause"), el("span.soft", "spoiled"), links),
    run.chain.length > 1 && el("span.path.soft", run.chain.join(" → ")),
  ];
}

function judgedErrors(run) {
  const item = ({ step, category: name, confidence, evidence, causedBy, edge }) =>
    el(
      "li",
      stepLink(run.steps[step]),
      " ",
      category(name),
      " ",
      run.texts[evidence],
      el(
        "span.soft",
        ` (${percent(confidence)} confidence`,
        causedBy !== undefined && `; follows from step ${run.steps[causedBy].number}`,
        edge && `; by a link that is ${edge === "observed" ? "observed, not validated" : edge}`,
        ")",
      ),
    );
  return run.judged.length && el("ul.judged", run.judged.map(item));
}

function totals({ entry }) {
  const time = entry.started > EARLIEST_MS && new Date(entry.started).toJSON();
  const parts = [
    entry.service,
    plural(entry.steps, "step"),
    duration(entry.seconds),
    entry.tokens && plural(entry.tokens, "token"),
    `score ${scoreText(entry.score)}${entry.calibrated ? "" : " (uncalibrated)"}`,
    entry.partial && "partial trace",
    time && `${time.slice(0, 19).replace("T", " ")} UTC`,
    ["trace ", el("code", entry.trace)],
  ];
  return el("p.totals", parts.filter(Boolean).map((part) => el("span", part)));
}

function runWarnings({ entry: { warnings } }) {
  const lines = warnings.map((warning) => el("p.warning", sentence(warning)));
  if (lines.length < 3) return lines;
  return el("details.warning", el("summary", plural(lines.length, "warning")), lines);
}

function showVerdict(run) {
  const { entry, cause } = run;
  const task = run.texts[run.task];
  const suspects = run.ranked.slice(cause ? 1 : 0, SUSPECTS).map((step) => stepLink(step));
  const isUnsure = !cause || entry.cause.confidence < 0.8;
  const hardOnly = "The model is not calibrated to this app, so only hard evidence flags a run.";
  $("verdict").className = `card ${entry.state}`;
  fill(
    $("verdict"),
    cause
      ? causeLines(run)
      : [
          el("h2", el("span.state", STATES[entry.state].word)),
          !entry.calibrated && !entry.judged && el("p.soft", hardOnly),
        ],
    facts({
      Task: task && el("details.task", el("summary", el("span", task))),
      Chain: cause && chain(run),
      Judge: judgedErrors(run),
      [cause ? "Or else" : "Suspects"]:
        isUnsure &&
        run.steps.length > 2 &&
        el("span.chips", suspects, !cause && el("span.soft", "if it was wrong all the same")),
    }),
    totals(run),
    runWarnings(run),
  );
}
