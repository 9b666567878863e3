// Elements and figures. Every string reaches the page through `visible`, as text.

const $ = (id) => document.getElementById(id);
const readBlock = (id) => JSON.parse($(id).textContent);
const page = readBlock("data");

// Control characters, and the marks that reorder the text around them.
const UNSAFE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function visible(text) {
  const escaped = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(UNSAFE, escaped);
}

/** Children may be nested in arrays. Whatever is falsy, such as a failed condition, is left out. */
function fill(node, ...children) {
  const kept = children.flat(Infinity).filter(Boolean);
  node.replaceChildren(...kept.map((child) => (child instanceof Node ? child : visible(child))));
  return node;
}

/** `el("p.note.wide", "text")` */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children);
}

const set = Object.assign;
const hinted = (node, hint) => set(node, { title: visible(hint ?? "") });
const button = (classes, onclick, ...children) =>
  set(el(`button${classes}`, children), { type: "button", onclick });
const address = (place) =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
const link = (classes, place, ...children) =>
  set(el(`a${classes}`, children), { href: address(place) });

/** A list of terms and values, without those that have no value. */
function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return el("dl.facts", known.map(([term, value]) => el("div", el("dt", term), el("dd", value))));
}

const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(share * 100)}%`;
const rate = (share) => `${Number((share * 100).toPrecision(2))}%`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
// Rounded down, so that a figure never claims a colour's threshold that the score has not reached.
const scoreText = (score) => (Math.floor(score * 100 + 1e-6) / 100).toFixed(2);
// Half of all normal steps score above 0.5, so colour begins where the scores become rare.
const heat = (score) => `heat-${[0.9, 0.97, 0.99].filter((edge) => score >= edge).length}`;

/** A message that was written for a terminal, with a capital, a stop and its `code` set apart. */
function sentence(text) {
  const whole = text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  const parts = (/[.?]$/.test(whole) ? whole : `${whole}.`).split(/`([^`]+)`/);
  return parts.map((part, index) => (index % 2 ? el("code", part) : part));
}

function duration(seconds) {
  if (!(seconds > 0)) return "";
  if (seconds < 0.9995) return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// Steps without a clock, such as a chat log's, are numbered from the epoch.
const hasClock = (run) => run.started > Date.UTC(1971, 0);
const utc = (time) => new Date(time).toJSON().slice(0, 19).replace("T", " ");

/** A query's words in lower case. Words in double quotes stay together. */
function wordsOf(query) {
  const found = query.toLowerCase().matchAll(/(?<!\S)"([^"]+)"(?!\S)|\S+/g);
  return Array.from(found, ([word, phrase]) => phrase ?? word);
}

/** Texts, which may be nested in arrays, as one in which to look for a query's words. */
const searchable = (...texts) =>
  visible(texts.flat(Infinity).filter(Boolean).join(" ")).replace(/\s+/g, " ").toLowerCase();

function highlighted(text, words) {
  if (!words.length) return text;
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const parts = text.split(new RegExp(`(${pattern})`, "i"));
  return parts.map((part, index) => (index % 2 ? el("mark", part) : part));
}

const DEFINITIONS = new Map(page.definitions);
const category = (name) => hinted(el("span.category", name), DEFINITIONS.get(name));

function meter(share, classes = ".strength") {
  const bar = el(`i${classes}`);
  bar.style.width = percent(share);
  return el("span.meter", bar);
}
