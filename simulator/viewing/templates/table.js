// A table that sorts by any column, and lays out its rows only as they are asked for.
//
// A column has a `name`, the `value` to sort by and the `cell` to show. One of `words` is set to the left.
class SortedTable {
  static MORE_ROWS = 500;
  static PRINTED_ROWS = 2000;

  constructor(holder, columns, { firstRows, onSort = () => {} }) {
    Object.assign(this, { columns, firstRows, rows: [], sortedBy: null, isAscending: false });
    this.headings = columns.map((column) => {
      const onclick = () => {
        this.sort(column.name, column === this.sortedBy ? !this.isAscending : Boolean(column.words));
        onSort();
      };
      const button = element("button", { onclick }, column.name);
      return element("th", { scope: "col", className: column.words ? "words" : "" }, button);
    });
    this.body = element("tbody", {});
    this.foot = element("tfoot", {});
    this.more = element("button", { className: "more", onclick: () => this.showMore() });
    const head = element("thead", {}, element("tr", {}, ...this.headings));
    window.addEventListener("beforeprint", () => this.add(SortedTable.PRINTED_ROWS));
    holder.append(element("table", { className: "wide widest sortable" }, head, this.body, this.foot), this.more);
  }

  // `totals` gives the last row's cells, by the names of their columns.
  fill(rows, totals) {
    this.rows = rows;
    this.foot.replaceChildren(this.line((column) => totals[column.name] ?? ""));
    this.sort(this.sortedBy?.name, this.isAscending);
  }

  sort(name, isAscending) {
    const column = this.columns.find((one) => one.name === name) ?? this.sortedBy ?? this.columns[0];
    const sign = isAscending ? 1 : -1;
    const compare = column.words ? new Intl.Collator().compare : (a, b) => a - b;
    const missing = column.words ? "" : -1;
    Object.assign(this, { sortedBy: column, isAscending });
    this.sorted = this.rows.slice().sort((a, b) => sign * compare(column.value(a) ?? missing, column.value(b) ?? missing));
    this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    this.headings[this.columns.indexOf(column)].setAttribute("aria-sort", isAscending ? "ascending" : "descending");
    this.body.replaceChildren();
    this.add(this.firstRows);
  }

  showMore() {
    const first = this.add(SortedTable.MORE_ROWS);
    Object.assign(first, { tabIndex: -1 }).focus(); // The button may be gone, and the keyboard must not lose its place.
  }

  add(most) {
    const start = this.body.children.length;
    const lines = this.sorted.slice(start, start + most).map((row) => this.line((column) => column.cell(row)));
    this.body.append(...lines);
    const left = this.sorted.length - start - lines.length;
    this.more.hidden = !left;
    this.more.textContent = left > SortedTable.MORE_ROWS
      ? `Show ${SortedTable.MORE_ROWS} more of ${count(left)}`
      : `Show the other ${count(left)}`;
    return lines[0];
  }

  line(content) {
    const cells = this.columns.map((column, number) => {
      const properties = number ? { className: column.words ? "words long" : "" } : { scope: "row" };
      const cell = element(number ? "td" : "th", properties, content(column));
      cell.dataset.heading = column.name;
      return cell;
    });
    return element("tr", {}, ...cells);
  }
}
