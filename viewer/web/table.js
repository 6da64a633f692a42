// The sortable tables: functions, lines, machine code, and what the JIT gave up on.
/* global byId, count, element, List, share */
/* exported Table */

/** @typedef {{name: string, where: string, opens: Partial<State>}} Subject */
/** @typedef {Subject & Record<string, any>} TableRow */

class Table {
  /** @param {Profile} profile @param {Change} change */
  constructor(profile, change) {
    this.profile = profile;
    this.change = change;
    this.list = new List(byId("table-rows"));
    this.hasInlining = profile.data.functions.some(facts => facts && facts.uncertain);
    /** @type {Record<string, {column: number, descending: boolean}>} by tab */
    this.orders = {};
    /** @type {TableRow[]} */
    this.rows = [];
    this.chosen = -1;
    /** @type {unknown[]} what the rows were made from */
    this.basis = [];
    this.list.box.onkeydown = event => {
      const next = this.chosen + Number({ArrowUp: -1, ArrowDown: 1}[event.key]);
      if (!this.rows[next]) return;
      event.preventDefault();
      this.choose(next);
    };
  }

  /** @param {string} tab @param {number} key @returns {Subject} */
  subject(tab, key) {
    const {profile} = this, {functions, codes, groups, places} = profile.data;
    if (tab === "functions") {
      return {name: functions[key].name, where: profile.where(key), opens: {function: key}};
    }
    if (tab === "code" && key >= codes.length) {
      const {name, library, code} = groups[key - codes.length];
      return {name, where: library, opens: {function: codes[code].function, code}};
    }
    if (tab === "code") {
      const {name, library, function: index} = codes[key];
      const where = library || (index ? functions[index].name : "");
      return {name, where, opens: {function: index, code: key}};
    }
    if (!key) return {name: "(no line)", where: "", opens: {function: -1}};
    const index = places.function[key], line = places.line[key], lastLine = places.lastLine[key];
    if (!line) return {name: "(no line)", where: functions[index].name, opens: {function: index}};
    return {name: profile.place(index, line, lastLine), where: functions[index].name,
      opens: {function: index, line, lastLine}};
  }

  /** @param {Counts} counts @param {string} tab @returns {TableRow[]} */
  makeRows(counts, tab) {
    if (tab === "aborts") {
      return this.profile.data.aborts.map(row => {
        const {function: index = -1} = this.profile.target(row.key);
        return {...row, name: row.name || "", where: `${row.stopped} ${row.reason}`,
          opens: {function: index, line: row.line, lastLine: row.line}};
      });
    }
    const {self, total} = tab === "code" ? counts.code()
      : tab === "lines" ? counts.lines() : counts.functions();
    const rows = [];
    for (let key = 0; key < total.length; key++) {
      const {uncertain = 0} = (tab === "functions" && this.profile.data.functions[key]) || {};
      if (!total[key] && !self.samples[key] && (!uncertain || counts.filtered)) continue;
      const {name, where, opens} = this.subject(tab, key);
      const percent = counts.percent(total[key]);
      rows.push({name, where, opens, key, sums: self, samples: self.samples[key],
        self: counts.percent(self.weights[key]), total: percent,
        upTo: uncertain && (counts.filtered ? -1 : percent + uncertain)});
    }
    return rows;
  }

  /** @param {string} tab @param {TableRow[]} rows @returns {Column<TableRow>[]} */
  columns(tab, rows) {
    /** @type {(title: string, field: string, width: string) => Column<TableRow>} */
    const text = (title, field, width) => ({title, width, value: row => row[field] || ""});
    /** @type {(title: string, field: string, show: typeof count) => Column<TableRow>} */
    const number = (title, field, show) => ({title, width: "68px", numeric: true,
      value: row => row[field], cell: row => element("span", "number", show(row[field]))});
    if (tab === "aborts") {
      return [number("Share", "self_percent", share), number("Attempts", "count", count),
        text("Outcome", "outcome", "90px"), text("Began at", "name", "1fr"),
        text("Stopped at", "stopped", "1fr"), text("Reason", "reason", "2fr")];
    }
    const [first, second] = tab === "code" ? ["Machine code", "Library or function"]
      : tab === "lines" ? ["Line", "Function"] : ["Function", "Where"];
    const most = rows.reduce((greatest, row) => Math.max(greatest, row.self), 0);
    // The most that an inlined function's total can be. The page has it only for all samples.
    const upTo = number("Up to", "upTo", value => value < 0 ? "?" : value ? share(value) : "");
    return [number("Self", "self", share),
      {title: "", width: "130px", value: () => 0, cell: row => this.bar(row, most)},
      number("Samples", "samples", count), number("Total", "total", share),
      ...tab === "functions" && this.hasInlining ? [upTo] : [],
      text(first, "name", "minmax(0, 3fr)"),
      {...text(second, "where", "minmax(0, 4fr)"),
        cell: row => element("span", "faint", row.where)}];
  }

  /** A row's own time, by category.
   * @param {TableRow} row @param {number} most */
  bar(row, most) {
    const bar = element("span", "bar");
    bar.style.width = `${most ? 100 * row.self / most : 0}%`;
    this.profile.data.categories.forEach((name, category) => {
      const part = row.sums.byCategory(row.key)[category] / row.sums.weights[row.key];
      if (!part) return;
      const piece = bar.appendChild(element("span"));
      piece.style.cssText = `flex: ${100 * part}; background: var(--${name})`;
      piece.title = `${name} ${share(100 * part)}`;
    });
    return bar;
  }

  /** @param {TableRow[]} rows @param {Column<TableRow>} column @param {boolean} descending */
  static sort(rows, {value, numeric}, descending) {
    const {compare} = new Intl.Collator("en", {numeric: true}), sign = descending ? -1 : 1;
    /** @type {(a: any, b: any) => number} */
    const difference = numeric ? (a, b) => a - b : compare;
    return rows.sort((a, b) => sign * difference(value(a), value(b)) || b.total - a.total);
  }

  /** Several rows may open the same thing, so the one that was chosen last is tried first.
   * @param {Record<string, any>} state */
  findChosen(state) {
    /** @param {TableRow | undefined} row */
    const isChosen = row => row && state.function >= 0 &&
      Object.entries(row.opens).every(([name, value]) => state[name] === value);
    return isChosen(this.rows[this.chosen]) ? this.chosen : this.rows.findIndex(isChosen);
  }

  /** @param {number} index */
  choose(index) {
    this.chosen = index;
    this.change(this.rows[index].opens);
    this.list.reveal(index);
  }

  /** @param {Counts} counts @param {State} state */
  show(counts, state) {
    const {tab} = state, search = state.search.toLowerCase();
    const all = counts.once(`rows ${tab}`, () => this.makeRows(counts, tab));
    const columns = this.columns(tab, all);
    const order = this.orders[tab] || (this.orders[tab] = {column: 0, descending: true});
    const basis = [all, search, order];
    if (basis.some((part, i) => part !== this.basis[i])) {
      this.basis = basis;
      const found = all.filter(row => `${row.name} ${row.where}`.toLowerCase().includes(search));
      this.rows = Table.sort(found, columns[order.column], order.descending);
      this.list.box.scrollTop = 0;
    }
    this.chosen = this.findChosen(state);

    byId("table").style.setProperty("--columns", columns.map(({width}) => width).join(" "));
    byId("table-head").replaceChildren(...columns.map(({title, numeric = false}, column) => {
      if (!title) return element("span");
      const button = element("button", numeric ? "number" : "", title);
      const sorts = column === order.column;
      button.setAttribute("role", "columnheader");
      if (sorts) button.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
      button.onclick = () => {
        this.orders[tab] = {column, descending: sorts ? !order.descending : numeric};
        this.show(counts, state);
      };
      return button;
    }));
    this.list.show(this.rows.length, index => this.row(columns, index),
      search ? "Nothing matches the search." : "No sample passes the filters.");
    return this.rows;
  }

  /** @param {Column<TableRow>[]} columns @param {number} index */
  row(columns, index) {
    const row = this.rows[index];
    const made = element("div", `row opens${index === this.chosen ? " chosen" : ""}`,
      ...columns.map(({cell, value}) => cell ? cell(row) : element("span", "", `${value(row)}`)));
    made.setAttribute("role", "row");
    for (const cell of made.children) cell.setAttribute("role", "cell");
    made.title = row.name;
    made.onclick = () => this.choose(index);
    return made;
  }
}
