// The controls of a session's page, and the reader's place in it.

const [slider, chooser, listed] = ["request", "conversation", "listed"].map(byId);
const chart = new Chart(byId("chart"));
const shown = { conversation: null, indexes: [], steps: [] };

function addressOf(conversation, index) {
  return { agent: data.conversations[conversation].id, request: index, list: listed.selectedIndex || null };
}

function drawChart() {
  const marks = chart.draw(shown.indexes, shown.steps);
  const keys = sides.map((side, n) => element("span", { className: `key side-${n}` }, `${["—", "– –", "···"][n]} ${side.name}`));
  const symbols = marks.map((mark) => element("span", {}, `${mark.symbol} ${mark.name}`));
  byId("legend").replaceChildren(...(sides.length > 1 ? keys : []), ...symbols);
  byId("previous").hidden = byId("next").hidden = !marks.length;
}

function openConversation(conversation) {
  if (conversation === shown.conversation) return;
  const indexes = indexesOf(conversation);
  const steps = sides.map((side) => indexes.map((index) => side.steps[conversation].get(index)));
  Object.assign(shown, { conversation, indexes, steps });
  chooser.value = conversation;
  slider.max = indexes.length - 1;
  drawChart();
}

function show(wanted) {
  slider.value = wanted; // The slider keeps it within its range.
  const position = slider.valueAsNumber;
  const steps = shown.steps.map((own) => own[position]);
  const name = steps.some((step) => step?.turn) ? `Request ${shown.indexes[position]}` : "After the last request";
  byId("position").textContent = name;
  slider.setAttribute("aria-valuetext", name);
  chart.point(position);
  byId("sides").replaceChildren(...sides.map((side, number) => panel(side, number, steps[number])));
}

// A jump is a stop for the Back button. A single step is not.
function remember(options) {
  place.write(addressOf(shown.conversation, shown.indexes[slider.valueAsNumber]), options);
}

function jumpTo(position) {
  show(position);
  remember({ isStop: true });
}

function jumpToMark(direction) {
  const isMarked = (position) => shown.steps.some((own) => own[position] && MARKS.some((mark) => mark.isOn(own[position])));
  for (let position = slider.valueAsNumber + direction; shown.indexes[position] !== undefined; position += direction) {
    if (isMarked(position)) return jumpTo(position);
  }
}

function followAddress() {
  const address = place.read();
  const side = sides[address.get("list")] ? Number(address.get("list")) : 0;
  if (side !== listed.selectedIndex) {
    listed.selectedIndex = side;
    listRequests();
  }
  const named = data.conversations.findIndex((one) => one.id === address.get("agent"));
  openConversation(billed.includes(named) ? named : billed[0]);
  const position = shown.indexes.findIndex((index) => index >= (Number(address.get("request")) || 0));
  show(position < 0 ? shown.indexes.length : position);
}

function goToSteps() {
  const heading = byId("steps").querySelector("h2");
  heading.focus({ preventScroll: true });
  heading.scrollIntoView();
}

function conversationName(conversation) {
  const { id, task } = data.conversations[conversation];
  return id === null ? "Main conversation" : `Subagent: \u2068${task.length > 70 ? `${task.slice(0, 69)}…` : task || id}\u2069`;
}

function requestLink(request) {
  const address = Object.entries(addressOf(request.conversation, request.index)).filter(([, value]) => value !== null);
  const name = request.kind === "turn" ? `Request ${request.index}` : `${KINDS[request.kind][0]} before ${request.index}`;
  const added = request.added?.replace(/^\+(\S+) /, "new, $1 tokens: ");
  const about = [request.conversation > 0 && conversationName(request.conversation), ...request.notes, added];
  const remarks = about.filter(Boolean).map((text) => element("small", {}, text));
  return element("span", {}, element("a", { href: `#${new URLSearchParams(address)}` }, name), ...remarks);
}

function clock(seconds) {
  const twoDigits = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${twoDigits(seconds / 60)}:${twoDigits(seconds)}`;
}

const cachedShare = (request) => request.cached / (request.prompt || 1);
const table = new SortedTable(
  byId("table"),
  [
    { name: "Request", value: (request) => request.order, cell: requestLink },
    { name: "Time", value: (request) => request.startS, cell: (request) => clock(Math.max(request.startS, 0)) },
    { name: "Tokens sent", value: (request) => request.prompt, cell: (request) => count(request.prompt) },
    { name: "From the cache", value: cachedShare, cell: (request) => percent(cachedShare(request)) },
    { name: "Output tokens", value: (request) => request.output, cell: (request) => count(request.output) },
    { name: "Cost", value: (request) => request.usd, cell: (request) => dollars(request.usd) },
  ],
  { firstRows: 10 },
);

function listRequests() {
  const { requests } = sides[listed.selectedIndex];
  const total = (value) => count(sum(requests, value));
  const parts = Object.entries(KINDS).flatMap(([kind, [, noun]]) => {
    const own = requests.filter((request) => request.kind === kind);
    return own.length ? [`${counted(own.length, noun)}: ${dollars(costOf(own))}`] : [];
  });
  byId("kinds").textContent = parts.join(" · ");
  table.fill(requests, {
    Request: `All ${count(requests.length)}`,
    "Tokens sent": total((request) => request.prompt),
    "Output tokens": total((request) => request.output),
    Cost: dollars(costOf(requests)),
  });
}

// A fork may have no request of its own outside its subagents.
const billed = [...data.conversations.keys()].filter((one) => sides.some((side) => side.steps[one].size));
const requestsOf = billed.map((one) => [one, [...sides[0].steps[one].values()].flatMap((step) => step.requests)]);
// The main conversation comes first, and then the costliest subagent.
for (const [conversation, requests] of requestsOf.sort(([a, ours], [b, theirs]) => !b - !a || costOf(theirs) - costOf(ours))) {
  const figures = `${dollars(costOf(requests), 2)}, ${counted(requests.length, "request")}`;
  chooser.append(new Option(`${figures} · ${conversationName(conversation)}`, conversation));
}
listed.append(...sides.map((side) => new Option(side.name)));
chooser.parentNode.hidden = billed.length === 1;
listed.parentNode.hidden = sides.length === 1;

chooser.onchange = () => {
  openConversation(Number(chooser.value));
  jumpTo(0);
};
listed.onchange = () => {
  listRequests();
  remember();
};
slider.oninput = () => show(slider.valueAsNumber);
slider.onchange = () => remember();
for (const [id, direction] of [["back", -1], ["forward", 1]]) {
  byId(id).onclick = () => {
    show(slider.valueAsNumber + direction);
    remember();
  };
}
byId("previous").onclick = () => jumpToMark(-1);
byId("next").onclick = () => jumpToMark(1);
byId("chart").onclick = (event) => jumpTo(chart.positionAt(event.clientX));
window.onhashchange = followAddress;
window.onresize = () => {
  drawChart();
  chart.point(slider.valueAsNumber);
};
document.onclick = (event) => event.target.closest('a[href^="#"]') && goToSteps();
document.onkeydown = (event) => {
  if (event.target.matches("select, pre") || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target !== slider) show(slider.valueAsNumber + step);
  if (event.key === "n" || event.key === "p") jumpToMark(event.key === "n" ? 1 : -1);
};
// Browsers limit how often an address may change, so a held key writes it only when it is released.
document.onkeyup = (event) => ["ArrowLeft", "ArrowRight"].includes(event.key) && !event.altKey && !event.metaKey && remember();

table.sort(sides[0].usd ? "Cost" : "Tokens sent", false);
listRequests();
followAddress();
if (place.read().has("request")) goToSteps();
