-- For the web page's tests: two processes with labels, recursion, inlined calls, garbage, time in
-- the kernel, a loop that the JIT gives up on, and a flush.

local ffi = require "ffi"
local scope = require "vmscope"
ffi.cdef "int fork(void); int wait(int *status);"

local function scramble(x)
  return (x * 1103515245 + 12345) % 2147483648
end

local function stir(count)
  local x = 1
  for _ = 1, count do
    x = scramble(x)
    x = x + math.floor(math.sin(x % 2))
  end
  return x
end

local function litter(count)
  local kept = {}
  for i = 1, count do
    kept[i % 64 + 1] = { function() return i end }
  end
  return kept
end

local odd

local function even(depth)
  return stir(2000) + (depth > 0 and odd(depth - 1) or 0)
end

function odd(depth)
  litter(500)
  return 1 + (depth % 3 == 0 and odd or even)(depth - 1)
end

local child = ffi.C.fork() == 0
local zeros, finish = assert(io.open "/dev/zero"), os.clock() + 0.1
scope.label("role", child and "child" or "parent")
repeat
  scope.label("step", "compute")
  even(6)
  scope.label("step", nil)
  zeros:read(2e5)
until os.clock() > finish
zeros:read(1.6e7) -- longer in the kernel than a tick, so some samples weigh more
jit.flush()
stir(1e5)
ffi.C.wait(nil)
