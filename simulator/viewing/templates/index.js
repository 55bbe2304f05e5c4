// The list of sessions. Its search and its order are kept in the address, so Back returns to them.

const search = byId("search");

function sessionCell(session) {
  const task = element(session.page ? "a" : "span", { className: "task", dir: "auto" }, session.task || "(no first message)");
  if (session.page) task.href = session.page;
  return element("div", {}, task, element("small", {}, isolated(session.session_id)));
}

function remember() {
  place.write({ search: search.value, sort: table.sortedBy.name, order: table.isAscending ? "up" : "" });
}

const table = new SortedTable(
  byId("table"),
  [
    { name: "First words", words: true, value: (session) => session.task, cell: sessionCell },
    { name: "Date", value: (session) => session.started_at_s, cell: (session) => session.day },
    { name: "Project", words: true, value: (session) => session.project, cell: (session) => session.project && isolated(session.project) },
    { name: "Model", words: true, value: (session) => session.model, cell: (session) => isolated(session.model) },
    { name: "Cost", value: (session) => session.cost_usd, cell: (session) => session.cost },
    { name: "Cache hits", value: (session) => session.cache_hit_rate, cell: (session) => percent(session.cache_hit_rate, 1) },
    { name: "Compactions", value: (session) => session.compactions, cell: (session) => count(session.compactions) },
  ],
  { firstRows: 100, onSort: remember },
);

for (const session of data) {
  const isoDay = session.day && new Date(session.started_at_s * 1000).toISOString().slice(0, 10);
  session.words = [session.task, session.session_id, session.day, isoDay, session.project, session.model].join("\n").toLowerCase();
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const found = data.filter((session) => words.every((word) => session.words.includes(word)));
  const isPriced = found.some((session) => session.cost_usd !== null);
  byId("found").textContent = found.length < data.length ? `${count(found.length)} of ${counted(data.length, "session")}` : "";
  table.fill(found, {
    "First words": counted(found.length, "session"),
    Cost: isPriced ? dollars(sum(found, (session) => session.cost_usd), 2) : "",
    Compactions: count(sum(found, (session) => session.compactions)),
  });
}

function followAddress() {
  const address = place.read();
  search.value = address.get("search") ?? "";
  table.sort(address.get("sort") ?? "Cost", address.get("order") === "up");
  filter();
}

search.oninput = () => {
  filter();
  remember();
};
window.onhashchange = followAddress;
followAddress();
