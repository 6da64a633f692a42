// The chosen function's file, with the time of each of its lines.
/* global byId, element, List, share, shareCell */
/* exported SourcePane */

/** @typedef {{line: number, lastLine: number, self: number, total: number}} SourceRow */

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
      if (places.function[place] !== index || !(total[place] || self.weights[place])) continue;
      rows.push({line: places.line[place], lastLine: places.lastLine[place],
        self: counts.percent(self.weights[place]), total: counts.percent(total[place])});
    }
    return rows;
  }

  /** @param {Counts} counts @param {State} state @param {string[]} lines of the file */
  show(counts, state, lines) {
    const facts = this.profile.data.functions[state.function];
    const sampled = this.sampled(counts, state.function);
    const ranges = sampled.filter(row => row.lastLine > row.line);
    const exact = new Set(sampled.filter(row => row.lastLine === row.line).map(row => row.line));
    const rows = lines.map((_, i) => ({line: i + 1, lastLine: i + 1, self: 0, total: 0}))
      .filter(row => !exact.has(row.line)).concat(sampled)
      .sort((a, b) => a.line - b.line || b.lastLine - a.lastLine);
    const hottest = sampled.slice().sort((a, b) => b.total - a.total || b.self - a.self)[0];
    const most = sampled.reduce((sum, row) => Math.max(sum, row.self, row.total), 0);

    this.list.show(rows.length, index => {
      const row = rows[index], {line, lastLine} = row, ranged = lastLine > line;
      const covering = ranges.filter(range => range.line <= line && lastLine <= range.lastLine);
      const made = element("div", "row source opens",
        shareCell(row.self, most), shareCell(row.total, most, "calls"),
        element("span", "number", ranged ? "" : `${line}`),
        element("span", "text", ranged ? `somewhere in lines ${line}–${lastLine}:`
          : line <= lines.length ? lines[line - 1] : "(no source)"));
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
    }, facts.file ? `The source of ${facts.file} is not in the profile.`
      : `${facts.name} has no source.`);

    const fresh = this.function !== state.function;
    this.function = state.function;
    const line = state.line || (hottest ? hottest.line : facts.line);
    if (fresh || state.line) this.list.reveal(rows.findIndex(row => row.line >= line), fresh);
    byId("source-title").textContent = byId("source-title").title = facts.file || "Source";
    byId("source-note").textContent = [
      rows.length && !lines.length ? "This source is not in the profile." : "",
      ranges.length ? "For some instructions the JIT tells only a range of lines." : "",
      facts.uncertain >= 0.05 ? `Up to ${share(facts.uncertain)} of the whole profile may also ` +
        "be this function's, where it was inlined and counts for its caller." : "",
    ].join(" ").trim();
  }
}
