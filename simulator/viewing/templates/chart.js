// The tokens and the cost of each step, above a row for each kind of mark. Steps that share a pixel show their largest.
class Chart {
  static LEFT = 52;
  static RIGHT = 10;
  static TITLE = 22;
  static ROW = 13;

  constructor(svg) {
    this.svg = svg;
  }

  shape(tag, attributes, text = "") {
    const made = document.createElementNS(this.svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return this.svg.appendChild(made);
  }

  xOf(position) {
    return Chart.LEFT + (this.width * (position + 0.5)) / this.indexes.length;
  }

  positionAt(clientX) {
    const x = clientX - this.svg.getBoundingClientRect().left - Chart.LEFT;
    return Math.floor((x / this.width) * this.indexes.length);
  }

  // `steps` holds, for each side, its step or nothing at each of `indexes`. Returns the marks that occur.
  draw(indexes, steps) {
    Object.assign(this, { indexes, width: this.svg.clientWidth - Chart.LEFT - Chart.RIGHT, bottom: 0 });
    this.svg.replaceChildren();
    const values = (value) => steps.map((own) => own.map((step) => (step ? value(step) : null)));
    const costs = values((step) => costOf(step.requests));
    this.panel("Tokens sent", 105, values((step) => step.turn?.prompt ?? null), tokens, this.curve);
    if (costs.some((own) => own.some(Boolean))) {
      this.panel("Cost", 70, costs, (usd) => (usd && usd < 0.01 ? `$${usd.toPrecision(1)}` : dollars(usd, 2)), this.bars);
    }
    const marks = MARKS.filter((mark) => steps.some((own) => own.some((step) => step && mark.isOn(step))));
    this.bottom += 4;
    for (const mark of marks) steps.forEach((own, side) => this.markRow(mark, own, side));
    for (let at = 0; at < indexes.length; at += Chart.roundStep(Math.max((indexes.length * 70) / this.width, 1))) {
      const isNearEdge = this.xOf(at) > Chart.LEFT + this.width - 12;
      this.shape("text", { x: this.xOf(at), y: this.bottom + 14, "text-anchor": isNearEdge ? "end" : "middle" }, indexes[at]);
    }
    this.cursor = this.shape("line", { y1: Chart.TITLE - 4, y2: this.bottom + 2, class: "cursor" });
    this.svg.setAttribute("height", this.bottom + 18);
    return marks;
  }

  point(position) {
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, this.xOf(position));
  }

  static roundStep(least) {
    return [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least);
  }

  panel(title, height, values, written, drawSide) {
    const peak = values.flat().reduce((most, value) => Math.max(most, value), 0) || 1;
    const floor = this.bottom + Chart.TITLE + height;
    const yOf = (value) => floor - (height * value) / peak;
    this.shape("text", { x: Chart.LEFT, y: this.bottom + Chart.TITLE - 7, class: "title" }, title);
    for (let n = 0, step = Chart.roundStep((peak * 22) / height); n * step <= peak; n++) {
      const y = yOf(n * step);
      this.shape("line", { x1: Chart.LEFT, x2: Chart.LEFT + this.width, y1: y, y2: y, class: "rule" });
      this.shape("text", { x: Chart.LEFT - 6, y: y + 4, "text-anchor": "end" }, written(n * step));
    }
    values.forEach((own, side) => drawSide.call(this, this.points(own, yOf), floor, side, values.length));
    this.bottom = floor;
  }

  points(values, yOf) {
    const byPixel = new Map();
    values.forEach((value, position) => {
      const x = this.xOf(position);
      const highest = byPixel.get(Math.round(x));
      if (value !== null && !(highest?.[1] <= yOf(value))) byPixel.set(Math.round(x), [x, yOf(value)]);
    });
    return [...byPixel.values()];
  }

  curve(points, floor, side) {
    if (!points.length) return;
    if (points.length === 1) points = [-20, 20].map((shift) => [points[0][0] + shift, points[0][1]]);
    const outline = [[points[0][0], floor], ...points, [points.at(-1)[0], floor]];
    if (!side) this.shape("polygon", { points: outline.join(" "), class: "area side-0" });
    this.shape("polyline", { points: points.join(" "), class: `curve side-${side}`, "stroke-dasharray": ["", "6 2", "2 2"][side] });
  }

  bars(points, floor, side, sideCount) {
    const thickness = Math.min(Math.max((0.8 * this.width) / this.indexes.length / sideCount, 1), 24);
    const shift = (side - (sideCount - 1) / 2) * thickness;
    const d = points.map(([x, y]) => `M${x + shift} ${floor}V${y}`).join("");
    this.shape("path", { d, class: `bars side-${side}`, "stroke-width": thickness });
  }

  markRow(mark, steps, side) {
    const xs = new Set(steps.flatMap((step, at) => (step && mark.isOn(step) ? [2 * Math.round(this.xOf(at) / 2)] : [])));
    if (!xs.size) return;
    this.bottom += Chart.ROW;
    for (const x of xs) this.shape("text", { x, y: this.bottom - 2, class: `side-${side}`, "text-anchor": "middle" }, mark.symbol);
  }
}
