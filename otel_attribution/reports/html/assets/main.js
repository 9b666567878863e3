// What is shown follows the address, so Back works and a link can point at a step.

const VIEWS = {
  runs: { title: "Runs" },
  clusters: { title: "Clusters", size: page.clusters.groups.length, draw: clustersView },
  graph: { title: "Error graph", draw: graphView },
  warnings: { title: "Warnings", size: allWarnings().length, draw: warningsView },
};
const now = { run: null, cluster: 0 };

function remember(step) {
  const place = { run: now.run.entry.id, step: step.id };
  if (now.cluster) place.cluster = now.cluster;
  // Browsers limit how often this may be done, and a held key would pass that limit.
  clearTimeout(now.timer);
  const from = location.hash;
  now.timer = setTimeout(() => {
    if (location.hash === from) history.replaceState(null, "", address(place));
  }, 100);
}

function goToStep(step, reveal) {
  waterfall.select(step);
  showStep(now.run, step);
  remember(step);
  const isStacked = $("step").offsetTop > $("waterfall").offsetTop;
  if (reveal && isStacked) $("step").firstChild.scrollIntoView({ block: "nearest" });
}

function goToRun(entry, leaveList, spanId) {
  if (entry !== now.run?.entry) {
    now.run = openRun(entry);
    showVerdict(now.run);
    waterfall.open(now.run);
    $("run").scrollTop = 0;
  }
  if (leaveList) showList(false);
  runList.select(entry);
  goToStep(now.run.steps.find((step) => step.id === spanId) ?? now.run.first);
}

/** A narrow screen has room for the list or the run, and a wide one ignores this. */
function showList(isShown) {
  $("runs").classList.toggle("picking", isShown);
}

function showView(view) {
  for (const [name, { tab, draw }] of Object.entries(VIEWS)) {
    $(name).hidden = name !== view;
    tab.ariaCurrent = name === view ? "page" : null;
    if (name === view && draw && !$(name).firstChild) fill($(name), draw());
  }
}

function followAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const view = Object.hasOwn(VIEWS, place.get("view")) ? place.get("view") : "runs";
  showView(view);
  if (view !== "runs" || !page.runs.length) return;
  const number = Number(place.get("cluster"));
  now.cluster = page.clusters.groups[number - 1] ? number : 0;
  const wanted = runsById.get(place.get("run"));
  if (wanted || now.cluster) [$("search").value, $("flagged").checked] = ["", false];
  filterRuns(now.cluster);
  if (!wanted && runList.items.includes(now.run?.entry)) {
    goToRun(now.run.entry, false, waterfall.list.selected.id);
  } else {
    goToRun(wanted ?? runList.items[0] ?? page.runs[0], true, place.get("step"));
  }
  if (now.cluster && !wanted) showList(true);
  // Only the reader's own moves are remembered, so that a rewritten page opens on its worst run.
  clearTimeout(now.timer);
}

function onFilter() {
  filterRuns(now.cluster);
  if (runList.items.includes(now.run.entry)) runList.select(now.run.entry);
  else runList.move(1);
}

function enterRun() {
  showList(false);
  $("step-list").focus({ preventScroll: true });
}

const SHORTCUTS = {
  j: () => runList.move(1),
  k: () => runList.move(-1),
  c: () => (goToStep(now.run.first, true), enterRun()),
  "/": () => (showList(true), $("search").select()),
};

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || $("runs").hidden) return;
  const list = { search: runList, find: waterfall.list }[target.id];
  if (list && (key === "ArrowDown" || key === "Enter")) {
    if (!list.items.includes(list.selected)) list.move(1);
    list.node.focus();
  } else if (list) return;
  else if (key === "Enter" && target === runList.node) enterRun();
  else if (key.startsWith("Arrow") && target.matches("body, .chip, .place")) {
    enterRun();
    waterfall.list.onKey(event);
  } else if (Object.hasOwn(SHORTCUTS, key)) SHORTCUTS[key]();
  else return;
  event.preventDefault();
}

function drawHeader() {
  const { runs, flagged } = page.counts;
  const headline = flagged
    ? [el("b", count(flagged)), ` of ${plural(runs, "run")} flagged`]
    : `${plural(runs, "run")}, none flagged`;
  fill($("headline"), runs ? headline : "No runs");
  const [first, ...rest] = page.sources;
  const sources = rest.length ? `${first} and ${count(rest.length)} more` : first;
  hinted(fill($("sources"), sources), `Scored by otel-attribution, model ${page.model}`);
  document.title = visible(`${$("headline").textContent} · ${sources}`);
  for (const [name, view] of Object.entries(VIEWS)) {
    const badge = view.size && el("span.badge", count(view.size));
    view.tab = link("", { view: name }, view.title, badge);
    view.tab.hidden = name === "warnings" && !view.size;
    $("tabs").append(view.tab);
  }
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
$("theme").addEventListener("click", () => document.documentElement.classList.toggle("dark"));
drawHeader();
if (page.runs.length) {
  fill($("to-list"), `‹ All ${plural(page.runs.length, "run")}`);
  $("to-list").hidden = page.runs.length === 1;
  $("runs").classList.toggle("single", page.runs.length === 1 && !page.leftOut);
  $("to-list").addEventListener("click", () => (showList(true), runList.node.focus()));
  for (const id of ["search", "flagged"]) $(id).addEventListener("input", onFilter);
  addEventListener("keydown", onKey);
} else {
  const advice = "otel-attribution doctor says what is missing.";
  fill($("runs"), el("p.empty", `These traces hold no agent, model or tool spans. ${advice}`));
}
addEventListener("hashchange", followAddress);
followAddress();
