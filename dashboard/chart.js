"use strict";

// Everything from the server enters the page through fill, so it stays text.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const SHORTEST_WINDOW = 60e3, LONGEST_WINDOW = 600e3, GAP = 5e3; // milliseconds
const clock = time => new Date(time).toLocaleTimeString([], {hourCycle: "h23"});

// ceiling returns a round number, no less than n, whose half is round too.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * [1, 2, 3, 4, 6, 8, 10].find(step => step * unit >= n * 0.999999);
}

// runs splits points where a value is missing or time has passed unseen.
function runs(points, index) {
  const found = [];
  let last = -Infinity;
  for (const point of points) {
    if (point.values[index] == null) {
      last = -Infinity;
      continue;
    }
    if (point.time - last > GAP) found.push([]);
    found.at(-1).push(point);
    last = point.time;
  }
  return found;
}

// Chart draws series of {label, colour, value(figures)} over time. Its legend gives
// the latest values, or those under the pointer.
class Chart {
  constructor(id, {series, format, least, stacked = false}) {
    Object.assign(this, {series, format, least, stacked, samples: [], pointer: null});
    this.plot = svg("svg", {role: "img", "aria-label": series.map(s => s.label).join(", ") + " over time"});
    this.legend = html("div", {class: "legend"});
    document.getElementById(id).append(this.plot, this.legend);
    this.plot.addEventListener("pointermove", event => this.point(event.clientX - this.plot.getBoundingClientRect().left));
    this.plot.addEventListener("pointerleave", () => this.point(null));
    addEventListener("resize", () => this.draw());
  }

  point(x) {
    this.pointer = x;
    this.draw();
  }

  // show takes a list of {time, figures}, where figures may be missing.
  show(samples) {
    this.samples = samples;
    this.draw();
  }

  draw() {
    const points = this.samples.map(({time, figures}) => {
      const values = this.series.map(s => figures && s.value(figures));
      let sum = 0;
      return {time, values, tops: values.map(v => this.stacked ? sum += v ?? 0 : v ?? 0)};
    });
    const {width, height} = this.plot.getBoundingClientRect();
    const left = 50, top = 8, bottom = height - 20;
    const end = points.at(-1)?.time ?? Date.now();
    const span = Math.max(SHORTEST_WINDOW, end - (points[0]?.time ?? end));
    const most = ceiling(Math.max(this.least, ...points.flatMap(p => p.tops)));
    const x = time => width - 1 - (width - 1 - left) * (end - time) / span;
    const y = value => bottom - (bottom - top) * value / most;

    const parts = [];
    for (const [share, anchor] of [[0, "end"], [0.5, "middle"], [1, "start"]]) {
      const level = y(most * share), time = end - span * share;
      parts.push(
        svg("path", {class: "grid", d: `M${left},${level}H${width}`}),
        svg("text", {x: left - 6, y: level + 4, "text-anchor": "end"}, this.format(most * share)),
        svg("text", {x: x(time), y: height - 3, "text-anchor": anchor}, clock(time)));
    }
    this.series.forEach(({colour}, i) => {
      for (const run of runs(points, i)) {
        const edge = level => run.map(p => `${x(p.time)},${y(p.tops[level] ?? 0)}`);
        if (this.stacked) parts.push(svg("path", {class: "area " + colour, d: `M${edge(i).join("L")}L${edge(i - 1).reverse().join("L")}Z`}));
        else if (i === 0 || run.some(p => p.values[i] > 0)) parts.push(svg("path", {class: "line " + colour, d: `M${edge(i).join("L")}h0`}));
      }
    });

    let shown = points.at(-1);
    const pointing = shown && this.pointer != null;
    if (pointing) {
      const distance = p => Math.abs(x(p.time) - this.pointer);
      shown = points.reduce((best, p) => distance(p) < distance(best) ? p : best);
      parts.push(svg("path", {class: "cursor", d: `M${x(shown.time)},${top}V${bottom}`}));
    }
    this.plot.replaceChildren(...parts);
    this.legend.replaceChildren(
      ...this.series.map((s, i) => html("span", {}, html("i", {class: s.colour}), s.label + " ", html("b", {}, this.format(shown?.values[i])))),
      html("span", {class: "muted"}, pointing ? clock(shown.time) : ""));
  }
}
