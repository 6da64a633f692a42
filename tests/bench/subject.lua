-- The process that bench.py measures. It reads a line of Lua at a time, runs it with the functions
-- below in scope, and prints the numbers that it returns.
local ffi = require "ffi"
ffi.cdef [[
  struct bench_time { long seconds, nanoseconds; };
  int clock_gettime(int, struct bench_time *);
  void *malloc(size_t);
  void free(void *);
  void floor_start(int);
  void floor_stop(void);
]]
local bench = setmetatable({ ffi = ffi }, { __index = _G })

local time = ffi.new "struct bench_time"
local function clock(id)
  ffi.C.clock_gettime(id, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end
function bench.wall() return clock(1) end
function bench.process_cpu() return clock(2) end
function bench.thread_cpu() return clock(3) end

local function compute(steps)
  local x = 1.0
  for _ = 1, steps do x = x * 0.999999 + 0.5 end
  return x
end

-- Twenty different functions, each a frame on the Lua stack, around a compiled loop.
bench.deep = compute
for level = 1, 20 do
  local source = "local inner = ... return function(steps) return inner(steps) + 1 end"
  bench.deep = assert(loadstring(source, "=level " .. level))(bench.deep)
  jit.off(bench.deep)
end

function bench.allocate(count)
  for _ = 1, count do ffi.C.free(ffi.C.malloc(2000)) end
end

local made = 0
-- Compiles so many new loops, and does little else.
function bench.compile(count)
  for _ = 1, count do
    made = made + 1
    assert(loadstring(([[
      local function mix(a, b) return (a * 31 + b) %% %d end
      local t, sum = {}, 0
      for i = 1, 70 do
        t[i] = mix(i, sum)
        if t[i] >= 0 then sum = sum + math.floor(t[i] / 3) + #t end
      end
      return sum]]):format(made + 1000)))()
  end
end

function bench.timed(work, ...)
  local start = bench.wall()
  work(...)
  return bench.wall() - start
end

function bench.repeat_for(seconds, work, ...)
  local finish = bench.wall() + seconds
  while bench.wall() < finish do work(...) end
end

function bench.status(field)
  local file = assert(io.open "/proc/self/status")
  local value = file:read("*a"):match(field .. ":%s*(%d+)")
  file:close()
  return value
end

io.stdout:setvbuf "line"
for line in io.lines() do print(setfenv(assert(loadstring(line)), bench)()) end
