// The chosen function: its callers and callees, and its source beside its instructions.
/* global byId, element, InstructionsPane, plural, share, SourcePane */
/* exported Detail */

const MOST_CALLS = 50;

class Detail {
  /** @param {Profile} profile @param {Change} change */
  constructor(profile, change) {
    this.profile = profile;
    this.change = change;
    this.box = byId("detail");
    this.source = new SourcePane(profile, change);
    this.instructions = new InstructionsPane(profile, change);
    this.requests = 0; // so that a listing that was slow to unpack does not replace a later one

    byId("close").onclick = () => change({function: -1});
    const grip = byId("grip");
    grip.onpointerdown = event => grip.setPointerCapture(event.pointerId);
    grip.onpointermove = event => {
      if (!grip.hasPointerCapture(event.pointerId)) return;
      const height = this.box.getBoundingClientRect().bottom - event.clientY;
      this.box.style.setProperty("--detail-height", `${height}px`);
    };
  }

  /** @param {Counts} counts @param {State} state */
  async show(counts, state) {
    const request = ++this.requests, index = state.function;
    this.box.hidden = index < 0;
    if (index < 0) {
      this.source.function = -1;
      this.instructions.focus = "";
      return;
    }
    const choices = this.instructions.choices(counts, state);
    const code = state.code || (choices.length ? choices[0].code : 0);
    const [lines, listing] =
      await Promise.all([this.profile.source(index), this.profile.listing(code)]);
    if (request !== this.requests) return;

    const {self, total} = counts.functions(), {functions} = this.profile.data;
    byId("detail-name").textContent = byId("detail-name").title = functions[index].name;
    byId("detail-where").textContent = this.profile.where(index);
    byId("detail-shares").replaceChildren(...!total[index] ? [] : [
      element("b", "", share(counts.percent(self.weights[index]))), " self",
      element("span", "faint", ` (${plural(self.samples[index], "sample")}) · `),
      element("b", "", share(counts.percent(total[index]))), " total"]);
    const {parents, functions: of} = counts.tree;
    byId("calls").replaceChildren(
      ...this.calls("Called by", counts,
        node => parents[node] && of[node] === index ? of[parents[node]] : -1),
      ...this.calls("Calls", counts,
        node => parents[node] && of[parents[node]] === index ? of[node] : -1));
    this.source.show(counts, state, lines);
    this.instructions.show(counts, state, choices, listing);
  }

  /** @param {string} title @param {Counts} counts
   * @param {(node: number) => number} otherEnd the function there, or -1 */
  calls(title, counts, otherEnd) {
    const totals = counts.callTotals(otherEnd), {functions} = this.profile.data;
    const found = [...totals.keys()].filter(at => totals[at]).sort((a, b) => totals[b] - totals[a]);
    const buttons = found.slice(0, MOST_CALLS).map(index => {
      const button = element("button", "",
        element("span", "share", share(counts.percent(totals[index]))),
        element("span", "name", functions[index].name));
      button.title = `${functions[index].name} ${this.profile.where(index)}`;
      button.onclick = () => this.change({function: index});
      return button;
    });
    const more = found.length - buttons.length;
    if (more) buttons.push(element("h3", "", `and ${more} more`));
    return found.length ? [element("h3", "", title), ...buttons] : [];
  }
}
