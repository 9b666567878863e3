// The list of runs, with its search, filters and orders.

const STATES = {
  failed: { sign: "✕", word: "Failed" },
  anomalous: { sign: "!", word: "Anomalous" },
  clear: { sign: "○", word: "Not flagged" },
};
const startText = (run) => utc(run.started).slice(5, 16);
const ORDERS = {
  score: { title: "Worst first", figure: (run) => scoreText(run.score) },
  newest: { title: "Newest first", key: (run) => hasClock(run) && run.started, figure: startText },
  oldest: { title: "Oldest first", key: (run) => hasClock(run) && -run.started, figure: startText },
  slow: { title: "Slowest first", key: (run) => run.seconds, figure: (run) => duration(run.seconds) },
  steps: { title: "Most steps", key: (run) => run.steps, figure: (run) => count(run.steps) },
  tokens: { title: "Most tokens", key: (run) => run.tokens, figure: (run) => count(run.tokens) },
};
// A shorter word, such as a status code, is part of some ids by chance.
const MIN_ID_DIGITS = 6;
// Opening sentences are a preamble if they are this long, and this many different tasks have them.
const PREAMBLE = { length: 40, tasks: 5 };

const runsById = new Map(page.runs.map((run) => [run.id, run]));
const issuesById = new Map(page.issues.listed.map((issue) => [issue.issue, issue]));
const runTitle = (run) => (run.task ? withoutPreamble(run.task) : `${run.name} · trace ${run.trace}`);
const isGuess = ({ signal }) => signal === "none";
const stepWithError = (run, name) => run.errors?.find(([each]) => each === name)?.[1];

const openings = (task) =>
  Array.from(task.matchAll(/[.:!?\n]\s+(?=\S)/g), (end) => task.slice(0, end.index + end[0].length));
const tasks = new Set(page.runs.map((run) => run.task ?? ""));
const byOpening = Map.groupBy([...tasks].flatMap(openings), String);

/** An app may begin every task with the same instructions, which would fill every row. */
function withoutPreamble(task) {
  const preamble = openings(task).findLast((each) => byOpening.get(each).length >= PREAMBLE.tasks);
  return preamble?.length >= PREAMBLE.length ? `… ${task.slice(preamble.length)}` : task;
}

/** The runs that an address can pick out, by its key: a test of a run, and words for the reader. */
const SUBSETS = {
  issue: (id) => [(run) => run.cause?.issue === id, `in issue ${id}`],
  cluster: (number) => {
    const ids = new Set(page.clusters.groups[Number(number) - 1]?.runs);
    return [(run) => ids.has(run.id), `in cluster ${number}`];
  },
  error: (name) => [(run) => stepWithError(run, name) !== undefined, `with ${name}`],
  cause: (name) => [(run) => run.cause?.category === name && !isGuess(run.cause), `from ${name}`],
};
const runsIn = (key, value) => page.runs.filter(SUBSETS[key](value)[0]);

function errorLine({ name, error, content = [] }, texts) {
  const parts = new Map(content);
  const text = error && texts[parts.get("Error") ?? parts.get("Output")];
  return text && `${name}: ${text}`;
}

/** A run's errors, names and evidence as lines, and all its text. Read at the first search. */
function searchIndex(run) {
  if (run.index) return run.index;
  const { steps, texts, task, why } = readBlock(run.block);
  const all = steps.toReversed().flatMap((step) => [
    errorLine(step, texts),
    `${step.kind} ${step.name}`,
    step.agent && `agent ${step.agent}`,
    ...(step.content ?? []).map(([label]) => label.startsWith("Asks for") && label),
    ...(step.evidence ?? []).map(([signal, , name, why]) => `${texts[why]} (${name}, ${signal})`),
  ]);
  const lines = [...new Set(all)].filter(Boolean);
  const text = searchable(texts[task], texts[why], run.service, run.cause?.category, lines);
  return (run.index = { lines, text });
}

function holds(run, word) {
  const isId = word.length >= MIN_ID_DIGITS && `${run.id} ${run.cause?.issue ?? ""}`.includes(word);
  return isId || searchIndex(run).text.includes(word);
}

/** Why a run was found, if its row does not show that. */
function excerpt(run, words) {
  const word = words.find((each) => !searchable(run.task, run.why).includes(each));
  const line = word && searchIndex(run).lines.find((each) => searchable(each).includes(word));
  if (!line) return null;
  const from = line.toLowerCase().indexOf(word) - 20;
  return highlighted(from > 0 ? `…${line.slice(from, from + 200)}` : line.slice(0, 200), words);
}

function stateSign(run) {
  const { sign, word } = STATES[run.state];
  return set(el(`span.sign.${run.state}`, sign), { role: "img", ariaLabel: word, title: word });
}

function runRow(run) {
  const words = wordsOf($("search").value);
  const { key, figure } = ORDERS[$("sort").value];
  const where = run.cause && [
    el("b", `Step ${count(run.cause.step + 1)}${isGuess(run.cause) ? "?" : ""}`),
    " ",
    highlighted(run.why ?? "", words),
  ];
  const size = [plural(run.steps, "step"), duration(run.seconds), run.trace.slice(0, 8)];
  const below = excerpt(run, words) ?? where ?? size.filter(Boolean).join(" · ");
  return el(
    "div.run-row",
    stateSign(run),
    hinted(el("span.title", highlighted(runTitle(run), words)), run.task),
    el("span.figure", (!key || key(run)) && figure(run)),
    hinted(el("span.below", below), run.why),
  );
}

const runList = new RowList($("run-list"), {
  role: "listbox",
  rowRole: "option",
  draw: runRow,
  pick: (run, byPointer) => pickRun(run, byPointer),
});

/** Only those for which some run has a value. */
function drawOrders() {
  const known = Object.entries(ORDERS).filter(([, { key }]) => !key || page.runs.some(key));
  fill($("sort"), known.map(([value, { title }]) => set(el("option", title), { value })));
}

/** `subset` has keys of SUBSETS. */
function filterRuns(subset) {
  const parts = Object.entries(subset).map(([key, value]) => SUBSETS[key](value));
  const words = wordsOf($("search").value);
  const runs = page.runs.filter(
    (run) =>
      parts.every(([test]) => test(run)) &&
      (!$("flagged").checked || run.state !== "clear") &&
      words.every((word) => holds(run, word)),
  );
  const { key } = ORDERS[$("sort").value];
  const value = (run) => key(run) || -Number.MAX_VALUE;
  runList.show(key ? runs.sort((a, b) => value(b) - value(a)) : runs);
  const all = plural(page.runs.length, "run");
  fill(
    $("shown"),
    runs.length < page.runs.length ? `${count(runs.length)} of ${all}` : all,
    parts.map(([, name]) => ` ${name}`),
    parts.length && [" · ", button(".link", showAllRuns, "show all")],
    page.leftOut && [" · ", link("", { view: "warnings" }, "some left out")],
  );
}
