-- The process that bench.py measures. It reads a line of Lua at a time, runs it with the functions
-- below in scope, and prints the numbers that it returns.
local ffi = require "ffi"
ffi.cdef [[
  struct bench_time { long seconds, nanoseconds; };
  int clock_gettime(int, struct bench_time *);
  void *malloc(size_t);
  void free(void *);
  int posix_spawn(int *, const char *, void *, void *, const char **, char **);
  int waitpid(int, int *, int);
  extern char **environ;
]]
local bench = setmetatable({ ffi = ffi }, { __index = _G })

local time = ffi.new "struct bench_time"
local function clock(id)
  ffi.C.clock_gettime(id, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end
function bench.wall() return clock(1) end

local function compute(steps)
  local x = 1.0
  for _ = 1, steps do x = x * 0.999999 + 0.5 end
  return x
end

local STALL = 4e-6

local function watch(seconds)
  local start = bench.wall()
  local last, steady, steps, stalls = start, 0, 0, 0
  while last < start + seconds do
    compute(400)
    local now = bench.wall()
    if now - last < STALL then
      steady, steps = steady + now - last, steps + 1
    else
      stalls = stalls + 1
    end
    last = now
  end
  return (last - start) / (steady * (1 + stalls / steps))
end

-- Twenty different functions, each a frame on the Lua stack, around a compiled loop.
local function under_frames(inner)
  for level = 1, 20 do
    local source = "local inner = ... return function(amount) return inner(amount) + 0 end"
    inner = assert(loadstring(source, "=level " .. level))(inner)
    jit.off(inner)
  end
  return inner
end
bench.deep, bench.window = under_frames(compute), under_frames(watch)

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

function bench.theirs(seconds)
  local peer = require "jit.profile"
  peer.start("fi1", function(thread) peer.dumpstack(thread, "F", 20) end)
  bench.window(seconds)
  local stretch = bench.window(seconds)
  peer.stop()
  bench.window(seconds / 10)
  return stretch
end

function bench.spawn(path)
  local child, arguments = ffi.new "int[1]", ffi.new("const char *[2]", path, nil)
  local start = bench.wall()
  assert(ffi.C.posix_spawn(child, path, nil, nil, arguments, ffi.C.environ) == 0)
  ffi.C.waitpid(child[0], nil, 0)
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
