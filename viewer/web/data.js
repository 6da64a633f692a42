// Unpacks the profile that is embedded in the page, and builds its call trees.
/* global DecompressionStream */
/* exported Profile */

/** A tree in arrays. A parent has a lower index than its children. Node 0 is above the roots. */
class Tree {
  /** @param {number[]} parents @param {number[]} nodeOfTally
   * @param {number[]} functions by node */
  constructor(parents, nodeOfTally, functions) {
    this.parents = parents;
    this.nodeOfTally = nodeOfTally;
    this.functions = functions;
    this.size = parents.length;

    // In `order`, each node is followed by the rest of its subtree, which has `sizes` nodes.
    this.sizes = new Int32Array(this.size).fill(1);
    for (let node = this.size - 1; node > 0; node--) this.sizes[parents[node]] += this.sizes[node];
    this.order = new Int32Array(this.size);
    this.positions = new Int32Array(this.size);
    const used = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const parent = parents[node];
      this.positions[node] = this.positions[parent] + 1 + used[parent];
      this.order[this.positions[node]] = node;
      used[parent] += this.sizes[node];
    }
  }

  /** @param {number} node */
  children(node) {
    const found = [];
    const end = this.positions[node] + this.sizes[node];
    for (let at = this.positions[node] + 1; at < end; at += this.sizes[this.order[at]]) {
      found.push(this.order[at]);
    }
    return found;
  }

  /** Adds up the nodes' totals by key. A sample counts once for a key, even under recursion.
   * @param {Float64Array} totals by node @param {number} keyCount
   * @param {(node: number) => number} keyOf -1 for none */
  addUp(totals, keyCount, keyOf) {
    const sums = new Float64Array(keyCount);
    const coveredUntil = new Int32Array(keyCount);
    for (let at = 1; at < this.size; at++) {
      const node = this.order[at];
      if (!totals[node]) {
        at += this.sizes[node] - 1;
        continue;
      }
      const key = keyOf(node);
      if (key < 0 || at < coveredUntil[key]) continue;
      sums[key] += totals[node];
      coveredUntil[key] = at + this.sizes[node];
    }
    return sums;
  }
}

/** @type {Map<number, Promise<any>>} */
const unpackedParts = new Map();

/** @param {number} number counted from 1; 0 is the last part */
function unpack(number) {
  if (!unpackedParts.has(number)) {
    const parts = document.querySelectorAll("script.part");
    const text = atob(parts[(number || parts.length) - 1].textContent || "");
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const packed = /** @type {ReadableStream} */ (new Response(bytes).body);
    const json = packed.pipeThrough(new DecompressionStream("gzip"));
    unpackedParts.set(number, new Response(json).json());
  }
  return unpackedParts.get(number);
}

class Profile {
  static async open() {
    /** @type {Data} */
    const data = await unpack(0);
    const {frames, places, stacks, calls, tallies, entries} = data;
    for (const table of [frames, places, stacks, calls, tallies, entries]) {
      for (const column of Object.values(table)) {
        for (let i = 1; i < column.length; i++) column[i] += column[i - 1];
      }
    }
    return new Profile(data);
  }

  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.periods = Math.ceil(data.timeline.length / data.joined);
    this.stacks = new Tree(data.stacks.parent, data.tallies.stack,
      data.stacks.frame.map(frame => data.frames.function[frame]));
    this.calls = new Tree(data.calls.parent, data.tallies.call, data.calls.function);
    /** @type {Tree | undefined} */
    this.allCalls = undefined;
  }

  /** @param {number} machinery whether the VM's own frames are wanted */
  callTree(machinery) {
    if (!machinery) return this.calls;
    if (this.allCalls) return this.allCalls;
    const parents = [0], functions = [0], nodes = [0], known = new Map();
    for (let stack = 1; stack < this.stacks.size; stack++) {
      const parent = nodes[this.stacks.parents[stack]];
      const key = parent * this.data.functions.length + this.stacks.functions[stack];
      if (!known.has(key)) {
        known.set(key, parents.push(parent) - 1);
        functions.push(this.stacks.functions[stack]);
      }
      nodes.push(known.get(key));
    }
    this.allCalls = new Tree(parents, this.data.tallies.stack.map(at => nodes[at]), functions);
    return this.allCalls;
  }

  /** When a period begins, in seconds.
   * @param {number} period */
  time(period) {
    const {timeline, joined} = this.data;
    if (period < this.periods) return Number(timeline[period * joined].from);
    return timeline.length ? Number(timeline[timeline.length - 1].to) : 0;
  }

  /** @param {number} index of a function @param {number} line @param {number} lastLine */
  place(index, line, lastLine = line) {
    const {shortFile, name} = this.data.functions[index];
    return `${shortFile || name}${line ? `:${line}` : ""}${lastLine > line ? `–${lastLine}` : ""}`;
  }

  /** Where a function is, in a few words.
   * @param {number} index */
  where(index) {
    const {file, library, part, line} = this.data.functions[index];
    return part || (file && !library) ? this.place(index, line) : library || "";
  }

  /** @param {number} index of a function @returns {Promise<(string | null)[]>} */
  async source(index) {
    const {part, source} = this.data.functions[index];
    return part ? (await unpack(part))[`source ${source}`] : [];
  }

  /** @param {number} index of some code @returns {Promise<ListingRow[]>} */
  async listing(index) {
    const {part, id} = this.data.codes[index];
    return part ? (await unpack(part))[`code ${id}`] : [];
  }

  /** What the key of a view's row opens, if the page has that.
   * @param {string | null} key @returns {{function?: number, code?: number, offset?: number}} */
  target(key) {
    const query = new URLSearchParams((key || "").split("?")[1]);
    for (const [kind, things] of this.byId()) {
      const index = things.get(Number(query.get(kind)));
      if (index) return kind === "code" ? {code: index, offset: Number(query.get("at"))}
        : {function: index};
    }
    return {};
  }

  /** @returns {[string, Map<number, number>][]} */
  byId() {
    /** @param {{id: number}[]} things */
    const index = things => new Map(things.map((thing, at) => [thing ? thing.id : 0, at]));
    if (!this.ids) {
      this.ids = [index(this.data.codes), index(this.data.functions)];
      for (const ids of this.ids) ids.delete(0);
    }
    return [["code", this.ids[0]], ["function", this.ids[1]]];
  }
}
