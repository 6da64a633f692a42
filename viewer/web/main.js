// Holds the user's choices in one State, and redraws every part of the page when that changes.
/* global byId, count, Counts, DecompressionStream, Detail, element, Flame, Header, Profile, share,
   Table, Timeline, tip */

const TABS = {flame: "Flame graph", functions: "Functions", lines: "Lines", code: "Machine code",
  aborts: "JIT aborts", about: "Recording"};

class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {State} */
    this.defaults = {tab: "flame", from: 0, to: 0, category: 0, thread: "", label: "",
      machinery: profile.data.machinery, search: "", zoom: 0, function: -1, line: 0, lastLine: 0,
      code: 0, offset: -1};
    this.state = this.defaults;
    this.counts = new Counts(profile, this.state);
    this.counted = this.filters();

    const change = this.change.bind(this);
    this.header = new Header(profile, change, this.counts);
    this.timeline = new Timeline(profile, change);
    this.flame = new Flame(profile, change);
    this.table = new Table(profile, change);
    this.detail = new Detail(profile, change);
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.machinery = /** @type {HTMLInputElement} */ (byId("machinery"));
    this.tabs = Object.entries(TABS)
      .filter(([tab]) => tab !== "aborts" || profile.data.aborts.length).map(([tab, title]) => {
        const button = byId("tabs").appendChild(element("button", "", title));
        button.setAttribute("role", "tab");
        button.onclick = () => change({tab});
        return {tab, button};
      });
    this.listen();
  }

  listen() {
    this.search.oninput = () => this.change({search: this.search.value});
    this.machinery.onchange = () => this.change({machinery: +this.machinery.checked, zoom: 0});
    byId("unzoom").onclick = () => this.change({zoom: 0});
    addEventListener("popstate", () => this.restore());
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.show();
    addEventListener("keydown", event => {
      const {search, zoom} = this.state, typing = event.target === this.search;
      if (event.key === "/" && !typing) {
        event.preventDefault();
        this.search.select();
      } else if (event.key === "Escape") {
        this.search.blur();
        this.change(search || typing ? {search: ""} : zoom ? {zoom: 0} : {function: -1});
      }
    });
  }

  filters() {
    const {from, to, category, thread, label, machinery} = this.state;
    return JSON.stringify([from, to, category, thread, label, machinery]);
  }

  /** Choosing a function forgets the line and the code, unless they come with it.
   * @param {Partial<State>} changes */
  change(changes) {
    const within = "function" in changes ? {line: 0, lastLine: 0, code: 0, offset: -1} : {};
    this.state = {...this.state, ...within, ...changes};
    const defaults = /** @type {Record<string, any>} */ (this.defaults);
    const address = `#${new URLSearchParams(Object.entries(this.state)
      .filter(([name, value]) => value !== defaults[name]).map(([name, v]) => [name, `${v}`]))}`;
    try {
      if ("search" in changes) history.replaceState(null, "", address);
      else if (address !== (location.hash || "#")) history.pushState(null, "", address);
    } catch (_) {
      // A sandboxed frame has no history, and some browsers limit how fast it grows.
    }
    this.show();
  }

  /** Takes the state from the URL, which may have been meant for another profile. */
  restore() {
    const given = new URLSearchParams(location.hash.slice(1)), {data, periods} = this.profile;
    /** @type {Record<string, any>} */
    const state = {...this.defaults};
    for (const [name, value] of Object.entries(state)) {
      const text = given.get(name);
      if (text !== null && typeof value === "string") state[name] = text;
      else if (/^\d+$/.test(text || "")) state[name] = Number(text);
    }
    const fits = this.tabs.some(({tab}) => tab === state.tab) && data.codes[state.code] &&
      (state.function < 0 || data.functions[state.function]) &&
      state.from <= state.to && state.to <= periods;
    this.state = fits ? /** @type {State} */ (state) : this.defaults;
    return this.show();
  }

  /** Marks the functions that the search finds, and says how much time is under them. */
  showFlame() {
    const {counts, profile} = this, search = this.state.search.toLowerCase();
    const matches = !search ? null : profile.data.functions.map((facts, index) =>
      facts && `${facts.name} ${profile.where(index)}`.toLowerCase().includes(search));
    this.flame.show(counts, this.state, matches);
    if (!matches) return "";
    const [weight] = counts.callTotals(node => matches[counts.tree.functions[node]] ? 0 : -1);
    return weight ? `${share(counts.percent(weight))} of the time is in these` : "No match";
  }

  showTable() {
    const {tab, search} = this.state, rows = this.table.show(this.counts, this.state);
    if (tab === "aborts") return "Share: the interpreter's in the function, unfiltered";
    const self = rows.reduce((sum, row) => sum + row.self, 0);
    return search ? `${count(rows.length)} found, ${share(self)} self` : "";
  }

  async show() {
    const {state} = this, {tab} = state, isTable = tab !== "flame" && tab !== "about";
    byId("page").setAttribute("aria-busy", "true");
    if (this.counted !== this.filters()) this.counts = new Counts(this.profile, state);
    this.counted = this.filters();
    tip.hide();
    for (const own of this.tabs) own.button.setAttribute("aria-selected", `${own.tab === tab}`);
    byId("flame").hidden = tab !== "flame";
    byId("table").hidden = !isTable;
    byId("about").hidden = tab !== "about";
    byId("unzoom").hidden = tab !== "flame" || !state.zoom;
    byId("hint").hidden = tab !== "flame" || state.function >= 0 || !this.counts.wholeSamples;
    byId("machinery-label").hidden = tab !== "flame" && tab !== "functions";
    this.machinery.checked = Boolean(state.machinery);
    if (this.search.value !== state.search) this.search.value = state.search;
    this.header.show(this.counts, state);
    this.timeline.show(this.counts, state);
    const detail = this.detail.show(this.counts, state);
    byId("matches").textContent =
      isTable ? this.showTable() : tab === "flame" ? this.showFlame() : "";
    await detail;
    if (state === this.state) byId("page").setAttribute("aria-busy", "false");
  }
}

Profile.open().then(profile => {
  byId("page").hidden = false;
  byId("status").hidden = true;
  return new Page(profile).restore();
}).catch(error => {
  byId("page").hidden = true;
  byId("status").hidden = false;
  byId("status").textContent = typeof DecompressionStream === "undefined"
    ? "This page needs a newer browser: Chrome 86, Firefox 113 or Safari 16.4."
    : `This page is damaged, perhaps cut short: ${error}`;
});
