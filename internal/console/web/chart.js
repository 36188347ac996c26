import { element, formatDuration } from "./format.js";

const shortestWindow = 20, longestWindow = 300; // seconds
const colours = ["--first", "--second"];

// Chart draws up to two series over time, and shows the values under the pointer.
// A value of NaN leaves a gap.
export class Chart {
  #points = [];
  #pointer = null;

  constructor(section, { names, format, ceiling, base = 10 }) {
    Object.assign(this, { names, format, ceiling, base });
    this.legend = element("p", "legend");
    this.canvas = element("canvas");
    this.canvas.setAttribute("aria-hidden", "true");
    section.append(this.legend, this.canvas);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.canvas.onpointermove = event => { this.#pointer = event.offsetX; this.draw(); };
    this.canvas.onpointerleave = () => { this.#pointer = null; this.draw(); };
  }

  add(time, ...values) {
    this.#points = this.#points.filter(p => p.time < time && p.time >= time - longestWindow);
    this.#points.push({ time, values });
    this.draw();
  }

  // top returns a round number that no value exceeds.
  #top() {
    const highest = Math.max(1, ...this.#points.flatMap(p => p.values).filter(Number.isFinite));
    const unit = this.base ** Math.floor(Math.log(highest) / Math.log(this.base));
    const steps = this.base === 2 ? [1, 1.5, 2] : [1, 2, 3, 4, 6, 8, 10];
    return this.ceiling ?? unit * (steps.find(step => unit * step >= highest) ?? this.base);
  }

  draw() {
    const { canvas } = this, points = this.#points;
    const width = canvas.clientWidth, height = canvas.clientHeight, style = getComputedStyle(canvas);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    if (points.length === 0) return;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `10px ${style.fontFamily}`;

    const now = points.at(-1).time, seconds = Math.max(now - points[0].time, shortestWindow);
    const top = this.#top(), left = 48, bottom = height - 16;
    const x = time => width - 2 - (now - time) / seconds * (width - 2 - left);
    const y = value => bottom - value / top * (bottom - 6);

    context.textAlign = "right";
    for (const value of [0, top / 2, top]) {
      context.fillStyle = style.getPropertyValue("--rule");
      context.fillRect(left, Math.round(y(value)), width, 1);
      context.fillStyle = style.getPropertyValue("--quiet");
      context.fillText(value ? this.format(value) : "0", left - 6, y(value) + 4);
    }
    context.fillText("now", width, height - 2);
    context.textAlign = "left";
    context.fillText(`${formatDuration(seconds)} ago`, left, height - 2);

    let shown = points.at(-1);
    if (this.#pointer !== null) {
      const distance = p => Math.abs(x(p.time) - this.#pointer);
      shown = points.reduce((a, b) => distance(a) < distance(b) ? a : b);
      context.fillRect(x(shown.time), 0, 1, bottom);
    }
    for (let i = this.names.length - 1; i >= 0; i--) {
      context.strokeStyle = context.fillStyle = style.getPropertyValue(colours[i]);
      for (const run of runs(points, i)) {
        trace(context, run.map(p => [x(p.time), y(p.values[i])]), i === 0 ? bottom : null);
      }
    }
    this.legend.replaceChildren(...this.names.map((name, i) => element("span", "",
      element("b", "", Number.isFinite(shown.values[i]) ? this.format(shown.values[i]) : "–"), element("small", "", name))));
  }
}

// runs splits a series where it has no value.
function runs(points, series) {
  const all = [[]];
  for (const p of points) {
    if (Number.isFinite(p.values[series])) all.at(-1).push(p);
    else all.push([]);
  }
  return all.filter(run => run.length > 0);
}

// trace draws a line, and shades what lies between it and the floor, if there is one.
function trace(context, line, floor) {
  context.beginPath();
  context.moveTo(line[0][0] - 0.1, line[0][1]); // so that a lone point shows
  for (const [x, y] of line) context.lineTo(x, y);
  context.lineWidth = 1.75;
  context.lineJoin = context.lineCap = "round";
  context.stroke();
  if (floor === null) return;
  context.lineTo(line.at(-1)[0], floor);
  context.lineTo(line[0][0], floor);
  context.globalAlpha = 0.12;
  context.fill();
  context.globalAlpha = 1;
}
