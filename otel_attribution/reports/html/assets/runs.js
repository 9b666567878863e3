// The list of runs, and its filters.

const STATES = {
  failed: { sign: "✕", word: "Failed" },
  anomalous: { sign: "!", word: "Anomalous" },
  clear: { sign: "○", word: "Not flagged" },
};
const runsById = new Map(page.runs.map((run) => [run.id, run]));
const runTitle = (run) => run.task ?? `${run.name} · trace ${run.trace}`;

function stateSign(run) {
  const { sign, word } = STATES[run.state];
  return set(el(`span.sign.${run.state}`, sign), { role: "img", ariaLabel: word, title: word });
}

function runRow(run) {
  const { cause } = run;
  const where = cause && [el("b", `Step ${count(cause.step + 1)}`), " ", run.why];
  const size = [plural(run.steps, "step"), duration(run.seconds), run.trace.slice(0, 8)];
  return el(
    "div.run-row",
    stateSign(run),
    hinted(el("span.title", runTitle(run)), run.task),
    el("span.figure", scoreText(run.score)),
    hinted(el("span.below", where ?? size.filter(Boolean).join(" · ")), run.why),
  );
}

const runList = new RowList($("run-list"), {
  role: "listbox",
  rowRole: "option",
  draw: runRow,
  pick: (run, byPointer) => goToRun(run, byPointer),
});

/** `group` is a cluster's number, or 0 for all runs. */
function filterRuns(group) {
  const members = group && new Set(page.clusters.groups[group - 1].runs);
  const matches = matcher($("search").value);
  const runs = page.runs.filter(
    ({ id, state, task, why, name, service, cause }) =>
      (!members || members.has(id)) &&
      (!$("flagged").checked || state !== "clear") &&
      matches(id, task, why, name, service, cause && [cause.name, cause.agent, cause.category]),
  );
  runList.show(runs);
  const all = plural(page.runs.length, "run");
  fill(
    $("shown"),
    runs.length < page.runs.length ? `${count(runs.length)} of ${all}` : `${all}, by score`,
    group && [` in cluster ${group} · `, link("", { view: "runs" }, "show all")],
    page.leftOut && [" · ", link("", { view: "warnings" }, "some left out")],
  );
}
