// A run's steps as a tree, each with a bar that shows when it ran and how unusual it is.

const MAX_INDENT = 8;
const MAP_FROM_STEPS = 40;
const MAP_CELLS = 160;

const waterfall = {
  list: new RowList($("step-list"), {
    role: "tree",
    rowRole: "treeitem",
    draw: (step) => waterfall.row(step),
    pick: (step, byPointer) => goToStep(step, byPointer),
  }),

  open(run) {
    this.run = run;
    this.place(run);
    this.drawMap(run);
    this.clearFilters();
    this.list.node.scrollTop = 0;
  },

  /** Give each step its bar's ends, from 0 to 1: by the clock, or without one by its number. */
  place({ steps }) {
    const isTimed = steps.some((step) => step.seconds > 0 && step.above) || steps.length === 1;
    const from = steps.reduce((least, step) => Math.min(least, step.start), 0);
    const to = steps.reduce((most, step) => Math.max(most, step.start + (step.seconds ?? 0)), 0);
    const whole = to - from || 1;
    steps.forEach((step, index) => {
      step.left = isTimed ? (step.start - from) / whole : index / steps.length;
      const width = isTimed ? (step.seconds ?? whole) / whole : 1 / steps.length;
      step.right = Math.min(step.left + width, 1);
    });
    for (const step of isTimed ? [] : steps.toReversed()) {
      if (step.above) step.above.right = Math.max(step.above.right, step.right);
    }
    const ends = isTimed ? ["0", duration(to - from)] : ["in order"];
    const scale = el("span.scale", ends.map((end) => el("span", end)));
    const [time, score] = [el("span.figure.time", isTimed && "time"), el("span.figure", "score")];
    fill($("axis"), el("span.figure", "#"), el("span", "step"), scale, time, score);
  },

  /** The whole of a long run in one strip. Each cell stands for its most telling step. */
  drawMap({ order, first }) {
    $("map").hidden = order.length < MAP_FROM_STEPS;
    const size = Math.ceil(order.length / MAP_CELLS);
    const weight = (step) => (step === first ? 2 : step.score);
    const cells = [];
    for (let at = 0; at < order.length; at += size) {
      const step = order.slice(at, at + size).reduce((a, b) => (weight(b) > weight(a) ? b : a));
      const cell = el(`i.${heat(step.score)}${step === first ? ".first" : ""}`);
      cell.addEventListener("click", () => goToStep(step, true));
      cells.push(hinted(cell, `Step ${step.number}: ${stepName(step)}`));
    }
    fill($("map"), cells);
  },

  clearFilters() {
    $("find").value = "";
    $("notable").checked = false;
    this.filter();
  },

  filter() {
    const { order, first } = this.run;
    const [words, notableOnly] = [wordsOf($("find").value), $("notable").checked];
    const matches = (step) => words.every((word) => this.textOf(step).includes(word));
    const isNotable = (step) => step === first || step.evidence || step.role || step.error;
    this.isFiltered = Boolean(words.length || notableOnly);
    for (const step of order) step.isHidden = step.above?.isHidden || step.above?.isFolded;
    const steps = order.filter((step) =>
      this.isFiltered ? (!notableOnly || isNotable(step)) && matches(step) : !step.isHidden,
    );
    this.list.show(steps);
    fill($("found"), this.isFiltered && `${count(steps.length)} of ${count(order.length)}`);
  },

  /** Taken from what is drawn for the step, so that all text on screen can be found. */
  textOf(step) {
    const texts = (node) => (node.hasChildNodes() ? [...node.childNodes].map(texts) : node.data);
    if (step.text === undefined) {
      const drawn = el("div", this.row(step), stepDetails(this.run, step, []));
      step.text = searchable(texts(drawn), step.category);
    }
    return step.text;
  },

  onFilter() {
    this.filter();
    const { items, selected } = this.list;
    if (items.length) goToStep(items.includes(selected) ? selected : items[0]);
  },

  select(step) {
    if (!this.list.items.includes(step)) {
      for (let above = step.above; above; above = above.above) above.isFolded = false;
      this.clearFilters();
    }
    this.list.select(step);
  },

  canFold(step) {
    return step.hasChildren && !this.isFiltered;
  },

  fold(step, isFolded) {
    step.isFolded = isFolded;
    this.filter();
  },

  onKey({ key, altKey, metaKey }) {
    const step = this.list.selected;
    if (altKey || metaKey) return;
    if (key === "ArrowRight" && this.canFold(step)) this.fold(step, false);
    if (key !== "ArrowLeft") return;
    if (this.canFold(step) && !step.isFolded) this.fold(step, true);
    else if (step.above) goToStep(step.above);
  },

  /** A few words that tell a step from its neighbours: what a model said, or a tool was given. */
  gist({ kind, content = [] }) {
    const wanted = kind === "llm" ? /^(Output|Asks for)/ : /^Input/;
    const [label, text] = content.find(([label]) => wanted.test(label)) ?? [];
    if (!label) return null;
    return label.startsWith("Asks") ? `a${label.slice(1)}` : this.run.texts[text].slice(0, 160);
  },

  row(step) {
    const twisty = el("span.twisty");
    const name = stepName(step);
    const label = el(
      "span.label",
      twisty,
      el("span.kind", step.kind),
      hinted(el("span.name", name), name),
      mark(this.run, step),
      el("span.gist", this.gist(step)),
    );
    label.style.setProperty("--depth", Math.min(step.depth, MAX_INDENT));
    const bar = el(`i.${heat(step.score)}`);
    bar.style.left = `min(${step.left * 100}%, 100% - 3px)`;
    bar.style.width = `${(step.right - step.left) * 100}%`;
    const row = el(
      `div.step-row${step === this.run.cause ? ".is-cause" : ""}`,
      el("span.figure", step.number),
      label,
      el("span.track", bar),
      el("span.figure.time", duration(step.seconds)),
      el("span.figure", scoreText(step.score)),
    );
    if (this.canFold(step)) {
      row.ariaExpanded = !step.isFolded;
      twisty.addEventListener("click", () => this.fold(step, !step.isFolded));
    }
    return set(row, { ariaLevel: step.depth + 1 });
  },
};

$("step-list").addEventListener("keydown", (event) => waterfall.onKey(event));
for (const id of ["find", "notable"]) $(id).addEventListener("input", () => waterfall.onFilter());
