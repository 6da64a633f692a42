// Makes and drops code until most of its jitdump is no longer on disk, or for at most 30 seconds.
// Then it runs a function that was compiled at the start, and prints what is on disk.
const fs = require("fs");

function veteran(turns) {
  let x = 1;
  for (let i = 0; i < turns; i++) x = (x * 31 + i) % 1009;
  return x;
}

function percentOnDisk() {
  const own = (file) => file.match(`^jit-${process.pid}[-.]`);
  const { size, blocks } = fs.statSync(`/tmp/${fs.readdirSync("/tmp").find(own)}`);
  return (100 * blocks * 512) / size;
}

for (let i = 0; i < 300; i++) veteran(2e4);
const end = Date.now() + 30000;
let made = 0;
const timer = setInterval(() => {
  for (let i = 0; i < 200; i++) new Function("x", `return x + ${made++}`)(1);
  if (percentOnDisk() > 50 && Date.now() < end) return;
  clearInterval(timer);
  console.log(percentOnDisk());
  for (let i = 0; i < 12000; i++) veteran(2e4);
}, 100);
