// shares.js SECONDS: three kinds of work, which print the CPU time that they took.
const fs = require("fs");

function arithmetic() {
  let x = 1;
  for (let i = 0; i < 3e6; i++) x = (x * 31 + i) % 1009;
  return x;
}

function recursive(depth = 29) {
  return depth < 2 ? 1 : recursive(depth - 1) + recursive(depth - 2);
}

function sorting() {
  return Array.from({ length: 3e4 }, (_, i) => (i * 7919) % 10007).sort((a, b) => a - b);
}

// This thread's CPU time; cpuUsage counts all threads, but brings the kernel's figure up to date.
function now() {
  process.cpuUsage();
  return parseInt(fs.readFileSync("/proc/thread-self/schedstat", "ascii"), 10) / 1e9;
}

const spent = new Map([arithmetic, recursive, sorting].map((work) => [work, 0]));
for (const end = now() + Number(process.argv[2]); now() < end;) {
  for (const [work, seconds] of spent) {
    const before = now();
    work();
    spent.set(work, seconds + now() - before);
  }
}
for (const [work, seconds] of spent) console.log(work.name, seconds);
