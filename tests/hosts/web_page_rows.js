// Runs in an exported page. Sets each filter that the page offers, opens every row, and returns
// what is then shown. A row is an array: its strings say what it is, and its numbers are compared.
/* global byId, element, Flame, FRAME_HEIGHT, InstructionsPane, List, Page, Timeline, tip */
/* eslint no-unused-vars: ["error", {varsIgnorePattern: "collect"}] */

/** The running page, with these changes: shares are not rounded, no frame is too narrow to show,
 * a list makes its rows on request and not by scrolling, and nothing is painted. */
async function takeOver() {
  window.share = value => `${value}%`;
  Object.defineProperty(byId("flame"), "clientWidth", {value: 1e7});
  List.prototype.show = function (size, makeRow) {
    this.all = () => Array.from({length: size}, (_, index) => makeRow(index));
  };
  tip.show = (_, ...lines) => (tip.lines = lines);
  List.prototype.reveal = Flame.prototype.draw = Timeline.prototype.draw = () => {};
  history.pushState = history.replaceState = () => {};
  const {show} = Page.prototype;
  return new Promise(resolve => {
    Page.prototype.show = function () {
      resolve(this);
      return (this.shown = show.call(this));
    };
    dispatchEvent(new Event("popstate"));
  });
}

const texts = node => Array.from(node.children, child => child.textContent);
const numbers = text => (text.replace(/,/g, "").match(/\d[\d.e-]*/g) || []).map(Number);
const number = text => numbers(text)[0] || 0;
const options = id => byId(id).hidden ? [] : Array.from(byId(id).options).slice(1);
const optionRow = ({text}) => [text.replace(/ · [^·]*$/, ""), number(text.split(" · ").pop())];
const legendRows = (legend, of) =>
  texts(legend).map(text => [of, text.trim().split(" ")[0], number(text)]);

/** Tells functions of one name apart, with what the view `stack` has of them. */
function identity(page, index) {
  const {name, file, id, library = ""} = page.profile.data.functions[index];
  return `${name} ${file ? id : library}`;
}

function timeline(page) {
  const rows = {periods: [], "period categories": []};
  for (let period = 0; period < page.profile.periods; period++) {
    const {left, width} = byId("timeline").getBoundingClientRect();
    page.timeline.explain({clientX: left + width * (period + 0.5) / page.profile.periods});
    const [heading, legend, {textContent: events}] = tip.lines;
    rows.periods.push([`${period}`, numbers(heading.textContent)[2],
      page.counts.periods.weights[period] / 1e6, ...["compiled", "aborted", "flushed"]
        .map(word => number((events.match(`\\d+ ${word}`) || [""])[0]))]);
    rows["period categories"].push(...legendRows(legend, `${period}`));
  }
  return rows;
}

function flame(page) {
  const frames = [], paths = new Map(), categories = [];
  page.flame.rows.slice(1).flat().forEach(box => {
    const offsetY = (box.depth + 0.5) * FRAME_HEIGHT - byId("flame").scrollTop;
    page.flame.explain({offsetX: (box.x0 + box.x1) / 2, offsetY});
    const [, shares, legend] = tip.lines, index = page.counts.tree.functions[box.data];
    const path = [paths.get(box.parent), identity(page, index)].filter(Boolean).join("\n");
    paths.set(box, path);
    frames.push([path, ...numbers(shares.textContent), (box.x1 - box.x0) / 1e5]);
    categories.push(...legendRows(legend, path));
  });
  return {frames, "frame categories": categories};
}

/** What the lower pane shows after a click on a row of the table `tab`. */
function detail(page, tab) {
  const {instructions, source} = page.detail;
  const listing = () => instructions.list.all().filter(row => row.firstChild).map(row => {
    const [self, inCalls, offset, text] = texts(row);
    return [offset, text.split(offset ? " " : "  ")[0], number(self), number(inCalls),
      number(row.title)];
  });
  if (tab === "code") return {instructions: listing()};

  const id = ({value}) => `${page.profile.data.codes[value].id}`;
  const rows = {code: Array.from(byId("code").options, option => [id(option), number(option.text)])
    .filter(([, self]) => self)};
  if (byId("instructions-note").textContent.includes("others use too")) {
    rows["shared code"] = [[id(byId("code")),
      listing().reduce((sum, [offset, , self]) => sum + (offset ? self : 0), 0)]];
  }
  if (tab === "lines") return rows;

  let calls;
  page.detail.change = opens => opens;
  Object.assign(rows, {"Called by": [], Calls: []});
  for (const child of byId("calls").children) {
    if (child.tagName === "H3") calls = rows[child.textContent];
    else calls.push([identity(page, child.onclick().function), number(texts(child)[0])]);
  }
  rows.heading = [[byId("detail-name").textContent, ...numbers(byId("detail-shares").textContent)]];
  rows.source = source.list.all().map(texts).filter(([self, total]) => self || total)
    .map(([self, total, line, text]) =>
      [line || numbers(text).join("-"), line && text.trim(), number(self), number(total)]);
  return rows;
}

async function table(page, tab) {
  page.change({tab});
  const heads = texts(byId("table-head")), made = page.table.list.all(), shown = [];
  const {functions, codes} = page.profile.data, opened = page.table.rows.map(row => row.opens);
  page.change({tab: "about"});
  for (const [index, row] of made.entries()) {
    const cells = Object.fromEntries(texts(row).map((text, column) => [heads[column], text]));
    const opens = opened[index], facts = functions[opens.function];
    page.change(opens);
    await page.shown;
    shown.push({cells, bar: Array.from(row.querySelectorAll(".bar span"), piece => piece.title),
      identity: facts && identity(page, opens.function),
      function: facts, code: codes[opens.code], line: opens.line, lastLine: opens.lastLine,
      detail: facts && tab !== "aborts" ? detail(page, tab) : null});
  }
  page.change({function: -1});
  return shown;
}

/** What the page says about a search, above the flame graph and above the table of functions. */
function search(page) {
  const found = ["flame", "functions"].map(tab => {
    page.change({tab, search: "TI"});
    return numbers(byId("matches").textContent);
  });
  page.change({search: ""});
  return [found[0][0] || 0, ...found[1]];
}

/** Each filter alone, then the hottest of each kind in pairs and all together. */
function filters(page) {
  const {periods} = page.profile;
  const kinds = [
    Array.from(byId("categories").children, chip => ({category: chip.childNodes[1].data})),
    options("thread").map(option => ({thread: option.index})),
    options("label").map(option => ({label: option.index})),
    [[periods >> 2, periods >> 1], [0, 1], [periods - 1, periods]].map(time => ({time})),
    [{machinery: true}]];
  const firsts = kinds.map(([first]) => first);
  const pairs = firsts.map((first, i) => ({...first, ...firsts[(i + 1) % firsts.length]}));
  return [{}, ...kinds.flat(), ...pairs, Object.assign({}, ...firsts)];
}

function setFilter(page, {category, thread = 0, label = 0, time = [0, 0], machinery = false}) {
  byId("reset").click();
  for (const chip of byId("categories").children) {
    if (chip.childNodes[1].data === category) chip.click();
  }
  for (const [id, index] of [["thread", thread], ["label", label]]) {
    byId(id).selectedIndex = index;
    byId(id).dispatchEvent(new Event("change"));
  }
  if (byId("machinery").checked !== machinery) byId("machinery").click();
  page.change({tab: "flame", from: time[0], to: time[1]});
}

/** The instructions without samples are the same under every filter, and take most of the time. */
function leaveOutColdInstructions(page) {
  const {instructions} = page.detail;
  instructions.row = (row, self, inCalls, ...rest) => !self && !inCalls ? element("div")
    : InstructionsPane.prototype.row.call(instructions, row, self, inCalls, ...rest);
}

async function collect() {
  const page = await takeOver(), screens = [];
  for (const filter of filters(page)) {
    setFilter(page, filter);
    screens.push({filter, ...timeline(page), ...flame(page), search: search(page),
      selection: numbers(byId("selection").textContent).slice(-2),
      categories: Array.from(byId("categories").children,
        chip => [chip.childNodes[1].data, number(chip.lastChild.textContent)]),
      functions: await table(page, "functions"), lines: await table(page, "lines"),
      code: await table(page, "code"), aborts: await table(page, "aborts")});
    leaveOutColdInstructions(page);
  }
  return JSON.stringify({screens, facts: byId("facts").textContent,
    about: texts(byId("about").firstChild),
    threads: options("thread").map(optionRow), labels: options("label").map(optionRow)});
}
