// Each period's time by category, with what the JIT did. Dragging over it chooses a time.
/* global byId, colour, element, legend, plural, prepareCanvas, seconds, tip */
/* exported Timeline */

class Timeline {
  /** @param {Profile} profile @param {Change} change */
  constructor(profile, change) {
    this.profile = profile;
    this.canvas = byId("timeline");
    /** @type {Counts | undefined} */
    this.counts = undefined;
    this.range = [0, 0];
    /** @type {{period: number, x: number} | undefined} where a drag began */
    this.anchor = undefined;

    this.canvas.onpointerdown = event => {
      if (event.button) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.anchor = {period: this.periodAt(event), x: event.clientX};
    };
    this.canvas.onpointermove = event => {
      if (this.anchor) this.range = this.dragged(event);
      this.draw();
      this.explain(event);
    };
    this.canvas.onpointerup = event => {
      if (!this.anchor) return;
      const [from, to] = this.dragged(event);
      this.anchor = undefined;
      change({from, to});
    };
    this.canvas.onpointercancel = () => (this.anchor = undefined);
    this.canvas.onpointerleave = tip.hide;
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** @param {Counts} counts @param {State} state */
  show(counts, state) {
    this.counts = counts;
    this.range = [state.from, state.to];
    this.canvas.hidden = !this.profile.periods;
    this.draw();
  }

  /** @param {MouseEvent} event */
  periodAt(event) {
    const {left, width} = this.canvas.getBoundingClientRect();
    const {timeline, joined} = this.profile.data;
    const period = Math.floor((event.clientX - left) / width * timeline.length / joined);
    return Math.max(0, Math.min(period, this.profile.periods - 1));
  }

  /** A click that does not move chooses the whole time.
   * @param {MouseEvent} event */
  dragged(event) {
    if (!this.anchor || Math.abs(event.clientX - this.anchor.x) < 3) return [0, 0];
    const ends = [this.anchor.period, this.periodAt(event)];
    return [Math.min(...ends), Math.max(...ends) + 1];
  }

  /** @param {number} period @param {string} column */
  events(period, column) {
    const {timeline, joined} = this.profile.data;
    const rows = timeline.slice(period * joined, (period + 1) * joined);
    return rows.reduce((sum, row) => sum + row[column], 0);
  }

  /** @param {MouseEvent} event */
  explain(event) {
    if (!this.counts || this.anchor) return tip.hide();
    const {profile, counts: {periods}} = this, period = this.periodAt(event);
    const [from, to] = [profile.time(period), profile.time(period + 1)];
    const events = [["compiles", "compiled"], ["aborts", "aborted"], ["flushes", "flushed"]]
      .filter(([column]) => this.events(period, column))
      .map(([column, word]) => `${this.events(period, column)} ${word}`);
    tip.show(event,
      element("div", "",
        element("b", "", `${seconds(from, to - from)} to ${seconds(to, to - from)}`),
        ` · ${plural(periods.samples[period], "sample")}`),
      legend(profile.data.categories, periods.byCategory(period)),
      element("div", "", events.length ? `JIT, unfiltered: ${events.join(", ")}` : ""),
      element("div", "faint", "Drag to choose a time"));
  }

  draw() {
    if (!this.counts || !this.profile.periods) return;
    const {pen, width, height} = prepareCanvas(this.canvas);
    const {profile, counts: {periods}} = this, {categories, timeline, joined} = profile.data;
    const floor = height - 22, colours = categories.map(colour);
    /** @param {number} period */
    const x = period => Math.round(Math.min(period * joined / timeline.length, 1) * width);
    /** @param {number} period */
    const length = period => profile.time(period + 1) - profile.time(period);
    const most = Math.max(...periods.weights.map((weight, period) => weight / length(period)));
    const gap = x(1) > 4 ? 1 : 0;
    for (let period = 0; period < profile.periods; period++) {
      const left = x(period), size = x(period + 1) - left - gap;
      let y = floor;
      periods.byCategory(period).forEach((weight, category) => {
        if (!weight) return;
        const tall = weight / length(period) / most * floor;
        pen.fillStyle = colours[category];
        pen.fillRect(left, y -= tall, size, tall);
      });
      const flushed = this.events(period, "flushes");
      pen.fillStyle = colour(flushed ? "ink" : "compiler");
      if (flushed || this.events(period, "compiles")) pen.fillRect(left, floor + 2, size, 3);
    }
    this.drawAxis(pen, width, floor + 14);

    const [from, to] = this.range;
    if (!to) return;
    pen.fillStyle = colour("paper");
    pen.globalAlpha = 0.7;
    pen.fillRect(0, 0, x(from), floor + 6);
    pen.fillRect(x(to), 0, width, floor + 6);
    pen.globalAlpha = 1;
    pen.strokeStyle = colour("accent");
    pen.lineWidth = 2;
    pen.strokeRect(x(from) + 1, 1, x(to) - x(from) - 2, floor - 1);
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} width @param {number} y */
  drawAxis(pen, width, y) {
    const start = this.profile.time(0), span = this.profile.time(this.profile.periods) - start;
    const least = span * 100 / width, power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find(factor => factor * power >= least) || 10);
    pen.font = `11px ${colour("sans")}`;
    pen.fillStyle = colour("faint");
    for (let i = Math.ceil(start / step); step > 1e-7 && i * step <= start + span; i++) {
      const x = Math.round((i * step - start) / span * width), text = seconds(i * step, step);
      if (x + 4 + pen.measureText(text).width > width) break;
      pen.fillRect(x, y - 7, 1, 11);
      pen.fillText(text, x + 4, y);
    }
  }
}
