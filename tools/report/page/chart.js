// Axes on a canvas.

const AXIS_WIDTH = 92, AXIS_HEIGHT = 20, LABEL_SPACING = {x: 110, y: 44};

const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Clears a canvas, and fits its pixels to the screen's. */
function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  return pen;
}

/** About `count` round values in a range. A step is 1, 2 or 5 times a power of ten. */
function ticks([low, high], count, least = 1) {
  const wanted = Math.max((high - low) / Math.max(count, 1), least);
  const power = 10 ** Math.floor(Math.log10(wanted));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= wanted);
  const first = Math.ceil(low / step);
  return Array.from({length: Math.floor(high / step) - first + 1}, (_, i) => (first + i) * step);
}

/** A strip of a canvas that shows the ranges `xs` and `ys`. */
class Panel {
  constructor(canvas, top, height, xs, ys) {
    Object.assign(this, {top, height, xs, ys, width: canvas.clientWidth - AXIS_WIDTH});
  }

  x(value) { return AXIS_WIDTH + (value - this.xs[0]) / (this.xs[1] - this.xs[0]) * this.width; }
  y(value) { return this.top + (this.ys[1] - value) / (this.ys[1] - this.ys[0]) * this.height; }
  xAt(pixel) { return this.xs[0] + (pixel - AXIS_WIDTH) / this.width * (this.xs[1] - this.xs[0]); }
  yAt(pixel) { return this.ys[1] - (pixel - this.top) / this.height * (this.ys[1] - this.ys[0]); }
  holds(x, y) { return x >= AXIS_WIDTH && y >= this.top && y < this.top + this.height; }

  /** Whatever `draw` draws stays inside. */
  paint(pen, draw) {
    pen.save();
    pen.beginPath();
    pen.rect(AXIS_WIDTH, this.top, this.width, this.height);
    pen.fillStyle = colour("panel");
    pen.fill();
    pen.clip();
    draw();
    pen.restore();
  }

  labelXs(pen, name) {
    Object.assign(pen, {fillStyle: colour("quiet"), textAlign: "center"});
    for (const value of ticks(this.xs, this.width / LABEL_SPACING.x)) {
      const fits = this.x(value) + pen.measureText(name(value)).width / 2 <= AXIS_WIDTH + this.width;
      if (fits) pen.fillText(name(value), this.x(value), this.top + this.height + 15);
    }
  }

  labelYs(pen, name, least) {
    Object.assign(pen, {fillStyle: colour("quiet"), textAlign: "right"});
    for (const value of ticks(this.ys, this.height / LABEL_SPACING.y, least)) {
      pen.fillText(name(value), AXIS_WIDTH - 6, Math.max(this.y(value), this.top + 10));
    }
  }

  dashAt(pen, value) {
    pen.save();
    pen.strokeStyle = colour("ink");
    pen.setLineDash([4, 4]);
    pen.stroke(new Path2D(`M ${this.x(value)} ${this.top} v ${this.height}`));
    pen.restore();
  }
}

/** The slowdown of each point against the memory that it needs. */
function drawFront(canvas, points, chosen, ownBytes) {
  const pen = penFor(canvas), slowdowns = points.map(point => point.slowdown);
  const [least, most] = [Math.min(0, ...slowdowns), Math.max(0.01, ...slowdowns)], margin = (most - least) / 12;
  const xs = [0, 1.05 * Math.max(ownBytes, ...points.map(point => point.ram))];
  const panel = new Panel(canvas, 0, canvas.clientHeight - AXIS_HEIGHT, xs, [least - margin, most + margin]);
  panel.paint(pen, () => {
    const places = points.map(point => [panel.x(point.ram), panel.y(point.slowdown)]);
    pen.strokeStyle = colour("buffer");
    pen.stroke(new Path2D(`M ${places.join(" L ")}`));
    places.forEach(([x, y], i) => {
      pen.beginPath();
      pen.arc(x, y, points[i] === chosen ? 6 : 3.5, 0, 2 * Math.PI);
      pen.fillStyle = colour(points[i] === chosen ? "peak" : "buffer");
      pen.fill();
    });
    panel.dashAt(pen, ownBytes);
  });
  panel.labelXs(pen, bytes);
  panel.labelYs(pen, percent, 0.001);
}
