-- luajit_stacks.lua truth | SECONDS [LIBRARY]: calls of every kind.
--
-- With "truth" it prints every stack that the VM's own line hook sees, outermost frame first, as
-- DEFINED:LINE. Otherwise it spends that much time in each scenario.
local clock, ffi = require "luajit_clock", require "ffi"
ffi.cdef "int call_back(int (*callback)(int), int depth);"
local library = ffi.load(arg[2])

local function leaf(n)
  local x = 0
  for i = 1, n do
    x = (x * 31 + i) % 1009
  end
  return x
end

local function small(x)
  local y = x * 3
  return y % 7
end

local function middle(x)
  local y = small(x)
  return y + small(y)
end

local function variadic(...)
  local count = select("#", ...)
  return leaf(count + ...) + 1
end

local function tail(n)
  return variadic(n, n)
end

local function recursive(depth)
  if depth == 0 then
    return leaf(5) + 1
  end
  return recursive(depth - 1) + 1
end

local object = setmetatable({}, {
  __index = function(_, key)
    return leaf(key) + 1
  end,
  __add = function(_, n)
    return leaf(n) + 1
  end,
  __concat = function(_, n)
    return leaf(n) + 1
  end,
  __call = function(_, n)
    return leaf(n) + 1
  end,
})

local function failing(n)
  leaf(n)
  error(object)
end

local function less(a, b)
  return leaf(3) + a < leaf(3) + b
end

local function producer()
  while true do
    leaf(10)
    coroutine.yield()
  end
end

local inner = coroutine.wrap(producer)
local outer = coroutine.create(function()
  while true do
    inner()
    leaf(10)
    coroutine.yield()
  end
end)

local callback = ffi.cast("int (*)(int)", function(n)
  return leaf(n + 300) + 1 -- long enough to get samples beside the cost of the callback
end)

local scenarios = {}

local kept = 0 -- or the JIT would drop the calls

function scenarios.inlined(i)
  kept = middle(i + kept) + 1
end

function scenarios.varargs()
  local x = variadic(5, 6, 7)
  return x + tail(9)
end

function scenarios.recursion()
  return recursive(6) + 1
end

function scenarios.metamethods()
  local x = object[10]
  x = x + (object + 10)
  x = x + (object .. 10)
  return x + object(10)
end

function scenarios.protected()
  pcall(leaf, 50)
  xpcall(variadic, print, 50)
  pcall(failing, 50)
end

function scenarios.stitched(i)
  local text = string.gsub("a b", "%a", "%0")
  leaf(#text + i % 2)
  table.sort({ 3, 1, 2 }, less)
end

function scenarios.coroutines()
  coroutine.resume(outer)
end

function scenarios.callbacks()
  library.call_back(callback, 3)
end
jit.off(scenarios.callbacks)

local function drive(scenario)
  for i = 1, 300 do
    scenario(i)
  end
end

if arg[1] == "truth" then
  local seen, threads, latest = {}, {}, {}
  local function on_line()
    local thread, stack = coroutine.running() or "main", ""
    for level = 2, math.huge do
      local frame = debug.getinfo(level, "Sl")
      if not frame then break end
      if frame.short_src:find "luajit_stacks" and frame.what ~= "main" then
        stack = frame.linedefined .. ":" .. frame.currentline .. " " .. stack
      end
    end
    local depth = 1
    while threads[depth] and threads[depth] ~= thread do depth = depth + 1 end
    for deeper = depth + 1, #threads do threads[deeper] = nil end
    threads[depth], latest[depth] = thread, (latest[depth - 1] or "") .. stack
    seen[latest[depth]] = true
  end
  jit.off()
  for _, scenario in pairs(scenarios) do
    debug.sethook(on_line, "l")
    drive(scenario)
    debug.sethook()
  end
  for stack in pairs(seen) do print(stack) end
else
  for _, scenario in pairs(scenarios) do clock.spend(tonumber(arg[1]), drive, scenario) end
end
