// A list that draws only the rows in view, so that thousands cost no more than twenty.

const SPARE_ROWS = 8;

class RowList {
  items = [];
  selected = null;

  /** `draw(item)` makes a row. `pick(item, byPointer)` is asked to select one. */
  constructor(node, { role, rowRole, draw, pick }) {
    set(this, { node, rowRole, draw, pick, body: el("div.rows"), drawn: new Map() });
    set(node, { role, tabIndex: 0 });
    node.append(this.body);
    node.addEventListener("scroll", () => this.paint());
    node.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.onResize()).observe(node);
  }

  get rowHeight() {
    return parseFloat(getComputedStyle(this.node).getPropertyValue("--row"));
  }

  show(items) {
    this.items = items;
    this.drawn.clear();
    this.body.replaceChildren();
    this.body.style.height = `calc(var(--row) * ${items.length})`;
    this.paint();
  }

  select(item) {
    this.selected = item;
    const { node, rowHeight } = this;
    const top = Math.max(this.items.indexOf(item), 0) * rowHeight;
    const nearest = clamp(node.scrollTop, top + rowHeight - node.clientHeight, top);
    // After a jump, the rows on both sides are wanted too.
    const isJump = Math.abs(nearest - node.scrollTop) > rowHeight;
    node.scrollTop = isJump ? top - (node.clientHeight - rowHeight) / 2 : nearest;
    this.paint();
  }

  move(rows) {
    const at = clamp(this.items.indexOf(this.selected) + rows, 0, this.items.length - 1);
    if (this.items.length) this.pick(this.items[at], false);
  }

  paint() {
    const { node, rowHeight, items, drawn } = this;
    const first = Math.max(Math.floor(node.scrollTop / rowHeight) - SPARE_ROWS, 0);
    const end = Math.ceil((node.scrollTop + node.clientHeight) / rowHeight) + SPARE_ROWS;
    const rows = new Map();
    for (let at = first; at < Math.min(end, items.length); at++) {
      rows.set(at, drawn.get(at) ?? this.row(at));
    }
    if (rows.size !== drawn.size || [...rows.keys()].some((at) => !drawn.has(at))) {
      this.body.replaceChildren(...rows.values());
    }
    this.drawn = rows;
    node.removeAttribute("aria-activedescendant");
    for (const [at, row] of rows) {
      row.ariaSelected = items[at] === this.selected;
      if (items[at] === this.selected) node.setAttribute("aria-activedescendant", row.id);
    }
  }

  row(at) {
    const item = this.items[at];
    const row = set(this.draw(item), { id: `${this.node.id}-${at}`, role: this.rowRole });
    set(row, { ariaPosInSet: at + 1, ariaSetSize: this.items.length });
    row.style.top = `calc(var(--row) * ${at})`;
    row.addEventListener("click", () => this.pick(item, true));
    return row;
  }

  onResize() {
    // A hidden list has no height, and so could not scroll to its selection.
    if (!this.height) this.select(this.selected);
    this.height = this.node.clientHeight;
    this.paint();
  }

  onKey(event) {
    const screen = Math.max(Math.floor(this.node.clientHeight / this.rowHeight) - 1, 1);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: screen, PageUp: -screen };
    const rows = { ...moves, End: Infinity, Home: -Infinity }[event.key];
    if (!rows || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.move(rows);
  }
}
