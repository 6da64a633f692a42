// What analysis/export/html.c writes, and what the page's scripts share. A function, code, frame,
// place, thread or tally is an index into these arrays, and 0 is "none" or "not known".
// A place is a line or a range of lines in a function. A tally is all the samples that have the
// same stack, thread, category and labels. Machinery is the VM's own frames, such as the GC's.

interface FunctionFacts {
  id: number; // as in the key of a row
  name: string;
  file?: string;
  shortFile?: string;
  library?: string;
  line: number;
  lastLine: number;
  source: number; // its lines are `source ${source}` in `part`; null where the page lacks one
  part: number;
  uncertain: number; // percent of all the time that may be its own, but counts for its callers
}

interface CodeFacts {
  id: number; // its listing is `code ${id}` in `part`
  name: string;
  library?: string;
  problem?: string;
  function: number;
  part: number;
  size: number; // how many bytes its listing covers
}

// In the file, each number of a column is the difference from the one before.
type Columns<Name extends string> = Record<Name, number[]>;

type ViewRow = Record<string, any>;

// Of the view `instructions`: kind, text, offset, line, last line, key.
type ListingRow = [string, string, number, number, number, string | null];

// An element that no exported sample needs is null.
interface Data {
  command?: string; // the program and its script
  filters: string;
  machinery: number;
  few: number; // shares of fewer samples get a warning
  info: ViewRow[];
  aborts: ViewRow[];
  timeline: ViewRow[];
  categories: string[];
  notes: string[];
  threads: {name: string; tid: number; process: string; pid: number}[];
  labels: {name: string; set: number}[];
  functions: FunctionFacts[];
  codes: CodeFacts[];
  // The VM's unnamed functions, by what they do. In `codeOrGroup` these follow the codes.
  groups: {name: string; library: string; code: number}[];
  frames: Columns<"function" | "code" | "isGrouped" | "offset" | "place">;
  places: Columns<"function" | "line" | "lastLine">;
  stacks: Columns<"parent" | "frame">; // all frames
  calls: Columns<"parent" | "function">; // functions, without machinery
  tallies: Columns<"stack" | "call" | "place" | "codeOrGroup" | "thread" | "category" | "labels">;
  entries: Columns<"period" | "tally" | "samples" | "weight">; // weights are microseconds
  joined: number; // rows of `timeline` to a period of `entries`
}

// All that the user has chosen. It is also kept in the page's URL, so a link restores it.
interface State {
  tab: string;
  from: number; // periods; `to` is 0 for the whole time
  to: number;
  category: number;
  thread: string; // an index, "p" and a pid, or ""
  label: string;
  machinery: number;
  search: string;
  zoom: number; // a node of the call tree
  function: number; // -1 for none
  line: number; // 0 for none
  lastLine: number;
  code: number; // 0 for the function's hottest
  offset: number; // -1 for the hottest instruction
}

type Change = (changes: Partial<State>) => void;

interface Column<Row> {
  title: string;
  width: string;
  value: (row: Row) => number | string; // what it is sorted by
  cell?: (row: Row) => HTMLElement;
  numeric?: boolean;
}

interface Box {
  data: number;
  depth: number;
  value: number;
  x0: number;
  x1: number;
  parent: Box | null;
  children?: Box[];
  each(visit: (box: Box) => void): Box;
  descendants(): Box[];
}

declare const d3: {
  hierarchy(root: number, children: (node: number) => number[]): Box;
  partition(): {size(size: [number, number]): (root: Box) => Box};
};

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: string);
}
