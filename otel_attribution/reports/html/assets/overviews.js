// The views of many runs at once: issues, clusters, error graphs and warnings.

const TALLIED = 3;
const EXAMPLES = 3;

/** The commonest values, each with its count unless all `size` runs have it. */
function tally(pairs, size, draw = (name) => name) {
  const item = ([name, n]) => el("span", draw(name), n < size && el("span.soft", ` (${count(n)})`));
  const rest = pairs.length > TALLIED && el("span.soft", `${count(pairs.length - TALLIED)} more`);
  return pairs.length && el("span.spaced", pairs.slice(0, TALLIED).map(item), rest);
}

function runLink(run, place = {}) {
  return link(".example", { run: run.id, ...place }, stateSign(run), el("span", runTitle(run)));
}

/** "12 runs", as a link to those of them that are in the page. */
function runsLink(key, value, size = runsIn(key, value).length) {
  const words = plural(size, "run");
  return runsIn(key, value).length ? link("", { [key]: value }, words) : el("span", words);
}

/** A bar for each period: the share of the runs that started in it that have the issue. */
function rateChart(counts) {
  const { start, period, period_seconds: seconds, totals } = page.issues.timeline;
  const shares = counts.map((n, index) => n / (totals[index] || 1));
  const peak = shares.indexOf(Math.max(...shares));
  const length = seconds < 60 ? 19 : seconds < 86400 ? 16 : 10;
  const startOf = (index) => utc(Date.parse(start) + index * seconds * 1000).slice(0, length);
  const fraction = (index) => `${count(counts[index])} of ${plural(totals[index], "run")}`;
  const column = (share, index) => {
    const bar = share > 0 && el("i.heat-3");
    if (bar) bar.style.height = percent(share / shares[peak]);
    const hint = `${fraction(index)} from ${startOf(index)} UTC`;
    return hinted(el(totals[index] ? "span" : "span.idle", bar), hint);
  };
  const bars = el("div.bars", shares.map(column));
  return el(
    "div.rate",
    `${rate(shares[peak])} in the worst ${period} `,
    el("span.soft", `(${fraction(peak)})`),
    set(bars, { role: "img", ariaLabel: shares.map(rate).join(", ") }),
    el("div.scale.note", el("span", startOf(0)), el("span", startOf(counts.length))),
  );
}

function issueCard(issue) {
  const { issue: id, size, first_seen: first, last_seen: last, counts, tokens } = issue;
  const share = size / page.counts.runs;
  const [from, to] = first ? [utc(first), utc(last)] : [];
  const whole = (text) => el("span.unbroken", text);
  const lastSeen = whole(`last ${to} UTC`);
  const byTask = Map.groupBy(runsIn("issue", id), runTitle);
  const examples = [...byTask.values()].slice(0, EXAMPLES);
  return el(
    "section.card.cluster.issue",
    el(
      "div.size",
      runsLink("issue", id, size),
      meter(share, ".heat-3"),
      el("span.soft", `${rate(share)} of all runs`),
      el("code.soft", id),
    ),
    el(
      "div",
      el("h3", issue.summary),
      facts({
        Advice: tally(issue.advice, size),
        Where: issue.place,
        Signal: [el("code", issue.signal), isGuess(issue) && ", so the cause is a guess"],
        Seen: first && (from === to ? `${from} UTC` : [whole(`first ${from},`), " ", lastSeen]),
        Rate: counts.length > 1 && counts.some(Boolean) && rateChart(counts),
        Wasted: tokens && [
          plural(issue.wasted_tokens, "token"),
          el("span.soft", ` of ${count(tokens)} in these runs`),
        ],
        Examples: examples.length && examples.map(([run]) => runLink(run, { issue: id })),
      }),
    ),
  );
}

function issuesView() {
  const { listed, total, timeline } = page.issues;
  if (!total) return el("p.empty", "No run failed or was flagged, so there is no issue.");
  const guesses = listed.filter(isGuess);
  return [
    el("h2", `${plural(total, "issue")} in ${plural(page.counts.runs, "run")}`),
    el(
      "p.soft",
      "An issue is one signal, agent and tool. Its id is the attribute ",
      el("code", "attribution.issue"),
      ".",
      timeline?.totals.length > 1 && " A rate is out of all the runs that started in a period.",
      listed.some((issue) => issue.tokens) &&
        " Wasted tokens are those spent from the root cause to the end of its run.",
    ),
    listed.filter((issue) => !isGuess(issue)).map(issueCard),
    guesses.length && [
      el("h2", "Guesses"),
      el("p.soft", "No signal explains these runs, so they may have little in common."),
      guesses.map(issueCard),
    ],
    total > listed.length && el("p.note", `Not listed: ${plural(total - listed.length, "issue")}.`),
  ];
}

function clusterCard(group, number, total) {
  const size = group.runs.length;
  // A value that every flagged run has says nothing about this cluster.
  const telling = group.shared.filter((each) => each.count + each.count_elsewhere < total);
  const shared = telling.map(({ field, value, count: here, count_elsewhere: elsewhere }) => {
    const others = size < total ? `; ${percent(elsewhere / (total - size))} in other clusters` : "";
    return el("div", `${field} = ${value} (${percent(here / size)}${others})`);
  });
  return el(
    "section.card.cluster",
    el(
      "div.size",
      link("", { cluster: number }, plural(size, "run")),
      meter(size / total, ".heat-3"),
      el("span.soft", `${percent(size / total)} of flagged`),
    ),
    el(
      "div",
      el("h3", el("span.soft", `${number}. `), group.heading),
      facts({
        Why: tally(group.reasons, size),
        Kind: tally(group.modes, size),
        Cause: tally(group.causes, size),
        Where: tally(group.places, size),
        Shared: shared.length && shared,
        Issues: tally(group.issues, size, (issue) => link(".id", { issue }, issue)),
        Examples: group.examples.map((id) => runLink(runsById.get(id), { cluster: number })),
      }),
    ),
  );
}

function clustersView() {
  const { groups, notes } = page.clusters;
  const total = groups.reduce((sum, group) => sum + group.runs.length, 0);
  if (!total) return el("p.empty", "No run failed or was flagged, so there is nothing to group.");
  return [
    el("h2", `${plural(total, "flagged run")} in ${plural(groups.length, "cluster")}`),
    el("p.soft", "Runs that went wrong in a similar way. One cluster can hold several issues."),
    groups.map((group, index) => clusterCard(group, index + 1, total)),
    notes.map((note) => el("p.note", sentence(note))),
  ];
}

const verb = (basis) => (basis === "validated" ? " causes " : " tends to precede ");

/** A kind of error, as a link to the runs that have it, if any do. */
function errorLink(name) {
  const { length } = runsIn("error", name);
  if (!length) return category(name);
  return hinted(link(".category", { error: name }, name), `Show its ${plural(length, "run")}`);
}

function repairLines(name, ...reason) {
  const meaning = DEFINITIONS.get(name);
  return [el("p", "Repair ", el("b", name), " first. ", reason), meaning && el("p.soft", meaning)];
}

/** The first of a graph's repairs for which some flagged run has the cause, and then a symptom. */
function firstRepair({ repairs = [] }, source) {
  for (const [name, targets] of repairs) {
    const flagged = runsIn("error", name).filter((run) => run.state !== "clear");
    const isSeen = ([target]) =>
      flagged.some((run) => stepWithError(run, target) >= stepWithError(run, name));
    const [target, basis] = targets.find(isSeen) ?? [];
    if (!target) continue;
    const reason = [`, and ${source} it`, verb(basis), target, "."];
    return repairLines(name, "It is in ", runsLink("error", name), reason);
  }
  return null;
}

function repairCard() {
  const { own, model } = page.graphs;
  const repair = firstRepair(own, "here") ?? firstRepair(model, "in the model's graph");
  const explained = page.runs.filter((run) => run.cause && !isGuess(run.cause));
  const byCause = [...Map.groupBy(explained, (run) => run.cause.category)];
  const [name] = byCause.sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
  const otherwise = name
    ? repairLines(name, "It is the commonest root cause, in ", runsLink("cause", name), ".")
    : el("p", "No flagged run has evidence of an error, so there is nothing to repair.");
  return el(
    "section.card.repair",
    repair ?? otherwise,
    repair && name && el("p", `The commonest root cause is ${name}, in `, runsLink("cause", name), "."),
  );
}

function graphCard(title, graph) {
  if (!graph.edges?.length) {
    const problem = graph.problem ?? "no kind of error clearly leads to another";
    return el("section.card", el("h3", title), el("p.soft", sentence(problem)));
  }
  const edge = ([source, target, basis, weight, support]) =>
    el(
      "li",
      errorLink(source),
      verb(basis),
      errorLink(target),
      el("span.soft", ` ${basis} ${weight.toFixed(2)}`, support && `, ${plural(support, "trace")}`),
    );
  const picture = set(el("img"), { src: graph.picture, alt: "The links listed below, as a graph" });
  return el(
    "section.card",
    el("h3", title),
    set(el("div.picture", picture), { tabIndex: 0 }),
    el("ul.edges", graph.edges.map(edge)),
    graph.provenance.length && el("p.note", graph.provenance.join(" ")),
  );
}

function graphView() {
  const { own, model } = page.graphs;
  const cards = [
    graphCard("In these runs", own),
    graphCard("In the model, which draws each run's chain", model),
  ];
  return [
    el("h2", "Which errors lead to which"),
    el("p.soft", "Causes stand left of their symptoms. An observed link is not a proven one."),
    repairCard(),
    own.edges?.length ? cards : cards.reverse(),
  ];
}

/** Each warning's text, with how many traces have it if it is about traces. */
function allWarnings() {
  const { empty, unlistedWarnings } = page.counts;
  const advice = "`otel-attribution doctor` says what is missing";
  const general = [
    page.leftOut,
    empty && `${plural(empty, "trace")} had no agent, model or tool spans; ${advice}`,
    unlistedWarnings && `not listed: ${plural(unlistedWarnings, "warning")}; --json has them all`,
  ];
  return [...general.filter(Boolean).map((text) => [text]), ...page.warnings];
}

function warningsView() {
  const card = ([text, traces]) => {
    const example = page.runs.find((run) => run.warnings.includes(text));
    return el(
      "section.card",
      el("p", sentence(text)),
      facts({ In: traces && plural(traces, "trace"), "Such as": example && runLink(example) }),
    );
  };
  return [el("h2", "What limits this analysis"), allWarnings().map(card)];
}
