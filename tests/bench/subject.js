// Reads lines of the form window(SECONDS), as hosts_bench.py describes it, and prints each result.
"use strict";
const fs = require("fs");
const { performance } = require("perf_hooks");

const STALL = 4e-6;
let x = 0;

function watch(seconds) {
  const start = performance.now() / 1000;
  let last = start, steady = 0, steps = 0, stalls = 0;
  while (last < start + seconds) {
    for (let i = 0; i < 200; i++) x = (x * 31 + i) % 1000003;
    const now = performance.now() / 1000;
    const isSteady = Number(now - last < STALL);
    steady += isSteady * (now - last);
    steps += isSteady;
    stalls += 1 - isSteady;
    last = now;
  }
  return (last - start) / (steady * (1 + stalls / steps));
}

function window(seconds, depth) {
  return depth ? window(seconds, depth - 1) + 0 : watch(seconds);
}

const line = Buffer.alloc(256);
for (let size; (size = fs.readSync(0, line)) > 0; ) {
  const seconds = Number(/[\d.]+/.exec(line.toString("utf8", 0, size))[0]);
  fs.writeSync(1, `${window(seconds, 20)}\n`);
}
