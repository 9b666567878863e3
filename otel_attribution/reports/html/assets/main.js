// All that is shown follows the address, so Back works and a link can point at a step.

const VIEWS = {
  runs: { title: "Runs" },
  issues: { title: "Issues", size: page.issues.total, draw: issuesView },
  clusters: { title: "Clusters", size: page.clusters.groups.length, draw: clustersView },
  graph: { title: "Error graph", draw: graphView },
  warnings: { title: "Warnings", size: allWarnings().length, draw: warningsView },
};
// Browsers limit how often the address may be rewritten, and a held key would pass that limit.
const REWRITE_MS = 350;
// A narrow screen has room for the list or the run, and a wide one shows both.
const narrow = matchMedia("(max-width: 860px)");
// `missing` is the run and step of a link to a run that is not in the page.
const now = { view: "runs", run: null, subset: {}, missing: null, isPicking: false, written: 0 };

function currentPlace() {
  if (!now.run) return { view: now.view };
  return {
    view: now.view !== "runs" && now.view,
    ...(now.missing ?? { run: now.run.entry.id, step: waterfall.list.selected.id }),
    ...now.subset,
    q: $("search").value,
    flagged: $("flagged").checked && 1,
    sort: $("sort").value !== "score" && $("sort").value,
    list: now.isPicking && narrow.matches && 1,
  };
}

function linkTabs() {
  for (const [view, { tab }] of Object.entries(VIEWS)) {
    tab.href = address({ ...currentPlace(), view: view !== "runs" && view });
  }
}

/** Put a move of the reader's in the address, in place of the last one. */
function remember() {
  linkTabs();
  clearTimeout(now.timer);
  now.unwrittenAt = location.hash;
  const wait = now.written + REWRITE_MS - Date.now();
  if (wait > 0) now.timer = setTimeout(writeAddress, wait);
  else writeAddress();
}

function writeAddress() {
  if (now.unwrittenAt !== location.hash) return;
  history.replaceState(null, "", address(currentPlace()));
  set(now, { unwrittenAt: null, written: Date.now() });
}

/** Make a move that Back undoes. */
function advance(move) {
  writeAddress();
  move();
  const next = address(currentPlace());
  if (next !== location.hash) history.pushState(null, "", next);
  linkTabs();
}

function selectStep(step, reveal) {
  waterfall.select(step);
  showStep(now.run, step);
  const isStacked = $("step").offsetTop > $("waterfall").offsetTop;
  if (reveal && isStacked) $("step").firstChild.scrollIntoView({ block: "nearest" });
}

function goToStep(step, reveal) {
  showNotice();
  selectStep(step, reveal);
  remember();
}

function selectRun(entry) {
  showNotice();
  runList.select(entry);
  if (entry === now.run?.entry) return;
  now.run = openRun(entry);
  showVerdict(now.run);
  waterfall.open(now.run);
  $("run").scrollTop = 0;
  selectStep(firstStep());
}

/** In a list of the runs with one kind of error, a run opens where it has that error. */
const firstStep = () =>
  now.run.steps[stepWithError(now.run.entry, now.subset.error)] ?? now.run.first;

function pickRun(entry, byPointer) {
  // On a narrow screen, Back then returns to the list at this run.
  if (!byPointer || narrow.matches) {
    selectRun(entry);
    remember();
  }
  if (byPointer) advance(() => (selectRun(entry), showList(false), ($("run").scrollTop = 0)));
}

function showList(isShown) {
  now.isPicking = isShown;
  $("runs").classList.toggle("picking", isShown);
}

function goToList(isShown) {
  if (narrow.matches && isShown !== now.isPicking) advance(() => showList(isShown));
}

function showAllRuns() {
  advance(() => {
    filterRuns((now.subset = {}));
    runList.select(runList.selected);
  });
}

/** With `missing`, the notice stands in for the run, so that no other run is taken for it. */
function showNotice(words = null, missing = null) {
  now.missing = missing;
  fill($("notice"), words);
  $("run").classList.toggle("missing", Boolean(missing));
}

function showMissingRun(missing) {
  const why = page.leftOut
    ? "The page was full, so it may have been left out. "
    : "The link may be for a report on other traces. ";
  const open = link("", { run: page.runs[0].id }, "Open the worst run");
  showNotice(["Run ", el("code", missing.run), " is not in this page. ", why, open], missing);
  runList.select(null);
}

function showView(view) {
  now.view = view;
  for (const [name, { tab, draw }] of Object.entries(VIEWS)) {
    $(name).hidden = name !== view;
    tab.ariaCurrent = name === view ? "page" : null;
    if (name === view && draw && !$(name).firstChild) fill($(name), draw());
  }
}

/** It writes nothing, so that a rewritten page that was only looked at opens on its worst run. */
function followAddress() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  now.unwrittenAt = null;
  showView(Object.hasOwn(VIEWS, place.view) ? place.view : "runs");
  if (page.runs.length) {
    followFilters(place);
    followRun(place);
  }
  linkTabs();
}

function followFilters(place) {
  const keys = Object.keys(SUBSETS).filter((key) => place[key]);
  now.subset = Object.fromEntries(keys.map((key) => [key, place[key]]));
  $("search").value = place.q ?? "";
  $("flagged").checked = Boolean(place.flagged);
  $("sort").value = place.sort;
  $("sort").value ||= "score";
  showList(Boolean(place.list || (!place.run && (keys.length || place.q))));
  filterRuns(now.subset);
}

function followRun({ run: id, step: spanId }) {
  const wanted = runsById.get(id) ?? page.runs.find((run) => run.trace === id);
  const before = waterfall.list.selected;
  selectRun(wanted ?? runList.items[0] ?? page.runs[0]);
  if (id && !wanted) return showMissingRun({ run: id, step: spanId });
  const step = now.run.steps.find((each) => each.id === spanId);
  selectStep(step ?? firstStep(), step && step.id !== before?.id);
  if (spanId && !step) showNotice(["Step ", el("code", spanId), " is not in this run."]);
}

function onFilter() {
  filterRuns(now.subset);
  const { items, selected } = runList;
  if (items.length) selectRun(items.includes(selected) ? selected : items[0]);
  remember();
}

function onSort() {
  runList.selected = null;
  onFilter();
}

function enterRun() {
  goToList(false);
  $("step-list").focus({ preventScroll: true });
}

const SHORTCUTS = {
  j: () => runList.move(1),
  k: () => runList.move(-1),
  c: () => now.missing || (enterRun(), goToStep(now.run.first, true)),
  "/": () => (goToList(true), $("search").select()),
};

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || $("runs").hidden) return;
  const list = { search: runList, find: waterfall.list }[target.id];
  if (list && (key === "ArrowDown" || key === "Enter")) {
    if (!list.items.includes(list.selected)) list.move(1);
    list.node.focus();
  } else if (list || target.id === "sort") return;
  else if (key === "Enter" && target === runList.node) enterRun();
  else if (key.startsWith("Arrow") && !now.missing && target.matches("body, .chip, .place")) {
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
  drawOrders();
  $("to-list").hidden = page.runs.length === 1;
  $("runs").classList.toggle("single", page.runs.length === 1 && !page.leftOut);
  $("to-list").addEventListener("click", () => (goToList(true), runList.node.focus()));
  for (const id of ["search", "flagged"]) $(id).addEventListener("input", onFilter);
  $("sort").addEventListener("input", onSort);
  addEventListener("keydown", onKey);
  // Before a link is followed, so that Back returns to the latest move.
  addEventListener("click", writeAddress, true);
} else {
  const advice = "otel-attribution doctor says what is missing.";
  fill($("runs"), el("p.empty", `These traces hold no agent, model or tool spans. ${advice}`));
}
addEventListener("hashchange", followAddress);
followAddress();
