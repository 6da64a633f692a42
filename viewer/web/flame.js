// The flame graph, with callers above. D3 lays out the frames that are wide enough to see.
//
// A frame has the tint of the category that most of its time is in, and its lower edge divides that
// time exactly among the categories.
/* global byId, colour, d3, element, legend, mostOf, plural, prepareCanvas, share, tip */
/* exported Flame */

const FRAME_HEIGHT = 21, EDGE_HEIGHT = 3;
const LEAST_FRAME_WIDTH = 1.5, LEAST_LABEL_WIDTH = 26;

class Flame {
  /** @param {Profile} profile @param {Change} change */
  constructor(profile, change) {
    this.profile = profile;
    this.box = byId("flame");
    this.canvas = byId("flame-canvas");
    /** @type {{counts: Counts, state: State, matches: boolean[] | null} | undefined} */
    this.shown = undefined;
    /** @type {Box[][]} by depth */
    this.rows = [];
    this.cursor = 0; // the node that was last clicked, from which the keys move

    /** @param {number} node */
    const choose = node => {
      if (!this.shown) return;
      this.cursor = node;
      change({function: node ? this.shown.counts.tree.functions[node] : -1});
    };
    // The first click of two may open a pane under the pointer, so the second can land anywhere.
    let clicked = false;
    this.canvas.onclick = event => {
      const box = this.boxAt(event);
      if (box) choose(box.data);
      clicked = Boolean(box);
    };
    addEventListener("mousedown", event => {
      if (event.detail !== 2) clicked = false;
      if (clicked) event.preventDefault();
    }, true);
    addEventListener("click", event => {
      if (!clicked || event.detail !== 2) return;
      event.stopPropagation();
      change({zoom: this.cursor});
    }, true);
    this.canvas.onmousemove = event => this.explain(event);
    this.canvas.onmouseleave = tip.hide;
    this.box.onkeydown = event => {
      if (event.key === "Enter") return change({zoom: this.cursor});
      const next = event.altKey ? undefined : this.neighbour(event.key);
      if (!next) return;
      event.preventDefault();
      choose(next.data);
      this.reveal();
    };
    this.box.onscroll = () => this.draw();
    new ResizeObserver(() => {
      this.layOut();
      this.reveal();
    }).observe(this.box);
  }

  /** @param {Counts} counts @param {State} state @param {boolean[] | null} matches by function */
  show(counts, state, matches) {
    if (this.shown && this.shown.counts.tree !== counts.tree) this.cursor = 0;
    const zoomed = this.shown && this.shown.state.zoom !== state.zoom;
    this.shown = {counts, state, matches};
    this.layOut();
    if (zoomed && state.zoom) this.box.scrollTop = (this.depthOf(state.zoom) - 2) * FRAME_HEIGHT;
    else if (zoomed) this.reveal();
  }

  /** Its row, or 0 if it is not drawn.
   * @param {number} node */
  depthOf(node) {
    return Math.max(0, this.rows.findIndex(row => row.some(box => box.data === node)));
  }

  /** Scrolls until the frame at the cursor, and a few of those that it calls, are visible. */
  reveal() {
    if (!this.cursor) return;
    const top = this.depthOf(this.cursor) * FRAME_HEIGHT, {scrollTop, clientHeight} = this.box;
    const least = top + 4 * FRAME_HEIGHT - clientHeight;
    this.box.scrollTop = Math.min(Math.max(scrollTop, least), top - FRAME_HEIGHT);
  }

  layOut() {
    if (!this.shown || this.box.hidden) return;
    const {counts, state} = this.shown, {tree} = counts, {weights} = counts.nodes().total;
    const root = weights[state.zoom] ? state.zoom : 0, width = this.box.clientWidth;
    const least = weights[root] * LEAST_FRAME_WIDTH / width;
    const top = d3.hierarchy(root, node => tree.children(node)
      .filter(child => weights[child] > least).sort((a, b) => weights[b] - weights[a]));
    d3.partition().size([width, 1])(top.each(box => (box.value = weights[box.data])));

    this.rows = [];
    for (let node = root; node;) {
      node = tree.parents[node];
      this.rows.push([{...top, data: node, depth: -1}]);
    }
    const above = this.rows.reverse().length;
    for (const box of top.descendants()) {
      (this.rows[above + box.depth] || (this.rows[above + box.depth] = [])).push(box);
    }
    byId("flame-extent").style.height = `${(this.rows.length + 0.5) * FRAME_HEIGHT}px`;
    this.draw();
  }

  draw() {
    if (!this.shown || this.box.hidden) return;
    const full = (this.rows.length + 0.5) * FRAME_HEIGHT;
    this.canvas.style.height = `${Math.min(this.box.clientHeight, full)}px`;
    const {pen, height} = prepareCanvas(this.canvas), {scrollTop} = this.box;
    const palette = Object.fromEntries(["plain", "ink", "faint", "tint"]
      .concat(this.profile.data.categories).map(name => [name, colour(name)]));
    pen.font = `12px ${colour("sans")}`;
    const first = Math.max(0, Math.floor(scrollTop / FRAME_HEIGHT) - 1);
    this.rows.slice(first, first + height / FRAME_HEIGHT + 3).forEach((row, i) => {
      const y = (first + i) * FRAME_HEIGHT - scrollTop;
      for (const box of row) this.drawBox(pen, palette, box, y);
    });
  }

  /** @param {CanvasRenderingContext2D} pen @param {Record<string, string>} palette
   * @param {Box} box @param {number} y */
  drawBox(pen, palette, box, y) {
    if (!this.shown) return;
    const {counts, state, matches} = this.shown, {categories, functions} = this.profile.data;
    const {self, total} = counts.nodes(), node = box.data, index = counts.tree.functions[node];
    const x = Math.round(box.x0), width = Math.max(1, Math.round(box.x1) - x - 1);
    const height = FRAME_HEIGHT - 1, split = total.byCategory(node);
    const plain = !node || box.depth < 0 || (matches && !matches[index]);
    pen.fillStyle = palette[plain ? "plain" : categories[mostOf(split)]];
    pen.globalAlpha = plain ? 1 : Number(palette.tint);
    pen.fillRect(x, y, width, height);
    pen.globalAlpha = 1;
    let left = x;
    split.forEach((weight, category) => {
      const size = plain ? 0 : width * weight / box.value;
      pen.fillStyle = palette[categories[category]];
      if (size) pen.fillRect(left, y + height - EDGE_HEIGHT, size, EDGE_HEIGHT);
      left += size;
    });
    if (node && index === state.function) {
      pen.strokeStyle = palette.ink;
      const inset = (pen.lineWidth = node === this.cursor ? 2 : 1) / 2;
      pen.strokeRect(x + inset, y + inset, width - 2 * inset, height - 2 * inset);
    }
    if (width > LEAST_LABEL_WIDTH) {
      const name = node ? functions[index].name : `all (${plural(total.samples[0], "sample")})`;
      const where = node ? this.profile.where(index) : "", middle = y + height / 2 - 0.5;
      pen.fillStyle = palette[plain ? "faint" : "ink"];
      pen.fillText(Flame.fit(pen, name, width - 7), x + 4, middle);
      const after = pen.measureText(name).width + 12;
      pen.globalAlpha = 0.6;
      if (after + pen.measureText(where).width + 4 < width && !name.includes(where)) {
        pen.fillText(where, x + after, middle);
      }
      pen.globalAlpha = 1;
    }
    if (box.depth < 0) return;

    // The calls that are too narrow to draw get a grey box, or they would look like self time.
    const called = box.x1 - self.weights[node] * (box.x1 - box.x0) / box.value;
    const drawn = box.children ? box.children[box.children.length - 1].x1 : box.x0;
    pen.fillStyle = palette.plain;
    if (called - drawn > 2) pen.fillRect(drawn, y + FRAME_HEIGHT, called - drawn - 1, height);
  }

  /** @param {CanvasRenderingContext2D} pen @param {string} name @param {number} room */
  static fit(pen, name, room) {
    const letters = Array.from(name.slice(0, room / 2));
    let text = letters.join("");
    for (let size; (size = pen.measureText(text).width) > room && letters.length;) {
      letters.length = Math.min(letters.length - 1, Math.ceil(letters.length * room / size));
      text = letters.length ? `${letters.join("")}…` : "";
    }
    return text;
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.box.scrollTop) / FRAME_HEIGHT)] || [];
    return row.find(box => box.x0 <= event.offsetX && event.offsetX < box.x1);
  }

  /** The frame to which an arrow key leads.
   * @param {string} key */
  neighbour(key) {
    const depth = this.depthOf(this.cursor), row = this.rows[depth];
    const at = Math.max(0, row.findIndex(box => box.data === this.cursor));
    const {parent, children = []} = row[at];
    if (key === "ArrowUp") return depth ? parent || this.rows[depth - 1][0] : undefined;
    if (key === "ArrowDown") return row[at].depth < 0 ? this.rows[depth + 1][0] : children[0];
    return row[at + Number({ArrowLeft: -1, ArrowRight: 1}[key])];
  }

  /** @param {MouseEvent} event */
  explain(event) {
    const box = this.boxAt(event);
    this.canvas.style.cursor = box ? "pointer" : "";
    if (!box || !box.data || !this.shown) return tip.hide();
    const {counts} = this.shown, {self, total} = counts.nodes(), {data} = this.profile;
    const node = box.data, index = counts.tree.functions[node];
    tip.show(event,
      element("div", "", element("b", "", data.functions[index].name.slice(0, 400)), " ",
        element("span", "faint", this.profile.where(index))),
      element("div", "", `${share(counts.percent(total.weights[node]))} total · ` +
        `${share(counts.percent(self.weights[node]))} self · ` +
        plural(total.samples[node], "sample")),
      legend(data.categories, total.byCategory(node)),
      element("div", "faint", "Click for source and instructions, double-click to zoom"));
  }
}
