// Whether a call fits the memory that the reader's device has.

const UNITS = {"": 1, b: 1, kb: 1e3, mb: 1e6, gb: 1e9, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30};

/** As the commands read one, or as this page writes one. No text is no limit, and anything else NaN. */
function parseSize(text) {
  if (!text.trim()) return Infinity;
  const [, digits, unit] = text.toLowerCase().match(/^\s*(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?)\s*([a-z]*)\s*$/) ?? [];
  return Math.floor(digits?.replaceAll(",", "") * UNITS[unit === "bytes" ? "" : unit]);
}

function memoryTable({name, total, parts}) {
  const row = (title, size) => element("tr", {}, element("th", {scope: "row"}, title), element("td", {}, bytes(size)));
  const rows = Object.entries(parts).map(part => row(...part));
  return element("table", {}, element("thead", {}, row(name[0].toUpperCase() + name.slice(1), total)), element("tbody", {}, ...rows));
}

/** `texts` are what the reader has typed for the first two memories of a call. Unless `isWhole`, no object was made. */
function verdictOn(call, texts, isWhole) {
  const sizes = texts.map(parseSize), [ram, readOnly] = sizes;
  if (sizes.some(Number.isNaN)) return `"${texts[sizes.findIndex(Number.isNaN)]}" is not a size such as 4096, 64KiB or 2MiB.`;
  const asked = sizes.map((size, i) => ({...call.memories[i], size})).filter(({size}) => size !== Infinity);
  if (!asked.length) return "";
  const short = asked.filter(({size, total}) => total > size);
  const margins = memories => memories.map(({name, size, total}) => `${bytes(Math.abs(size - total))} of ${name}`).join(" and ");
  if (!short.length && !isWhole) return `Its data leaves ${margins(asked)}, but no object could be made: see below.`;
  if (!short.length) return `It fits, with ${margins(asked)} to spare.`;

  const tried = [...call.gains, ...call.front.map(point => ({...point, option: `--memory-limit ${point.memory_limit}`}))];
  const fitting = tried.find(other => other.ram <= ram && other.read_only <= readOnly);
  const remedy = fitting ? `It fits with ${fitting.option}, in ${bytes(fitting.ram)} of ${call.memories[0].name}.` : "";
  return `It does not fit: you have ${margins(short)} too few. ${remedy || (tried.length ? "Nor does it with any option below." : "")}`.trim();
}
