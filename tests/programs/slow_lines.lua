-- Two loops, each with one line that ends in a slow instruction: slow_lines.lua divide|load SECONDS
local ffi = require "ffi"
local ROUNDS, CELLS = 100000, 2 ^ 22
local cells = ffi.new("int32_t[?]", CELLS)

local function divide(x)
  local sum = 0
  for i = 1, ROUNDS do
    x = 3.7 / (3.7 / x) -- slow divide
    sum = bit.bxor(sum, i)
  end
  return x, sum
end

local function load(at)
  local sum = 0
  for i = 1, ROUNDS do
    at = cells[at] -- slow load
    sum = bit.bxor(sum, i)
  end
  return at, sum
end

local work, value = divide, 1.3
if arg[1] == "load" then
  for i = 0, CELLS - 1 do cells[i] = (i * 20077 + 12345) % CELLS end
  work, value = load, 0
end
local finish = os.clock() + tonumber(arg[2])
while os.clock() < finish do value = work(value) end
