// Two loops, each with one line that ends in a slow instruction: slow_lines.js divide|load SECONDS
const ROUNDS = 100000, CELLS = 1 << 22;
const cells = new Int32Array(CELLS);
const sink = new Int32Array(1);

function divide(x) {
  let sum = 0;
  for (let i = 0; i < ROUNDS; i++) {
    x = 3.7 / (3.7 / (3.7 / (3.7 / x))); // slow divide
    sum ^= i;
  }
  sink[0] = sum;
  return x;
}

function load(at) {
  let sum = 0;
  for (let i = 0; i < ROUNDS; i++) {
    at = cells[at]; // slow load
    sum ^= i;
  }
  sink[0] = sum;
  return at;
}

const loads = process.argv[2] === "load";
for (let i = 0; loads && i < CELLS; i++) cells[i] = (i * 20077 + 12345) % CELLS;
const end = process.cpuUsage().user + process.argv[3] * 1e6;
for (let value = loads ? 0 : 1.3; process.cpuUsage().user < end;) {
  value = (loads ? load : divide)(value);
}
