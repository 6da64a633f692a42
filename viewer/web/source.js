// What the page holds of the chosen function's file, with the time of each of the function's lines.
/* global byId, element, List, plural, share, shareCell */
/* exported SourcePane */

/** @typedef {{line: number, lastLine: number, self: number, total: number,
 *   gap?: boolean}} SourceRow */

class SourcePane {
  /** @param {Profile} profile @param {Change} change */
  constructor(profile, change) {
    this.profile = profile;
    this.change = change;
    this.list = new List(byId("source"));
    this.function = -1;
  }

  /** The lines and ranges of a function that have time, as percentages.
   * @param {Counts} counts @param {number} index @returns {SourceRow[]} */
  sampled(counts, index) {
    const {places} = this.profile.data, {self, total} = counts.lines(), rows = [];
    for (let place = 1; place < total.length; place++) {
      if (places.function[place] !== index || !places.line[place] || !total[place]) continue;
      rows.push({line: places.line[place], lastLine: places.lastLine[place],
        self: counts.percent(self.weights[place]), total: counts.percent(total[place])});
    }
    return rows;
  }

  /** A row for each line that the page holds, and one for each stretch between them.
   * @param {(string | null)[]} lines @param {Set<number>} taken the lines that have a row already
   * @returns {SourceRow[]} */
  static unsampled(lines, taken) {
    /** @type {SourceRow[]} */
    const rows = [];
    lines.forEach((text, i) => {
      const line = i + 1, last = rows[rows.length - 1];
      if (taken.has(line)) return;
      if (text === null && last && last.gap && last.lastLine === i) last.lastLine = line;
      else rows.push({line, lastLine: line, self: 0, total: 0, gap: text === null});
    });
    return rows;
  }

  /** @param {Counts} counts @param {State} state @param {(string | null)[]} lines of the file */
  show(counts, state, lines) {
    const facts = this.profile.data.functions[state.function];
    const sampled = this.sampled(counts, state.function);
    const ranges = sampled.filter(row => row.lastLine > row.line);
    const exact = new Set(sampled.filter(row => row.lastLine === row.line).map(row => row.line));
    const rows = SourcePane.unsampled(lines, exact).concat(sampled)
      .sort((a, b) => a.line - b.line || b.lastLine - a.lastLine);
    const hottest = sampled.slice().sort((a, b) => b.total - a.total || b.self - a.self)[0];
    const most = sampled.reduce((sum, row) => Math.max(sum, row.self, row.total), 0);

    this.list.show(rows.length, index => {
      const row = rows[index], {line, lastLine} = row, ranged = lastLine > line;
      if (row.gap) {
        return element("div", "row source gap", shareCell(0, most), shareCell(0, most),
          element("span", "number", ""),
          element("span", "text", `... ${plural(lastLine - line + 1, "line")} left out`));
      }
      const text = lines[line - 1];
      const covering = ranges.filter(range => range.line <= line && lastLine <= range.lastLine);
      const made = element("div", "row source opens",
        shareCell(row.self, most), shareCell(row.total, most, "calls"),
        element("span", "number", ranged ? "" : `${line}`),
        element("span", "text", ranged ? `somewhere in lines ${line}–${lastLine}:`
          : typeof text === "string" ? text : "(no source)"));
      const chosen = state.line <= line && lastLine <= state.lastLine;
      made.classList.toggle("range", ranged);
      made.classList.toggle("covered", covering.length > 0);
      made.classList.toggle("chosen", chosen);
      made.classList.toggle("outside", !row.total && !row.self &&
        (line < facts.line || (facts.lastLine > 0 && line > facts.lastLine)));
      made.onclick = () => {
        if (`${getSelection()}`) return;
        const again = state.line === line && state.lastLine === lastLine;
        this.change({function: state.function, ...again ? {} : {line, lastLine}});
      };
      return made;
    }, facts.file ? `The source of ${facts.file} is not in this page.`
      : `${facts.name} has no source.`);

    const fresh = this.function !== state.function;
    this.function = state.function;
    const line = state.line || (hottest ? hottest.line : facts.line);
    if (fresh || state.line) this.list.reveal(rows.findIndex(row => row.line >= line), fresh);
    byId("source-title").textContent = byId("source-title").title = facts.file || "Source";
    byId("source-note").textContent = [
      rows.length && !lines.length ? "This source is not in this page." : "",
      ranges.length ? "For some instructions the JIT tells only a range of lines." : "",
      facts.uncertain >= 0.05 ? `Up to ${share(facts.uncertain)} of the whole profile may also ` +
        "be this function's, where it was inlined and counts for its caller." : "",
    ].join(" ").trim();
  }
}
