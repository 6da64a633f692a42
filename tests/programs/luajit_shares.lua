-- luajit_shares.lua SECONDS [flush]: four kinds of work, which print the CPU time that they took.
-- In Tarantool each runs in a fiber.
local clock, ffi = require "luajit_clock", require "ffi"
ffi.cdef "size_t strlen(const char *text); double cbrt(double x);"
local text = ("x"):rep(3000)

local function traced()
  local x = 1
  for i = 1, 1.5e6 do x = (x * 31 + i) % 1009 end
  return x
end

local function interpreted()
  local x, list = 1, { 1, 2, 3, 4 }
  for i = 1, 5e5 do x = list[i % 4 + 1] + math.floor(x / 2) end
  return x
end
jit.off(interpreted)

local function foreign()
  local x = 0
  for i = 1, 1e5 do x = x + tonumber(ffi.C.strlen(text)) + ffi.C.cbrt(i) end
  return x
end

local function allocating()
  local kept = {}
  for i = 1, 3e4 do kept[i % 2000 + 1] = { i, "item " .. i } end
  return kept
end

local works = { traced = traced, interpreted = interpreted, foreign = foreign,
  allocating = allocating }
local spent = { traced = 0, interpreted = 0, foreign = 0, allocating = 0 }

local function measure(name)
  local before = clock.now()
  works[name]()
  spent[name] = spent[name] + clock.now() - before
end
jit.off(measure)

local fiber = package.loaded.fiber
local function round()
  for name in pairs(works) do
    if fiber then fiber.create(measure, name) else measure(name) end
  end
  if arg[2] then jit.flush() end
end
jit.off(round)

clock.spend(tonumber(arg[1]), round)
for name, seconds in pairs(spent) do print(name, seconds) end
