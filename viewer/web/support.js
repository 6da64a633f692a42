// Elements, numbers and colours. A profile's text only ever becomes a text node or is drawn.
/* exported byId, element, percent, share, count, seconds, plural, colour, swatch, shareCell,
   prepareCanvas, tip, legend */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {number} part @param {number} whole */
function percent(part, whole) {
  return whole ? 100 * part / whole : 0;
}

/** @param {number} value a percentage */
function share(value) {
  return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
}

const COUNT_FORMAT = new Intl.NumberFormat("en");

/** @param {number} value */
function count(value) {
  return COUNT_FORMAT.format(value);
}

/** @param {number} value @param {string} noun */
function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value @param {number} step the least difference that must show */
function seconds(value, step = value / 100) {
  const digits = step > 0 ? Math.ceil(-Math.log10(step) - 1e-9) : 0;
  return `${value.toFixed(Math.min(Math.max(digits, 0), 6))} s`;
}

/** The value of a CSS variable, for a canvas, which cannot use the variable itself.
 * @param {string} name */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {string} category */
function swatch(category) {
  const made = element("span", "swatch");
  made.style.background = `var(--${category})`;
  return made;
}

/** A legend of the four categories with the most weight.
 * @param {string[]} names @param {number[]} weights */
function legend(names, weights) {
  const whole = weights.reduce((sum, weight) => sum + weight, 0);
  const order = [...names.keys()].filter(i => weights[i]).sort((a, b) => weights[b] - weights[a]);
  return element("div", "legend", ...order.slice(0, 4).map(i => element(
    "span", "", swatch(names[i]), ` ${names[i]} ${share(percent(weights[i], whole))}`)));
}

/** A cell with a percentage. The nearer that is to `most`, the stronger its background colour.
 * @param {number} value @param {number} most @param {string} hue */
function shareCell(value, most = 0, hue = "heat") {
  const cell = element("span", "share", value ? share(value) : "");
  if (value && most) cell.style.background = `rgba(var(--${hue}), ${0.08 + 0.6 * value / most})`;
  return cell;
}

/** Clears a canvas, and makes it sharp at its present size.
 * @param {HTMLElement} target */
function prepareCanvas(target) {
  const canvas = /** @type {HTMLCanvasElement} */ (target);
  const {clientWidth: width, clientHeight: height} = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return {pen, width, height};
}

const tip = {
  /** @param {MouseEvent} event @param {HTMLElement[]} lines */
  show(event, ...lines) {
    const box = byId("tip");
    box.replaceChildren(...lines);
    box.hidden = false;
    box.style.left = "0";
    const {offsetWidth: width, offsetHeight: height} = box;
    const below = event.clientY + 18 + height < innerHeight;
    box.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - width - 8))}px`;
    box.style.top = `${below ? event.clientY + 18 : event.clientY - height - 10}px`;
  },
  hide() {
    byId("tip").hidden = true;
  },
};
