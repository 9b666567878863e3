// The selected step: its evidence, and what went in and came out.

const ERROR_MARKS = {
  raised: ["error", "downstream"],
  returned: ["error", "downstream"],
  echo: ["passed it on", "downstream"],
  pause: ["paused", "plain"],
  cancelled: ["cancelled", "plain"],
  blocked: ["blocked", "plain"],
};
const FOLDED = new Set(["Instructions", "Tool results read"]);

/** The words and the class that mark a step, as in the terminal. */
function markOf(run, step) {
  if (step === run.cause) return [isGuess(run.entry.cause) ? "guess" : "root cause", "cause"];
  if (step.role === "downstream") return ["downstream", "downstream"];
  if (step.anomalous) return ["anomalous", "downstream"];
  if (step.recovered) return ["recovered", "plain"];
  if (step.error) return ERROR_MARKS[step.error];
  if (step === run.first && run.steps.length > 2) return ["ranked first", "plain"];
  return step.seconds === undefined ? ["open", "plain"] : null;
}

function mark(run, step) {
  const found = markOf(run, step);
  return found && el(`span.mark.${found[1]}`, found[0]);
}

/** Indented JSON, unless parsing would change it, as it does long numbers and repeated keys. */
function readable(text) {
  try {
    const indented = JSON.stringify(JSON.parse(text), null, 2);
    return indented.replace(/\s/g, "") === text.replace(/\s/g, "") ? indented : text;
  } catch {
    return text;
  }
}

function evidence(run, step) {
  const pieces = step.evidence ?? [];
  const item = ([signal, strength, name, reason]) =>
    el(
      "li",
      el("p", run.texts[reason]),
      el(
        "p.soft",
        hinted(meter(strength), `Strength ${strength.toFixed(2)}`),
        ` ${name} · `,
        el("code", signal),
      ),
    );
  const isOwnReason = step.reason !== undefined && !pieces.some((p) => p[3] === step.reason);
  const source = run.steps[step.causedBy];
  return [
    el("h4", "Evidence"),
    isOwnReason && el("p", run.texts[step.reason]),
    source && el("p.chips", "Follows from", stepLink(source)),
    pieces.length
      ? el("ul.evidence", pieces.map(item))
      : !isOwnReason && !source && el("p.soft", "No signal points at this step."),
  ];
}

function content(run, step, words) {
  if (step.textLeftOut) {
    return el("p.note", "This run is very long, so only its likeliest causes keep their text.");
  }
  if (!step.content) return el("p.note", "No text was recorded for this step.");
  return step.content.map(([label, text]) => {
    if (label === "Error") return null;
    const body = el("pre", highlighted(readable(run.texts[text]), words));
    const open = !FOLDED.has(label) || Boolean(body.firstElementChild);
    return set(el("details", el("summary", label), body), { open });
  });
}

/** `words` are highlighted in its texts. */
function stepDetails(run, step, words) {
  const counts = [step.tokensIn, step.tokensOut];
  const tokens = counts.map((each) => (each === undefined ? "?" : count(each))).join(" → ");
  const place = el("span.soft", `Step ${step.number} · ${step.kind} `);
  const error = step.content?.find(([label]) => label === "Error");
  return [
    el("h3", place, stepName(step), " ", mark(run, step)),
    facts({
      Score: [el(`i.${heat(step.score)}`), scoreText(step.score)],
      Rank: `${count(step.rank)} of ${count(run.steps.length)}`,
      Time: duration(step.seconds),
      Tokens: tokens !== "? → ?" && tokens,
      Agent: step.agent !== stepName(step) && step.agent,
      Model: step.kind === "llm" && step.name !== "chat" && step.name,
    }),
    error && el("pre.error", highlighted(run.texts[error[1]], words)),
    evidence(run, step),
    content(run, step, words),
    el("p.note", "span ", el("code", step.id)),
  ];
}

function showStep(run, step) {
  fill($("step"), stepDetails(run, step, wordsOf($("find").value)));
  $("step").scrollTop = 0;
}
