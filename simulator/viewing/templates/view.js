"use strict";
// Transcript text reaches the page only as text nodes.
const { sides, texts } = JSON.parse(document.getElementById("data").textContent);
const [curve, slider, chooser] = ["curve", "request", "conversation"].map((id) => document.getElementById(id));
const [LEFT, RIGHT, TOP, HEIGHT, BOTTOM] = [48, 12, 10, 190, 18];
const LANE = 13;
const SHOWN_AT_FIRST = 60;
let turns; // For each side, those of the chosen conversation.
let cursor;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(curve.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return curve.appendChild(made);
}

const count = (number) => number.toLocaleString("en");
const lastPlace = () => turns[0].length - 1;
const xOf = (place) => LEFT + ((curve.clientWidth - LEFT - RIGHT) * place) / Math.max(lastPlace(), 1);
const isEvent = (turn) => turn.summaries.length || turn.lost.length || turn.missed;

function drawCurve() {
  curve.replaceChildren();
  const peak = turns.flat().reduce((most, turn) => Math.max(most, turn.tokens), 1);
  const floor = HEIGHT - BOTTOM - LANE * turns.length;
  const yOf = (tokens) => floor - ((floor - TOP - 8) * tokens) / peak;
  const stepFor = (span) => [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(span))).find((n) => n >= span);
  for (let tokens = 0; tokens <= peak; tokens += stepFor(Math.max(peak / 5, 1))) {
    shape("line", { x1: LEFT, x2: xOf(lastPlace()), y1: yOf(tokens), y2: yOf(tokens) });
    shape("text", { x: LEFT - 6, y: yOf(tokens) + 4, class: "tick" }, tokens >= 1000 ? `${tokens / 1000}k` : tokens);
  }
  for (let place = 0; place <= lastPlace(); place += stepFor(Math.max((lastPlace() * 80) / curve.clientWidth, 1))) {
    shape("text", { x: xOf(place), y: HEIGHT - 4 }, turns[0][place].index);
  }
  turns.forEach((own, side) => {
    const points = own.map((turn, place) => `${xOf(place)},${yOf(turn.tokens)}`).join(" ");
    shape("polyline", { points, class: `side-${side}`, "stroke-dasharray": side ? "5 2" : "none" });
    own.forEach((turn, place) => {
      const mark = (symbol, y) => shape("text", { x: xOf(place), y, class: `side-${side}` }, symbol);
      if (turn.summaries.length) mark("▼", yOf((own[place - 1] ?? turn).tokens) - 3);
      if (turn.missed) mark("●", yOf(turn.tokens) + 4);
      if (turn.lost.length) mark("✕", floor + LANE * (side + 1));
    });
  });
  cursor = shape("line", { y1: 0, y2: HEIGHT - BOTTOM, class: "cursor" });
}

// A block's text is laid out only once it is opened.
function blockLine(side, number, remark = "") {
  const [what, round, tokens, textNumber] = side.blocks[number];
  const text = texts[textNumber];
  const where = round < 0 ? "" : ` of request ${round}`;
  const start = element("span", "muted", text.slice(0, 120));
  const line = element("details", "", element("summary", "", `${what}${where} · ${count(tokens)} tokens${remark}`, start));
  line.addEventListener("toggle", () => {
    if (line.children.length === 1) line.append(element("pre", "", text || "(no text was recorded)"));
  });
  return line;
}

// A long list shows its newest entries, and the rest on request.
function list(name, title, items, line) {
  if (!items.length) return "";
  const part = element("div", name, element("h3", "", title), ...items.slice(-SHOWN_AT_FIRST).map(line));
  const earlier = items.slice(0, -SHOWN_AT_FIRST);
  if (earlier.length) {
    const more = element("button", "", `Show ${count(earlier.length)} earlier`);
    more.addEventListener("click", () => {
      const lines = earlier.map(line);
      more.replaceWith(...lines);
      lines[0].querySelector("summary")?.focus();
    });
    part.firstChild.after(more);
  }
  return part;
}

function lostNeed(side, [kind, removedBy, pieces, source]) {
  const wanted = pieces.length ? element("pre", "wanted", pieces.join("\n")) : "";
  const told = `${kind}: removed by ${removedBy ?? "the provider"}. The agent went on to use ${wanted ? "this" : "all of"}:`;
  return element("div", "", element("p", "", told), wanted, blockLine(side, source, wanted && " · where it had been"));
}

function panel(side, number) {
  const turn = turns[number][slider.valueAsNumber];
  const blocks = turn.order.flatMap(([first, end]) => Array.from({ length: end - first }, (_, n) => first + n));
  const cutLine = ([stage, before, after]) =>
    blockLine(side, before, ` · ${after === null ? "dropped" : `cut to ${count(side.blocks[after][2])}`} by ${stage}`);
  const opened = (block) => Object.assign(blockLine(side, block), { open: true });
  return element(
    "section",
    `side-${number}`,
    element("h2", "", side.label),
    element("p", "muted", `Whole session: ${side.totals}`),
    element("p", "figures", `This request: ${turn.figures}`),
    element("ul", "notes", ...turn.notes.map((note) => element("li", "", note))),
    list("lost", "Lost needs", turn.lost, (need) => lostNeed(side, need)),
    list("summaries", "Summary", turn.summaries, opened),
    list("cut", `Cut before this request (${count(turn.cut.length)})`, turn.cut, cutLine),
    list("context", `Context (${count(blocks.length)} blocks)`, blocks, (n) => blockLine(side, n)),
  );
}

function show(place) {
  slider.value = place;
  const x = xOf(slider.valueAsNumber);
  cursor.setAttribute("x1", x);
  cursor.setAttribute("x2", x);
  document.getElementById("position").textContent = `Request ${turns[0][slider.valueAsNumber].index}`;
  document.getElementById("sides").replaceChildren(...sides.map(panel));
}

function jump(direction) {
  for (let place = slider.valueAsNumber + direction; place >= 0 && place <= lastPlace(); place += direction) {
    if (turns.some((own) => isEvent(own[place]))) return show(place);
  }
}

const agents = [...new Set(sides[0].turns.map((turn) => turn.agent_id))];

function chooseConversation() {
  turns = sides.map((side) => side.turns.filter((turn) => turn.agent_id === agents[chooser.selectedIndex]));
  slider.max = lastPlace();
  drawCurve();
  show(0);
}

chooser.append(...agents.map((agent) => new Option(agent === null ? "Main conversation" : `Subagent ${agent}`)));
chooser.hidden = agents.length === 1;
chooser.addEventListener("change", chooseConversation);
slider.addEventListener("input", () => show(slider.valueAsNumber));
document.getElementById("previous").addEventListener("click", () => jump(-1));
document.getElementById("next").addEventListener("click", () => jump(1));
curve.addEventListener("click", (event) => {
  const x = event.clientX - curve.getBoundingClientRect().left;
  show(Math.round(((x - LEFT) / (curve.clientWidth - LEFT - RIGHT)) * lastPlace()));
});
window.addEventListener("resize", () => (drawCurve(), show(slider.valueAsNumber)));
document.addEventListener("keydown", (event) => {
  if (event.target === chooser || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target !== slider) show(slider.valueAsNumber + step);
  if (event.key === "n" || event.key === "p") jump(event.key === "n" ? 1 : -1);
});
chooseConversation();
