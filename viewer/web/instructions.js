// The machine code that ran for the chosen function or line, with the time of each instruction.
/* global byId, element, List, mostOf, plural, share, shareCell */
/* exported InstructionsPane */

const MOST_CODE_CHOICES = 200;
const SEVERAL_WAYS = "  ; several ways in"; // ends the text of an instruction that is marked

class InstructionsPane {
  /** @param {Profile} profile @param {Change} change */
  constructor(profile, change) {
    this.profile = profile;
    this.change = change;
    this.list = new List(byId("instructions"));
    this.select = /** @type {HTMLSelectElement} */ (byId("code"));
    this.focus = "";
  }

  /** Whether a line or range is, or covers, the chosen one.
   * @param {State} state @param {number} place */
  isChosen(state, place) {
    const {places} = this.profile.data;
    return places.function[place] === state.function &&
      places.line[place] <= state.line && state.lastLine <= places.lastLine[place];
  }

  /** Whether a tally is the chosen line's own time, or else the chosen function's.
   * @param {Counts} counts @param {State} state @param {number} tally */
  belongs(counts, state, tally) {
    return state.line ? this.isChosen(state, this.profile.data.tallies.place[tally])
      : counts.functionOf(tally) === state.function;
  }

  /** The code in which the chosen function or line has self time, hottest first; then the code in
   * which it only makes calls.
   * @param {Counts} counts @param {State} state */
  choices(counts, state) {
    const {codes, frames} = this.profile.data;
    const {weights} = counts.sum(codes.length, tally =>
      this.belongs(counts, state, tally) ? frames.code[counts.frameOf(tally)] : -1);
    const calling = counts.frameTotals(codes.length, frame => (state.line
      ? this.isChosen(state, frames.place[frame]) : frames.function[frame] === state.function)
      ? frames.code[frame] : -1);
    // A function's own code comes before the VM's code that worked for it.
    /** @param {number} code */
    const isOwn = code => Math.sign(weights[code] * calling[code]);
    const found = [...codes.keys()].filter(code => code && (weights[code] || calling[code]))
      .sort((a, b) => isOwn(b) - isOwn(a) || weights[b] - weights[a] || calling[b] - calling[a])
      .slice(0, MOST_CODE_CHOICES);
    if (state.code && !found.includes(state.code)) found.unshift(state.code);
    return found.map(code =>
      ({code, weight: weights[code], shared: weights[code] > 0 && !calling[code]}));
  }

  /** Percentages by row. A heading has those of its region.
   * @param {Counts} counts @param {number} code @param {ListingRow[]} rows
   * @param {State | null} only count only the self time of its chosen function or line */
  count(counts, code, rows, only) {
    const {codes, frames} = this.profile.data;
    const machine = [...rows.keys()].filter(row => rows[row][0] === "instruction");
    /** @param {number} offset */
    const rowAt = offset => {
      let low = 0;
      for (let high = machine.length; high - low > 1;) {
        const middle = (low + high) >> 1;
        if (rows[machine[middle]][2] <= offset) low = middle;
        else high = middle;
      }
      return machine.length && offset < codes[code].size ? machine[low] : -1;
    };
    /** @param {number} frame */
    const rowOf = frame => frames.code[frame] === code ? rowAt(frames.offset[frame]) : -1;
    /** @param {number} tally */
    const isCounted = tally => frames.code[counts.frameOf(tally)] === code &&
      (!only || this.belongs(counts, only, tally));
    const {weights, samples} =
      counts.sum(rows.length, tally => isCounted(tally) ? rowOf(counts.frameOf(tally)) : -1);
    const [beyond] =
      counts.sum(1, tally => isCounted(tally) && rowOf(counts.frameOf(tally)) < 0 ? 0 : -1).samples;
    const self = weights.map(weight => counts.percent(weight));
    const inCalls = counts.frameTotals(rows.length, rowOf)
      .map((total, row) => only ? 0 : counts.percent(total - weights[row]));
    const greater = self.map((own, row) => Math.max(own, inCalls[row]));
    const hottest = mostOf(greater), most = greater[hottest];
    let region = -1;
    rows.forEach(([kind], row) => {
      if (kind === "region") region = row;
      else if (region >= 0) self[region] += self[row];
    });
    return {self, inCalls, samples, beyond, hottest, most, rowAt};
  }

  /** The function and lines that each row is from.
   * @param {ListingRow[]} rows */
  origins(rows) {
    let index = 0;
    return rows.map(([kind, , , line, lastLine, key]) => {
      if (kind === "source") index = this.profile.target(key).function || 0;
      return index && line ? {function: index, line, lastLine} : null;
    });
  }

  /** @param {Counts} counts @param {State} state
   * @param {ReturnType<InstructionsPane["choices"]>} choices @param {ListingRow[]} rows */
  show(counts, state, choices, rows) {
    const {codes, functions} = this.profile.data;
    const {code = 0, shared = false} =
      choices.find(at => at.code === state.code) || choices[0] || {};
    const facts = codes[code];
    this.select.replaceChildren(...choices.map(({code: at, weight}) => new Option(
      `${share(counts.percent(weight))} · ${codes[at].name}` +
      `${codes[at].library ? ` in ${codes[at].library}` : ""}`, `${at}`, false, at === code)));
    this.select.style.visibility = code ? "" : "hidden";
    this.select.onchange = () => this.change({function: state.function, line: state.line,
      lastLine: state.lastLine, code: Number(this.select.value)});

    const numbers = this.count(counts, code, rows, shared ? state : null);
    const origins = this.origins(rows);
    const marked = origins.map(origin => origin !== null && origin.function === state.function &&
      origin.line <= state.line && state.lastLine <= origin.lastLine);
    const target = state.offset < 0 ? -1 : numbers.rowAt(state.offset);
    this.list.show(rows.length, row => {
      const made = this.row(rows[row], numbers.self[row], numbers.inCalls[row], numbers.most,
        target => this.follow(target, code, state));
      const origin = origins[row];
      if (numbers.samples[row]) made.title = plural(numbers.samples[row], "sample");
      made.classList.toggle("chosen", marked[row] || (row === target && !state.line));
      made.classList.toggle("opens", origin !== null);
      made.onclick = () => origin && !`${getSelection()}` && this.change({...origin, code,
        offset: (rows.slice(row).find(([kind]) => kind === "instruction") || rows[row])[2]});
      return made;
    }, code ? `The page does not have the instructions of ${facts.name}. ${facts.problem || ""}`
      : state.line ? "No sample fell in this line itself."
        : `No sample fell in ${functions[state.function].name} itself, only in what it calls.`);

    const focus = `${code} ${state.line} ${state.lastLine} ${state.offset}`;
    const warmest = mostOf(marked.map((is, row) =>
      is ? 1e-9 + numbers.self[row] + numbers.inCalls[row] : 0));
    if (focus !== this.focus) {
      this.list.reveal(target >= 0 ? target : marked[warmest] ? warmest : numbers.hottest,
        !this.focus.startsWith(`${code} `));
    }
    this.focus = focus;
    const hides = rows.some(([kind, text]) => kind === "instruction" && text.includes("?"));
    byId("instructions-note").textContent = !rows.length ? "" : [
      shared && `Code that others use too. Only this ${state.line ? "line" : "function"}'s ` +
        "samples count here.",
      numbers.beyond &&
        `Beyond the bytes that the profile has: ${plural(numbers.beyond, "sample")}.`,
      hides && "A ? is a number that may be the program's data."].filter(Boolean).join(" ");
  }

  /** @param {{code?: number, offset?: number}} target @param {number} code @param {State} state */
  follow({code: to = 0, offset}, code, state) {
    const index = to === code ? state.function : this.profile.data.codes[to].function;
    this.change({function: index, code: to, offset});
  }

  /** @param {ListingRow} row @param {number} self @param {number} inCalls @param {number} most
   * @param {(target: {code?: number, offset?: number}) => void} follow */
  row([kind, text, offset, , , key], self, inCalls, most, follow) {
    if (kind !== "instruction") {
      return element("div", `row instruction ${kind === "source" ? "origin" : kind}`,
        shareCell(self), element("span"), element("span"), element("span", "text", text));
    }
    const [mnemonic] = text.split(" ", 1), target = this.profile.target(key);
    const isMarked = text.endsWith(SEVERAL_WAYS);
    const operands = element("span", target.code ? "leads" : "",
      text.slice(mnemonic.length + 1, isMarked ? -SEVERAL_WAYS.length : undefined));
    const mark = element("span", "faint", isMarked ? SEVERAL_WAYS : "");
    mark.title = "Some of these samples may belong to an instruction that leads here.";
    if (target.code) {
      operands.onclick = event => {
        event.stopPropagation();
        follow(target);
      };
    }
    return element("div", "row instruction machine",
      shareCell(self, most), shareCell(inCalls, most, "calls"),
      element("span", "number", offset.toString(16)),
      element("span", "text", element("span", "mnemonic", `${mnemonic} `.padEnd(8)), operands,
        mark));
  }
}
