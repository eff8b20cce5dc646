// Numbers as words, and words as elements. Users' names only ever become text nodes.

const byId = id => document.getElementById(id);
const NUMBERS = new Intl.NumberFormat("en-US");
const number = n => n === null ? "unknown" : NUMBERS.format(n);
const bytes = n => n === null ? "unknown size" : `${number(n)} bytes`;
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = share => `${share < 0 ? "" : "+"}${(100 * share).toFixed(1)}%`;
const opsOf = ([from, to]) => to - from === 1 ? number(from) : `${number(from)} to ${number(to - 1)}`;

function roughly(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${+(size / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fills a `dl`. A term without a value is left out. */
function define(list, terms) {
  const known = Object.entries(terms).filter(([, value]) => value !== null && value !== undefined);
  list.replaceChildren(...known.map(([term, value]) => element("div", {}, element("dt", {}, term), element("dd", {}, value))));
}

function enumerate(list, lines) {
  list.replaceChildren(...lines.map(line => element("li", {}, line)));
}
