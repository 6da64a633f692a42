// One hot loop, for as many CPU seconds as the argument says.
function step(x, i) {
  return x / 1.0001 / 1.0003 + Math.sqrt(i); // the inlined line
}

function hot(x) {
  for (let i = 1; i < 100000; i++) x = step(x, i) / 3;
  return x;
}

let x = 0.5;
const start = process.cpuUsage();
while (process.cpuUsage(start).user < process.argv[2] * 1e6) x = hot(x);
