// Adds up the samples that pass the user's filters. The results must equal those of the views in
// analysis/views; tests/hosts/test_web_page.py compares every row.
/* global percent */
/* exported Counts, mostOf */

/** The index of the greatest value.
 * @param {ArrayLike<number>} values */
function mostOf(values) {
  let most = 0;
  for (let i = 1; i < values.length; i++) if (values[i] > values[most]) most = i;
  return most;
}

/** Weights and samples by some key, with the weights also by category. */
class Sums {
  /** @param {number} size @param {number} categories */
  constructor(size, categories) {
    this.categories = categories;
    this.weights = new Float64Array(size);
    this.samples = new Float64Array(size);
    this.split = new Float32Array(size * categories);
  }

  /** @param {number} key */
  byCategory(key) {
    return Array.from(this.split.subarray(key * this.categories, (key + 1) * this.categories));
  }

  /** Turns the nodes' own sums into those of their subtrees.
   * @param {Tree} tree */
  accumulate(tree) {
    const {weights, samples, split, categories} = this;
    for (let node = tree.size - 1; node > 0; node--) {
      if (!samples[node]) continue;
      const parent = tree.parents[node];
      weights[parent] += weights[node];
      samples[parent] += samples[node];
      for (let i = 0; i < categories; i++) {
        split[parent * categories + i] += split[node * categories + i];
      }
    }
    return this;
  }
}

class Counts {
  /** @param {Profile} profile @param {State} state */
  constructor(profile, state) {
    const {entries, tallies, categories} = profile.data;
    this.profile = profile;
    this.tree = profile.callTree(state.machinery);
    this.weights = new Float64Array(tallies.stack.length);
    this.samples = new Float64Array(tallies.stack.length);
    this.whole = this.wholeSamples = 0;
    this.filtered = Boolean(state.to || state.category || state.thread || state.label);
    /** @type {Map<string, any>} */
    this.known = new Map();

    // The timeline ignores the filter on time, and the categories' buttons the filter on category.
    this.periods = new Sums(profile.periods, categories.length);
    this.categories = categories.map(() => 0);

    const passes = Counts.byThreadAndLabel(profile.data, state);
    const to = state.to || profile.periods;
    for (let i = 0; i < entries.tally.length; i++) {
      const tally = entries.tally[i], period = entries.period[i], weight = entries.weight[i];
      if (!passes[tally]) continue;
      const category = tallies.category[tally];
      const inTime = period >= state.from && period < to;
      if (inTime) this.categories[category] += weight;
      if (state.category && category !== state.category) continue;
      this.periods.weights[period] += weight;
      this.periods.samples[period] += entries.samples[i];
      this.periods.split[period * categories.length + category] += weight;
      if (!inTime) continue;
      this.weights[tally] += weight;
      this.samples[tally] += entries.samples[i];
      this.whole += weight;
      this.wholeSamples += entries.samples[i];
    }
  }

  /** @param {Data} data @param {State} state */
  static byThreadAndLabel({threads, labels, tallies}, state) {
    const chosen = threads.map((thread, index) =>
      thread && ["", `${index}`, `p${thread.pid}`].includes(state.thread));
    const sets = new Set(labels.filter(({name}) => name === state.label).map(({set}) => set));
    return tallies.thread.map((thread, tally) =>
      chosen[thread] && (!state.label || sets.has(tallies.labels[tally])));
  }

  /** @param {number} weight */
  percent(weight) {
    return percent(weight, this.whole);
  }

  /** Computes a result when it is first asked for, and caches it.
   * @template T @param {string} name @param {() => T} compute @returns {T} */
  once(name, compute) {
    if (!this.known.has(name)) this.known.set(name, compute());
    return this.known.get(name);
  }

  /** @param {number} size @param {(tally: number) => number} keyOf -1 for none */
  sum(size, keyOf) {
    const {tallies, categories} = this.profile.data;
    const sums = new Sums(size, categories.length);
    for (let tally = 1; tally < this.samples.length; tally++) {
      const key = this.samples[tally] ? keyOf(tally) : -1;
      if (key < 0) continue;
      sums.weights[key] += this.weights[tally];
      sums.samples[key] += this.samples[tally];
      sums.split[key * categories.length + tallies.category[tally]] += this.weights[tally];
    }
    return sums;
  }

  /** Self and total for each node of the call tree. */
  nodes() {
    const own = () => this.sum(this.tree.size, tally => this.tree.nodeOfTally[tally]);
    return this.once("nodes", () => ({self: own(), total: own().accumulate(this.tree)}));
  }

  /** Totals by a key of the frames in the stacks.
   * @param {number} size @param {(frame: number) => number} keyOf */
  frameTotals(size, keyOf) {
    const {stacks, data} = this.profile;
    const totals = this.once("stacks", () => {
      const sums = new Float64Array(stacks.size);
      this.weights.forEach((weight, tally) => (sums[stacks.nodeOfTally[tally]] += weight));
      for (let node = stacks.size - 1; node > 0; node--) sums[stacks.parents[node]] += sums[node];
      return sums;
    });
    return stacks.addUp(totals, size, node => keyOf(data.stacks.frame[node]));
  }

  /** Totals by a key of the call tree's nodes.
   * @param {(node: number) => number} keyOf */
  callTotals(keyOf) {
    return this.tree.addUp(this.nodes().total.weights, this.profile.data.functions.length, keyOf);
  }

  /** The frame in which a tally's samples fell.
   * @param {number} tally */
  frameOf(tally) {
    const {stacks, tallies} = this.profile.data;
    return stacks.frame[tallies.stack[tally]];
  }

  /** The function whose own time a tally is.
   * @param {number} tally */
  functionOf(tally) {
    return this.tree.functions[this.tree.nodeOfTally[tally]];
  }

  functions() {
    return this.once("functions", () => ({
      self: this.sum(this.profile.data.functions.length, tally => this.functionOf(tally)),
      total: this.callTotals(node => this.tree.functions[node]),
    }));
  }

  /** Self and total by a key, which is 0 where it is not known. A sample may be charged to a key
   * that none of its frames has, and then counts for that key's total too.
   * @param {number} size @param {(tally: number) => number} keyOf
   * @param {number[]} keys by frame */
  rank(size, keyOf, keys) {
    const self = this.sum(size, keyOf), totals = this.frameTotals(size, frame => keys[frame] || -1);
    return {self, total: totals.map((total, key) => Math.max(total, self.weights[key]))};
  }

  lines() {
    const {places, tallies, frames} = this.profile.data;
    return this.once("lines", () =>
      this.rank(places.line.length, tally => tallies.place[tally], frames.place));
  }

  code() {
    const {codes, groups, frames, tallies} = this.profile.data;
    return this.once("code", () =>
      this.rank(codes.length + groups.length, tally => tallies.codeOrGroup[tally],
        frames.code.map((code, frame) => frames.isGrouped[frame] ? 0 : code)));
  }
}
