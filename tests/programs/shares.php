<?php
// Three kinds of work, which print the CPU time that they took.
function arithmetic() {
  for ($x = 1, $i = 0; $i < 1000000; $i++) $x = ($x * 31 + $i) % 1009;
  return $x;
}

function floating() {
  for ($x = 0.5, $i = 0; $i < 1000000; $i++) $x = 3.7 * $x * (1 - $x);
  return $x;
}

class Bits {
  static function mix() {
    for ($x = 1, $i = 0; $i < 1000000; $i++) $x = ($x << 3 ^ $x >> 5 ^ $i) & 0xffffff;
    return $x;
  }
}

// This thread's CPU time; getrusage counts all threads, but brings the kernel's figure up to date.
function now() {
  getrusage();
  return (int) file_get_contents("/proc/thread-self/schedstat") / 1e9;
}

$spent = ["arithmetic" => 0, "floating" => 0, "Bits::mix" => 0];
for ($end = now() + 1; now() < $end;) {
  foreach (array_keys($spent) as $work) {
    $before = now();
    $work();
    $spent[$work] += now() - $before;
  }
}
foreach ($spent as $work => $seconds) echo "$work $seconds\n";
