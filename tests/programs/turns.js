// Two functions take turns, and print their CPU seconds.
"use strict";

function now() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function first(finish) {
  let x = 0;
  while (now() < finish) for (let i = 0; i < 100000; i++) x = (x * 31 + i) % 1000003;
  return x;
}

function second(finish) {
  let x = 1;
  while (now() < finish) for (let i = 0; i < 100000; i++) x = (x * 37 + i) % 1000003;
  return x;
}

const spent = { first: 0, second: 0 };
for (let turn = 0; turn < 4; turn++) {
  for (const [phase, seconds] of [[first, 0.45], [second, 0.15]]) {
    const start = now();
    phase(start + seconds);
    spent[phase.name] += now() - start;
  }
}
for (const name in spent) console.log(name, spent[name]);
