// The views of many runs at once: clusters, error graphs and warnings.

const TALLIED = 3;

function tally(pairs, size) {
  const shown = pairs.slice(0, TALLIED).map(([name, n]) => (n < size ? `${name} (${n})` : name));
  if (pairs.length > TALLIED) shown.push(`${pairs.length - TALLIED} more`);
  return shown.join(", ");
}

function runLink(run, place = {}) {
  return link(".example", { run: run.id, ...place }, stateSign(run), el("span", runTitle(run)));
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
      el("h3", el("span.soft", `${number}. `), group.summary ?? "No cause was named"),
      facts({
        Kind: tally(group.modes, size),
        Cause: group.cause,
        Where: tally(group.places, size),
        Shared: shared.length && shared,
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
    el("p.soft", "Runs that went wrong in the same way, the commonest way first."),
    groups.map((group, index) => clusterCard(group, index + 1, total)),
    notes.map((note) => el("p.note", sentence(note))),
  ];
}

function graphCard(title, graph) {
  if (!graph.edges?.length) {
    const problem = graph.problem ?? "no kind of error clearly leads to another";
    return el("section.card", el("h3", title), el("p.soft", sentence(problem)));
  }
  const edge = ([source, target, basis, weight, support]) =>
    el(
      "li",
      category(source),
      basis === "validated" ? " causes " : " tends to precede ",
      category(target),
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
