// The first thing seen: which run, at which step, and why.

const OTHER_SUSPECTS = 3;
const SURE = 0.8;
const CHAIN_LINKS = 3;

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
  const words = [el("b", step.number), " ", el("span.kind", step.kind), " ", stepName(step)];
  return button(classes, () => goToStep(step, true), words);
}

/** "step 8: tool lookup in shipping" */
function placeOf(step) {
  const isModel = step.kind === "llm";
  const what = isModel ? `a model call by ${stepName(step)}` : `${step.kind} ${step.name}`;
  return [
    `step ${step.number}: `,
    button(".place", () => goToStep(step, true), what),
    !isModel && step.agent && step.agent !== step.name && el("span.soft", ` in ${step.agent}`),
  ];
}

function causeLines({ cause, entry, texts, why }) {
  const { category: name, confidence } = entry.cause;
  const sureness = ` ${percent(confidence)} confidence${entry.judged ? ", by the judge" : ""}. `;
  const state = el("span.state", STATES[entry.state].word);
  if (isGuess(entry.cause)) {
    return [
      el("h2", state, ", perhaps at ", placeOf(cause)),
      el("p.why", texts[why]),
      el("p.soft", el("span.category", "Guess"), sureness, "No signal backs it."),
    ];
  }
  return [
    el("h2", state, " at ", placeOf(cause)),
    el("p.why", texts[why]),
    el("p.soft", category(name), sureness, DEFINITIONS.get(name)),
  ];
}

/** A wrong answer may leave no hard evidence, so a run without a flag still has a suspect. */
function suspectLines({ first, entry, steps, texts }) {
  const reason = texts[first.evidence?.[0][3]];
  const hardOnly =
    "The model is not calibrated to this app, so only hard evidence, such as a loop or a " +
    "fatal error, flags a run. To catch more, run `calibrate` or `train` on your own runs";
  return [
    el("h2", el("span.state", STATES[entry.state].word)),
    steps.length > 2 &&
      el("p.why", "If it was wrong, look first at ", placeOf(first), reason && ` (${reason})`, "."),
    !entry.calibrated && !entry.judged && el("p.soft", sentence(hardOnly)),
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
    el("span.chips", stepLink(run.cause, ".chip.cause"), el("span.soft", "led to"), links),
    run.chain.length > 1 && el("span.path.soft", run.chain.join(" → ")),
  ];
}

function issueLine({ issue, signal }) {
  const size = issuesById.get(issue)?.size;
  return el(
    "span.spaced",
    el("code", issue),
    el("span", el("span.soft", "signal "), el("code", signal)),
    size > 1 && link("", { issue }, `${plural(size, "run")} have it`),
  );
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
  const parts = [
    entry.service,
    plural(entry.steps, "step"),
    duration(entry.seconds),
    entry.tokens && plural(entry.tokens, "token"),
    `score ${scoreText(entry.score)}${entry.calibrated ? "" : " (uncalibrated)"}`,
    entry.partial && "partial trace",
    hasClock(entry) && `${utc(entry.started)} UTC`,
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
  const isUnsure = run.steps.length > 2 && !(entry.cause?.confidence >= SURE);
  const others = run.ranked.filter((step) => step !== run.first).slice(0, OTHER_SUSPECTS);
  $("verdict").className = `card ${entry.state}`;
  fill(
    $("verdict"),
    cause ? causeLines(run) : suspectLines(run),
    facts({
      Task: task && el("details.task", el("summary", el("span", task))),
      Advice: entry.cause?.advice,
      Issue: cause && issueLine(entry.cause),
      Chain: cause && chain(run),
      Judge: judgedErrors(run),
      "Other suspects": isUnsure && el("span.chips", others.map((step) => stepLink(step))),
    }),
    totals(run),
    runWarnings(run),
  );
}
