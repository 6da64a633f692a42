-- This thread's CPU clock. os.clock would count the sampler's thread too.
local ffi = require "ffi"
ffi.cdef "int clock_gettime(int clock, long time[2]);"
local THREAD_CLOCK, time = 3, ffi.new "long[2]"

local clock = {}

function clock.now()
  ffi.C.clock_gettime(THREAD_CLOCK, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

-- Calls `work` again and again for that much CPU time.
---@param seconds number
---@param work function
function clock.spend(seconds, work, ...)
  local deadline = clock.now() + seconds
  repeat work(...) until clock.now() > deadline
end

jit.off(clock.spend)
return clock
