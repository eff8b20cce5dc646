// One arena over time, in three panels: its function's loops, where each buffer lies, and the live bytes.

const LANE_HEIGHT = 16, LANES = 3, PANEL_GAP = 8, CURVE_SHARE = 0.22;
const ZOOM = 1.5, PAN = 0.2, LEAST_SPAN = 8, DRAG_PIXELS = 4, LABEL_PIXELS = 60;
const MARGIN = 0.1; // Around what is framed, on each side.
const PIXELS_A_ZOOM = 100, PIXELS_BY_WHEEL_MODE = [1, 33, 300];

/** The live bytes from each time on at which they change. */
function liveBytes(boxes) {
  const changes = new Map();
  for (const {buffer, from, to} of boxes) {
    changes.set(from, (changes.get(from) ?? 0) + buffer.call_size).set(to, (changes.get(to) ?? 0) - buffer.call_size);
  }
  let live = 0;
  return [...changes].sort((a, b) => a[0] - b[0]).map(([time, change]) => ({time, live: live += change}));
}

class Picture {
  /** `onBuffer` and `onLoop` get what is clicked, and `onView` the ranges in sight. */
  constructor(canvas, tip, {onBuffer, onLoop, onView}) {
    Object.assign(this, {canvas, tip, onView, isDue: false, drag: null, pointer: null});
    canvas.addEventListener("wheel", event => this.wheel(event), {passive: false});
    canvas.onkeydown = event => this.key(event);
    canvas.onpointerdown = event => {
      canvas.setPointerCapture(event.pointerId);
      this.drag = {x: event.offsetX, y: event.offsetY, hasMoved: false};
    };
    canvas.onpointermove = event => {
      const {offsetX, offsetY, clientX, clientY} = event;
      this.pointer = {offsetX, offsetY, clientX, clientY};
      this.drag ? this.dragTo(event) : this.hover();
    };
    canvas.onpointerup = event => {
      const {buffer, loop} = this.drag?.hasMoved ? {} : this.find(event);
      this.drag = null;
      if (buffer) onBuffer(buffer);
      if (loop) onLoop(loop);
    };
    canvas.onpointerleave = canvas.onpointercancel = () => { this.drag = this.pointer = null; tip.hidden = true; };
    addEventListener("scroll", () => { this.pointer = null; tip.hidden = true; });
  }

  show(arena, loops) {
    this.peakTime = arena.at_call.peak_time;
    this.loops = loops.filter(loop => loop.depth < LANES);
    this.boxes = arena.buffers.flatMap(buffer => buffer.live.map(([from, to]) => ({buffer, from, to})));
    this.curve = liveBytes(this.boxes);
    this.full = {x: [this.curve[0]?.time ?? 0, this.curve.at(-1)?.time ?? 1], y: [0, arena.at_call.size || 1]};
    this.lanes = this.loops.reduce((most, loop) => Math.max(most, loop.depth + 1), 0);
    this.reset();
  }

  /** For a function without an arena. */
  clear() { this.view = null; }

  /** `buffer` and `loop` are outlined, and the buffers that are not among `matches` fade. */
  emphasize(what) {
    Object.assign(this, what);
    this.redraw();
  }

  // What is in sight.

  reset() {
    this.view = structuredClone(this.full);
    this.redraw();
  }

  span(axis) { return this.view[axis][1] - this.view[axis][0]; }

  /** Puts `value` at `share` of the way along a view of that `span`. */
  look(axis, value, span, share = 0.5) {
    const [low, high] = this.full[axis];
    span = Math.min(Math.max(span, LEAST_SPAN), high - low);
    const start = Math.min(Math.max(value - share * span, low), high - span);
    this.view[axis] = [start, start + span];
    this.redraw();
  }

  zoom(axis, factor, share = 0.5) {
    this.look(axis, this.view[axis][0] + share * this.span(axis), this.span(axis) / factor, share);
  }

  pan(axis, share) { this.look(axis, this.view[axis][0] + share * this.span(axis), this.span(axis), 0); }

  /** Zooms to a range of ops, and to one of offsets if that is given. */
  frame(ops, offsets = this.full.y) {
    for (const [axis, [from, to]] of [["x", ops], ["y", offsets]]) this.look(axis, (from + to) / 2, (1 + 2 * MARGIN) * (to - from));
  }

  /** Moves no more than it takes to see all of a range. */
  reveal(axis, [from, to]) {
    const span = Math.max(this.span(axis), to - from);
    this.look(axis, Math.min(Math.max(this.view[axis][0], to - span), from), span, 0);
  }

  panels() {
    const {canvas, view} = this, lanesHeight = this.lanes * LANE_HEIGHT, mapTop = lanesHeight && lanesHeight + PANEL_GAP;
    const bottom = canvas.clientHeight - AXIS_HEIGHT, curveHeight = CURVE_SHARE * bottom;
    return {
      lanes: new Panel(canvas, 0, lanesHeight, view.x, [this.lanes, 0]),
      map: new Panel(canvas, mapTop, bottom - curveHeight - PANEL_GAP - mapTop, view.x, view.y),
      curve: new Panel(canvas, bottom - curveHeight, curveHeight, view.x, this.full.y),
    };
  }

  // Input.

  /** A pinch comes as a wheel with Ctrl. Any other scrolls the page. */
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const {map} = this.panels(), axis = event.shiftKey ? "y" : "x";
    const value = axis === "x" ? map.xAt(event.offsetX) : map.yAt(event.offsetY);
    const share = Math.min(Math.max((value - this.view[axis][0]) / this.span(axis), 0), 1);
    const pixels = (event.deltaY || event.deltaX) * PIXELS_BY_WHEEL_MODE[event.deltaMode];
    this.zoom(axis, ZOOM ** (-pixels / PIXELS_A_ZOOM), share);
  }

  key(event) {
    const action = {
      "+": () => this.zoom("x", ZOOM), "=": () => this.zoom("x", ZOOM), "-": () => this.zoom("x", 1 / ZOOM),
      "]": () => this.zoom("y", ZOOM), "[": () => this.zoom("y", 1 / ZOOM), "0": () => this.reset(),
      ArrowLeft: () => this.pan("x", -PAN), ArrowRight: () => this.pan("x", PAN),
      ArrowDown: () => this.pan("y", -PAN), ArrowUp: () => this.pan("y", PAN),
    }[event.key];
    if (!action || event.metaKey || event.ctrlKey !== event.altKey) return; // Those are the browser's; both are AltGr.
    event.preventDefault();
    action();
  }

  dragTo({offsetX: x, offsetY: y}) {
    const {drag} = this, {map} = this.panels();
    if (!drag.hasMoved && Math.hypot(x - drag.x, y - drag.y) < DRAG_PIXELS) return;
    this.pan("x", (drag.x - x) / map.width);
    this.pan("y", (y - drag.y) / map.height);
    this.drag = {x, y, hasMoved: true};
    this.tip.hidden = true;
  }

  /** What is under the pointer, and its words. */
  find({offsetX: x, offsetY: y}) {
    const {lanes, map, curve} = this.panels(), time = map.xAt(x), offset = map.yAt(y);
    if (lanes.holds(x, y)) {
      const loop = this.loops.find(({span, depth}) => span[0] <= time && time < span[1] && depth === Math.floor(lanes.yAt(y)));
      return loop ? {loop, text: `${loop.band ? "band" : "loop"}: ${loop.name}\nops ${opsOf(loop.span)}`} : {};
    }
    if (curve.holds(x, y)) {
      return {text: `op ${number(Math.floor(time))}: ${bytes(this.curve.findLast(step => step.time <= time)?.live ?? 0)} live`};
    }
    const covers = ({call_offset: start, call_size: size}) => start !== null && start <= offset && offset < start + size;
    const {buffer} = map.holds(x, y) && this.boxes.findLast(box => box.from <= time && time < box.to && covers(box.buffer)) || {};
    return buffer ? {buffer, text: `${buffer.name}\n${buffer.type}\n${bytes(buffer.call_size)} at offset ${number(buffer.call_offset)}`} : {};
  }

  /** The tip tells what is under the pointer now, also if it is the view that has moved. */
  hover() {
    const {tip, pointer: event} = this;
    if (!event || this.drag?.hasMoved) return;
    const {text = ""} = this.find(event);
    Object.assign(tip, {hidden: !text, textContent: text});
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
  }

  // Drawing.

  /** Once a frame, however many events ask for it. */
  redraw() {
    if (!this.view) return;
    this.onView(this.view);
    this.hover();
    if (!this.isDue) requestAnimationFrame(() => { this.isDue = false; this.draw(); });
    this.isDue = true;
  }

  draw() {
    if (!this.view) return;
    const pen = penFor(this.canvas), {lanes, map, curve} = this.panels();
    lanes.paint(pen, () => this.drawLoops(pen, lanes));
    map.paint(pen, () => this.drawBuffers(pen, map));
    curve.paint(pen, () => this.drawCurve(pen, curve));
    for (const panel of [map, curve]) panel.labelYs(pen, number);
    curve.labelXs(pen, time => `op ${number(time)}`);
  }

  isInSight(from, to) { return to > this.view.x[0] && from < this.view.x[1]; }

  /** As x, y, width and height, in whole pixels. It is a pixel at least, and leaves one free if it can spare it. */
  static rectangle(panel, from, to, low, high) {
    const [left, right] = [Math.max(panel.x(from), 0), Math.min(panel.x(to), 2 * AXIS_WIDTH + panel.width)];
    const [top, bottom] = [Math.min(panel.y(low), panel.y(high)), Math.max(panel.y(low), panel.y(high))];
    const inked = (start, end) => Math.max(Math.round(end) - Math.round(start) - (end - start > 4), 1);
    return [Math.round(left), Math.round(top), inked(left, right), inked(top, bottom)];
  }

  static outline(pen, rectangles) {
    Object.assign(pen, {strokeStyle: colour("ink"), lineWidth: 2, globalAlpha: 1});
    for (const rectangle of rectangles) pen.strokeRect(...rectangle);
  }

  drawLoops(pen, panel) {
    const inks = {band: colour("band"), loop: colour("loop"), text: colour("paper")};
    const rectangleOf = ({span, depth}) => Picture.rectangle(panel, ...span, depth, depth + 1);
    for (const loop of this.loops.filter(loop => this.isInSight(...loop.span))) {
      const [left, top, width, height] = rectangleOf(loop), start = Math.max(left, AXIS_WIDTH) + 3;
      pen.fillStyle = inks[loop.band ? "band" : "loop"];
      pen.fillRect(left, top, width, height);
      if (left + width - start < LABEL_PIXELS) continue;
      const label = loop.band ? `${counted(loop.band.stages, "op")}, to ${loop.name}` : loop.name;
      pen.save();
      pen.clip(new Path2D(`M ${left} ${top} h ${width - 3} v ${height} H ${left} z`));
      pen.fillStyle = inks.text;
      pen.fillText(label, start, top + height - 3);
      pen.restore();
    }
    Picture.outline(pen, this.loops.filter(loop => loop === this.loop).map(rectangleOf));
  }

  drawBuffers(pen, panel) {
    const inks = [colour("buffer"), colour("buffer-2"), colour("peak")];
    const rectangleOf = ({buffer, from, to}) =>
      Picture.rectangle(panel, from, to, buffer.call_offset, buffer.call_offset + buffer.call_size);
    const boxes = this.boxes.filter(box => box.buffer.call_offset !== null && this.isInSight(box.from, box.to));
    for (const box of boxes) {
      pen.globalAlpha = this.matches.has(box.buffer) ? 1 : 0.15;
      pen.fillStyle = inks[box.buffer.isAtPeak ? 2 : box.buffer.index % 2];
      pen.fillRect(...rectangleOf(box));
    }
    Picture.outline(pen, boxes.filter(box => box.buffer === this.buffer).map(rectangleOf));
  }

  /** Each column of pixels shows the most in it. A path through every step would be slow, and would blur peaks. */
  drawCurve(pen, panel) {
    pen.fillStyle = colour("buffer-2");
    let next = 0, level = 0;
    const passUntil = x => {
      let most = level;
      while (next < this.curve.length && this.curve[next].time < panel.xAt(x)) most = Math.max(most, level = this.curve[next++].live);
      return most;
    };
    passUntil(AXIS_WIDTH);
    for (let x = AXIS_WIDTH; x < AXIS_WIDTH + panel.width; x++) {
      const top = panel.y(passUntil(x + 1));
      pen.fillRect(x, top, 1, panel.y(0) - top);
    }
    panel.dashAt(pen, this.peakTime + 0.5);
    pen.fillStyle = colour("panel");
    pen.fillRect(AXIS_WIDTH, panel.top, pen.measureText("live bytes").width + 8, LANE_HEIGHT + 1);
    pen.fillStyle = colour("ink");
    pen.fillText("live bytes", AXIS_WIDTH + 4, panel.top + 13);
  }
}
