// Puts the report's data into the page, and links its parts.

const report = JSON.parse(byId("data").textContent);
const KINDS = {arena: "arena", result: "a result, as scratch", callee: "inside its caller's arena", worker: "for each worker"};
const shown = {arena: null, call: null};

const lifeOf = buffer => [buffer.live[0][0], buffer.live.at(-1)[1]];
const numbers = (title, value, classes = "") => ({title, value, text: number, classes: `number ${classes}`});

const picture = new Picture(byId("picture"), byId("tip"), {
  onBuffer(buffer) {
    if (!buffers.items.includes(buffer)) clearFilters();
    chooseBuffer(buffer);
  },
  onLoop: chooseLoop,
  onView({x, y}) {
    byId("view").value = `ops ${opsOf([Math.floor(x[0]), Math.ceil(x[1])])}, offsets ${roughly(y[0])} to ${roughly(y[1])}`;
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
  onOpen: buffer => picture.frame(lifeOf(buffer)),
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
    picture.frame(loop.span);
    byId("picture").focus();
  },
  classOf: loop => holdsPeak(loop) ? "at-peak" : "",
});

const leftOut = new Table(byId("left-out"), [
  numbers("Bytes", left => left.call_size),
  {title: "Computed by", value: left => left.name, classes: ""},
  {title: "Reason", value: left => left.reason, classes: "main optional"},
], {order: {column: 0, sign: -1}, onChoose: chooseLeftOut});

const front = new Table(byId("front"), [
  {title: "Option", value: point => point.memory_limit, text: limit => `--memory-limit ${limit}`, classes: "main"},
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
  buffers.mark(buffer);
  picture.emphasize({buffer});
  picture.reveal("x", lifeOf(buffer));
  picture.reveal("y", [buffer.call_offset, buffer.call_offset + buffer.call_size]);
  define(byId("buffer"), {
    "Computed by": buffer.name,
    "At": buffer.computed_at,
    "Type": buffer.type,
    "Lies": `${bytes(buffer.call_size)} at offset ${number(buffer.call_offset)}`,
    "Live at ops": buffer.live.map(opsOf).join(", "),
    "Why": buffer.why,
  });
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
  if (front.items.length) drawFront(byId("front-chart"), shown.call.front, front.chosen, shown.call.after.arena);
}

/** Every word must be somewhere in a buffer's name, type, place or reason. */
function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/), all = shown.arena.buffers, onlyPeak = byId("only-peak").checked;
  const matches = all.filter(buffer => (buffer.isAtPeak || !onlyPeak) && words.every(word => buffer.words.includes(word)));
  byId("count").value = `${number(matches.length)} of ${counted(all.length, "buffer")}`;
  buffers.show(matches);
  picture.emphasize({matches: new Set(matches)});
  if (!matches.includes(buffers.chosen)) buffers.pick(0);
  byId("buffer").hidden = !matches.length;
}

function clearFilters() {
  byId("search").value = "";
  byId("only-peak").checked = false;
  filter();
}

function showArena(arena, functionLoops) {
  shown.arena = arena;
  byId("plan").hidden = !arena;
  loops.show(functionLoops);
  if (!arena) return loops.pick(0);
  const {at_peak, peak_time, lower_bound, size} = arena.at_call, atPeak = new Set(at_peak);
  arena.buffers.forEach((buffer, index) => {
    const words = [buffer.name, buffer.type, buffer.computed_at, buffer.why].join("\n").toLowerCase();
    Object.assign(buffer, {index, words, isAtPeak: atPeak.has(index)});
  });
  byId("peak").textContent = size === null
    ? "The size of this arena depends on data, so it cannot be drawn."
    : `At the peak, op ${number(peak_time)}, ${bytes(lower_bound)} are live in ${counted(atPeak.size, "buffer")}.`;
  picture.show(arena, functionLoops);
  filter();
  const band = functionLoops.find(loop => loop.band && holdsPeak(loop));
  band ? chooseLoop(band) : loops.pick(0);
}

function showCall(call, words) {
  shown.call = call;
  byId("call").hidden = !call;
  byId("advice-section").hidden = !words?.advice.length;
  byId("front-section").hidden = !call?.front.length;
  front.show(call?.front ?? []);
  if (!call) return;
  const {before, after} = call, parts = Object.entries(words.parts);
  const unplanned = before ? `, against ${bytes(before.peak)} without a plan` : "";
  byId("summary").textContent = `${bytes(after.total)} in all. Temporaries take ${bytes(after.peak)} at their peak${unplanned}.`;
  byId("shares").replaceChildren(...parts.map(([, size]) => element("div", {hidden: !size, style: `flex-grow: ${size}`})));
  define(byId("parts"), Object.fromEntries(parts.map(([part, size]) => [part, number(size)])));
  enumerate(byId("notes"), words.notes);
  enumerate(byId("advice"), words.advice);
  redrawFront();
}

function showFunction(name) {
  const own = items => items.filter(item => item.function === name), functionLoops = report.loops[name];
  const index = report.calls.findIndex(call => call.function === name);
  showCall(report.calls[index], report.words[index]);

  const arenas = own(report.arenas).sort((a, b) => (a.kind === "result") - (b.kind === "result") || b.at_call.size - a.at_call.size);
  const title = arena => `space ${arena.space}: ${KINDS[arena.kind]}, ${bytes(arena.at_call.size)}`;
  byId("arena").replaceChildren(...arenas.map(arena => new Option(title(arena))));
  byId("arena").onchange = event => showArena(arenas[event.target.selectedIndex], functionLoops);
  byId("loops-section").hidden = !functionLoops.length;
  showArena(arenas[0], functionLoops);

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
byId("function").onchange = event => showFunction(event.target.value);
byId("search").oninput = byId("only-peak").onchange = filter;
byId("zoom-in").onclick = () => picture.zoom("x", ZOOM);
byId("zoom-out").onclick = () => picture.zoom("x", 1 / ZOOM);
byId("reset").onclick = () => picture.reset();
byId("to-peak").onclick = () => {
  const time = shown.arena.at_call.peak_time;
  picture.frame(loops.items.find(loop => loop.depth === 0 && holdsPeak(loop))?.span ?? [time - LEAST_SPAN, time + LEAST_SPAN]);
};
addEventListener("keydown", event => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;

if (byId("function").length) showFunction(byId("function").value);
else document.querySelector("main").replaceChildren(element("p", {}, "The program has no public function and no buffers."));
