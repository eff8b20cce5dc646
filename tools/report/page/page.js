// Puts the report's data into the page, and links its parts.

const report = JSON.parse(byId("data").textContent);
const KINDS = {arena: "arena", result: "a result, as scratch", callee: "inside its caller's arena", worker: "for each worker"};
const shown = {function: null, arenas: [], arena: null, call: null};

const lifeOf = buffer => [buffer.live[0][0], buffer.live.at(-1)[1]];
const offsetsOf = buffer => [buffer.call_offset, buffer.call_offset + buffer.call_size];
const coveredByPicture = () => byId("picture").offsetHeight;
const numbers = (title, value, classes = "") => ({title, value, text: number, classes: `number ${classes}`});

const titleOf = arena => `space ${arena.space}: ${KINDS[arena.kind]}`;
const arenaOf = new Map(), allBuffers = report.arenas.flatMap(arena => arena.buffers);
for (const arena of report.arenas) {
  const atPeak = new Set(arena.at_call.at_peak);
  arena.buffers.forEach((buffer, index) => arenaOf.set(Object.assign(buffer, {index, isAtPeak: atPeak.has(index)}), arena));
}

const picture = new Picture(byId("picture"), byId("tip"), {
  onBuffer(buffer) {
    if (!buffers.items.includes(buffer)) clearFilters();
    chooseBuffer(buffer);
  },
  onLoop: chooseLoop,
  onView({x, y}) {
    byId("view").value = `ops ${opsOf([Math.floor(x[0]), Math.ceil(x[1])])}, offsets ${number(Math.round(y[0]))} to ${bytes(Math.round(y[1]))}`;
  },
});

const buffers = new Table(byId("buffers"), [
  numbers("Bytes", buffer => buffer.call_size),
  {title: "Computed by", value: buffer => buffer.name, classes: "main"},
  {title: "Type", value: buffer => buffer.type, classes: "main optional"},
  numbers("Offset", buffer => buffer.call_offset, "optional"),
  numbers("From op", buffer => lifeOf(buffer)[0], "count optional"),
], {
  order: {column: 0, sign: -1},
  onChoose: chooseBuffer,
  onOpen: openBuffer,
  covered: coveredByPicture,
  classOf: buffer => buffer.isAtPeak ? "at-peak" : "",
});

const loops = new Table(byId("loops"), [
  numbers("From op", loop => loop.span[0], "count optional"),
  {title: "Kind", value: loop => loop.band ? `band of ${loop.band.stages}` : "loop", classes: ""},
  {title: "Name", value: loop => loop.name, classes: "main"},
  numbers("Trips", loop => loop.trips, "count"),
], {
  order: {column: 0, sign: 1},
  onChoose: chooseLoop,
  onOpen(loop) {
    chooseLoop(loop);
    if (!shown.arena) return byId("loop").scrollIntoView({block: "nearest"});
    picture.frame(loop.span);
    byId("picture").focus({preventScroll: true});
    byId("picture").scrollIntoView({block: "nearest"});
  },
  classOf: loop => holdsPeak(loop) ? "at-peak" : "",
});

const leftOut = new Table(byId("left-out"), [
  numbers("Bytes", left => left.call_size),
  numbers("To align it", left => left.padding, "optional"),
  {title: "Computed by", value: left => left.name, classes: ""},
  {title: "Reason", value: left => left.reason, classes: "main optional"},
], {order: {column: 0, sign: -1}, onChoose: chooseLeftOut});

const front = new Table(byId("front"), [
  {title: "Option", value: point => point.memory_limit, text: limit => `--memory-limit ${limit}`, classes: "main"},
  numbers("Bytes in all", point => point.ram),
  {title: "Time", value: point => point.slowdown, text: percent, classes: "number count"},
], {
  order: {column: 0, sign: -1},
  onChoose(point) {
    front.mark(point);
    redrawFront();
  },
});

function holdsPeak({span}) {
  const time = shown.arena?.at_call.peak_time;
  return span[0] <= time && time < span[1];
}

function chooseBuffer(buffer) {
  const arena = arenaOf.get(buffer);
  if (arena.function !== shown.function) showFunction(arena.function, arena);
  else if (arena !== shown.arena) showArena(arena);
  buffers.mark(buffer);
  picture.emphasize({buffer});
  picture.reveal("x", lifeOf(buffer));
  if (buffer.call_offset !== null) picture.reveal("y", offsetsOf(buffer));
  define(byId("buffer"), {
    "Computed by": buffer.name,
    "At": buffer.computed_at,
    "Type": buffer.type,
    "Lies": `${bytes(buffer.call_size)} at offset ${number(buffer.call_offset)}`,
    "In": `@${arena.function}, ${titleOf(arena)}`,
    "Live at ops": buffer.live.map(opsOf).join(", "),
    "Why": buffer.why,
  });
}

function openBuffer(buffer) {
  picture.frame(lifeOf(buffer), buffer.call_offset === null ? undefined : offsetsOf(buffer));
}

/** The outermost loop that holds it, unless that is most of the time. */
function showPeak() {
  const time = shown.arena.at_call.peak_time, span = loops.items.find(loop => loop.depth === 0 && holdsPeak(loop))?.span;
  const isShort = span && 2 * (span[1] - span[0]) <= picture.full.x[1] - picture.full.x[0];
  picture.frame(isShort ? span : [time - LEAST_SPAN / 2, time + LEAST_SPAN / 2]);
}

function chooseLoop(loop) {
  loops.mark(loop);
  picture.emphasize({loop});
  if (shown.arena) picture.reveal("x", loop.span);
  define(byId("loop"), {
    [loop.band ? "The band ends in" : "Loop"]: loop.name,
    "At": loop.location,
    "Ops": opsOf(loop.span),
    "Its input is whole, since": loop.band?.starts_because,
    "Its result is whole, since": loop.band?.ends_because,
  });
}

function chooseLeftOut(left) {
  leftOut.mark(left);
  const terms = {"Computed by": left.name, "Allocated at": left.location, "Type": left.type};
  define(byId("left"), {...terms, "Reason": left.reason, "What would fix it": left.remedy});
}

function redrawFront() {
  if (front.items.length) drawFront(byId("front-chart"), shown.call.front, front.chosen, shown.call.memories[0].total);
}

/** Without words, the buffers of the memory that is shown. With them, the matches in all memories of all functions. */
function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean), onlyPeak = byId("only-peak").checked;
  const all = words.length ? allBuffers : shown.arena?.buffers ?? [], allowed = all.filter(buffer => buffer.isAtPeak || !onlyPeak);
  const matches = words.length ? search(allowed, words) : allowed, onTheHeap = words.length ? search(report.left_out, words).length : 0;
  byId("count").value = `${number(matches.length)} of ${counted(all.length, "buffer")}${onTheHeap ? `, and ${number(onTheHeap)} left out` : ""}`;
  buffers.show(matches, words.length > 0);
  picture.emphasize({matches: new Set(matches)});
  words.length || !matches.includes(buffers.chosen) ? buffers.pick(0) : buffers.mark(buffers.chosen);
  byId("buffer").hidden = !matches.length;
}

function clearFilters() {
  byId("search").value = "";
  byId("only-peak").checked = false;
  filter();
}

/** It leaves the table of buffers as it is. */
function showArena(arena) {
  const functionLoops = report.loops[shown.function];
  shown.arena = arena;
  byId("plan").hidden = !arena;
  byId("arena").selectedIndex = shown.arenas.indexOf(arena);
  loops.show(functionLoops);
  if (!arena) {
    picture.clear();
    return loops.pick(0);
  }
  const {at_peak, peak_time, lower_bound, size} = arena.at_call;
  const gaps = size > lower_bound ? ` The other ${bytes(size - lower_bound)} of this memory are alignment and gaps.` : "";
  byId("peak").textContent = size === null
    ? "The size of this arena depends on data, so it cannot be drawn."
    : `At the peak, op ${number(peak_time)}, ${bytes(lower_bound)} are live in ${counted(at_peak.length, "buffer")}.${gaps}`;
  picture.show(arena, functionLoops);
  const band = functionLoops.find(loop => loop.band && holdsPeak(loop));
  band ? chooseLoop(band) : loops.pick(0);
}

function showVerdict() {
  byId("verdict").textContent = verdictOn(shown.call, [byId("ram").value, byId("read-only").value], shown.isWhole);
}

function showCall(call, words) {
  Object.assign(shown, {call, isWhole: words?.is_whole});
  byId("call").hidden = !call;
  byId("heap").hidden = !call?.after.heap;
  byId("front-section").hidden = !call?.front.length;
  front.show(call?.front ?? []);
  if (!call) return;
  const {before, after, memories} = call, unplanned = before ? `, against ${bytes(before.peak)} without a plan` : "";
  byId("summary").textContent = `Temporaries take ${bytes(after.peak)} at their peak${unplanned}.`;
  byId("heap").textContent = `At the heap's peak, the buffers that are live then take ${bytes(after.heap - after.heap_padding)}, `
    + `and aligning them ${bytes(after.heap_padding)}: ${bytes(after.heap)} in all.`;
  byId("memories").replaceChildren(...memories.map(memoryTable));
  ["ram-label", "read-only-label"].forEach((id, i) => byId(id).textContent = `Your ${memories[i].name}`);
  for (const list of ["limits", "notes", "advice"]) enumerate(byId(list), words[list]);
  byId("advice-section").hidden = !words.advice.length;
  showVerdict();
  redrawFront();
}

/** By default with its largest arena. */
function showFunction(name, arena) {
  const own = items => items.filter(item => item.function === name);
  const index = report.calls.findIndex(call => call.function === name);
  byId("function").value = shown.function = name;
  showCall(report.calls[index], report.words[index]);

  shown.arenas = own(report.arenas).sort((a, b) => (a.kind === "result") - (b.kind === "result") || b.at_call.size - a.at_call.size);
  byId("arena").replaceChildren(...shown.arenas.map(arena => new Option(`${titleOf(arena)}, ${bytes(arena.at_call.size)}`)));
  byId("loops-section").hidden = !report.loops[name].length;
  showArena(arena ?? shown.arenas[0]);

  byId("left-section").hidden = !own(report.left_out).length;
  leftOut.show(own(report.left_out));
  leftOut.pick(0);
}

/** The entries, largest first, and then all else that holds a buffer. */
function functionNames() {
  const entries = report.calls.toSorted((a, b) => b.after.peak - a.after.peak);
  return [...new Set([...entries, ...report.arenas, ...report.left_out].map(item => item.function))];
}

function redraw() {
  picture.redraw();
  redrawFront();
}

document.title = byId("title").textContent = `Memory plan of ${report.source}`;
for (const name of functionNames()) byId("function").add(new Option(`@${name}`, name));
byId("made-for").textContent = sentence(report.made_for_words);
byId("function").onchange = event => {
  showFunction(event.target.value);
  clearFilters();
};
byId("arena").onchange = event => {
  showArena(shown.arenas[event.target.selectedIndex]);
  clearFilters();
};
byId("ram").oninput = byId("read-only").oninput = showVerdict;
byId("search").oninput = byId("only-peak").onchange = () => {
  filter();
  buffers.bringIntoView(coveredByPicture());
};
byId("search").onkeydown = event => {
  if (event.key === "Enter" && buffers.items.length) openBuffer(buffers.chosen);
};
byId("zoom-in").onclick = () => picture.zoom("x", ZOOM);
byId("zoom-out").onclick = () => picture.zoom("x", 1 / ZOOM);
byId("reset").onclick = () => picture.reset();
byId("to-peak").onclick = showPeak;
addEventListener("keydown", event => {
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox])")) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;

if (byId("function").length) {
  showFunction(byId("function").value);
  filter();
} else {
  document.querySelector("main").replaceChildren(element("p", {}, "The program has no public function and no buffers."));
}
