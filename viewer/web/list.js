// A list of any length, of which only the visible rows are in the document.
/* global element */
/* exported List */

class List {
  /** @param {HTMLElement} box */
  constructor(box) {
    this.box = box;
    this.extent = element("div", "extent");
    this.empty = element("div", "empty");
    box.append(this.extent, this.empty);
    this.size = 0;
    /** @type {(index: number) => HTMLElement} */
    this.makeRow = () => this.empty;
    this.shown = "";
    box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
  }

  rowHeight() {
    return parseFloat(getComputedStyle(this.box).getPropertyValue("--row"));
  }

  /** @param {number} size @param {(index: number) => HTMLElement} makeRow
   * @param {string} ifEmpty what to say instead of no rows */
  show(size, makeRow, ifEmpty) {
    this.size = size;
    this.makeRow = makeRow;
    this.empty.textContent = ifEmpty;
    this.empty.hidden = size > 0;
    this.extent.style.height = `${size * this.rowHeight()}px`;
    this.extent.style.paddingTop = "0";
    this.shown = "";
    this.draw();
  }

  draw() {
    const SPARE = 10, height = this.rowHeight(), {scrollTop, clientHeight} = this.box;
    const end = Math.min(this.size, Math.ceil((scrollTop + clientHeight) / height) + SPARE);
    const first = Math.max(0, Math.min(end, Math.floor(scrollTop / height) - SPARE));
    if (this.shown === `${first} ${end}`) return;
    this.shown = `${first} ${end}`;
    this.extent.style.paddingTop = `${first * height}px`;
    this.extent.replaceChildren(
      ...Array.from({length: end - first}, (_, i) => this.makeRow(first + i)));
  }

  /** Scrolls to a row, unless it is visible and `always` is false.
   * @param {number} index @param {boolean} always */
  reveal(index, always = false) {
    const height = this.rowHeight(), top = index * height, {scrollTop, clientHeight} = this.box;
    if (!always && top >= scrollTop && top + height <= scrollTop + clientHeight) return;
    this.box.scrollTop = Math.floor((top - clientHeight * 0.4) / height) * height;
    this.draw();
  }
}
