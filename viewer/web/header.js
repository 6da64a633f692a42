// What was recorded, the notes, and the controls for the filters.
/* global byId, count, element, percent, plural, seconds, share, swatch */
/* exported Header */

class Header {
  /** @param {Profile} profile @param {Change} change @param {Counts} all without filters */
  constructor(profile, change, all) {
    this.profile = profile;
    this.all = all;
    const {info: [info], notes, filters, categories} = profile.data;
    const command = profile.data.command || "A profile";
    document.title = `${command} – vmscope`;
    byId("command").textContent = byId("command").title = command;
    const time = `${seconds(all.whole / 1e6)} of ${info.mode === "cpu" ? "CPU" : "threads'"} time`;
    byId("facts").textContent = [info.vm, plural(all.wholeSamples, "sample"), time, info.started,
      filters && `only ${filters}`].filter(Boolean).join(" · ");
    byId("notes").append(...notes.map(note => element("li", "", note)));
    byId("notes").hidden = !notes.length;
    byId("about").append(element("dl", "", ...Object.entries(info)
      .flatMap(([name, value]) => value === null ? [] : Header.fact(name, value))));

    ["compiles", "flushes"].forEach((column, i) => byId("marks").children[i]
      .toggleAttribute("hidden", !profile.data.timeline.some(row => row[column])));
    this.chips = [...categories.keys()].filter(category => all.categories[category])
      .sort((a, b) => all.categories[b] - all.categories[a]).map(category => {
        const figure = element("span", "faint"), name = categories[category];
        const button = element("button", "", swatch(name), name, figure);
        button.title = "Count only the samples in this category";
        button.onclick = () =>
          change({category: button.getAttribute("aria-pressed") === "true" ? 0 : category});
        return {category, button, figure};
      });
    byId("categories").append(...this.chips.map(({button}) => button));
    this.thread = Header.select("thread", "All threads", this.threads(), 2,
      thread => change({thread}));
    this.label = Header.select("label", "Any label", this.labels(), 1, label => change({label}));
    byId("reset").onclick = () => change({from: 0, to: 0, category: 0, thread: "", label: ""});
  }

  /** @param {string} name a column of the view `info` @param {string | number} value */
  static fact(name, value) {
    const [, words, unit] = /^(.*?)(?:_(seconds|percent))?$/.exec(name) || [];
    const text = typeof value === "string" ? value
      : unit === "seconds" ? seconds(value, 0.001) : unit ? share(value) : count(value);
    return [element("dt", "", words.replace(/_/g, " ")), element("dd", "", text)];
  }

  /** @param {string} id @param {string} any the choice that is no filter
   * @param {{text: string, value: string, weight: number}[]} choices
   * @param {number} least how many make it worth showing @param {(value: string) => void} choose */
  static select(id, any, choices, least, choose) {
    const select = /** @type {HTMLSelectElement} */ (byId(id));
    select.append(new Option(any, ""));
    for (const {text, value} of choices) select.append(new Option(text, value));
    select.hidden = choices.length < least;
    select.onchange = () => choose(select.value);
    return select;
  }

  /** @param {Map<string, {text: string, weight: number}>} choices by value */
  ranked(choices) {
    return [...choices].sort((a, b) => b[1].weight - a[1].weight).map(([value, {text, weight}]) =>
      ({value, weight, text: `${text} · ${share(this.all.percent(weight))}`}));
  }

  threads() {
    const {threads, tallies} = this.profile.data, byThread = new Map(), byProcess = new Map();
    const {weights} = this.all.sum(threads.length, tally => tallies.thread[tally]);
    threads.forEach((thread, index) => {
      if (!thread) return;
      byThread.set(`${index}`, {text: `${thread.name} ${thread.tid}`, weight: weights[index]});
      const {weight = 0} = byProcess.get(`p${thread.pid}`) || {};
      byProcess.set(`p${thread.pid}`,
        {text: `process ${thread.process} ${thread.pid}`, weight: weight + weights[index]});
    });
    const differs = byProcess.size > 1 && byProcess.size < byThread.size;
    return [...differs ? this.ranked(byProcess) : [], ...this.ranked(byThread)];
  }

  labels() {
    const {labels, tallies} = this.profile.data, byName = new Map();
    const sets = labels.reduce((most, {set}) => Math.max(most, set), 0) + 1;
    const {weights} = this.all.sum(sets, tally => tallies.labels[tally]);
    for (const {name, set} of labels) {
      const {weight = 0} = byName.get(name) || {};
      byName.set(name, {text: name, weight: weight + weights[set]});
    }
    return this.ranked(byName);
  }

  /** @param {Counts} counts @param {State} state */
  show(counts, state) {
    const whole = counts.categories.reduce((sum, weight) => sum + weight, 0);
    for (const {category, button, figure} of this.chips) {
      figure.textContent = share(percent(counts.categories[category], whole));
      button.setAttribute("aria-pressed", `${category === state.category}`);
    }
    this.thread.value = state.thread;
    this.label.value = state.label;
    const [from, to] = [this.profile.time(state.from), this.profile.time(state.to)];
    const step = this.profile.time(1) - this.profile.time(0);
    byId("selection").textContent =
      `${state.to ? `${seconds(from, step)} to ${seconds(to, step)}: ` : ""}` +
      `${plural(counts.wholeSamples, "sample")}, ${share(this.all.percent(counts.whole))} of all` +
      (counts.wholeSamples && counts.wholeSamples < this.profile.data.few
        ? ". Too few samples to trust these shares" : "");
    byId("selection").hidden = byId("reset").hidden = !counts.filtered;
    byId("marks").hidden = counts.filtered;
  }
}
