// Numbers as words, and words as elements. Users' names only ever become text nodes.

const byId = id => document.getElementById(id);
const NUMBERS = new Intl.NumberFormat("en-US");
const number = n => n === null ? "unknown" : NUMBERS.format(n);
const bytes = n => n === null ? "unknown size" : counted(n, "byte");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = share => `${share < 0 ? "" : "+"}${(100 * share).toFixed(1)}%`;
const opsOf = ([from, to]) => to - from === 1 ? number(from) : `${number(from)} to ${number(to - 1)}`;

/** A sentence of the text report, as one of its own. */
const sentence = line => line.startsWith("--") ? line : `${line[0].toUpperCase()}${line.slice(1)}.`;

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
  list.replaceChildren(...lines.map(line => element("li", {}, sentence(line))));
}
