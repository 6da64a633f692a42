-- luajit_hazards.lua LIBRARY: what is hardest on a sampler. Its output is always the same.
local ffi = require "ffi"
ffi.cdef "int call_back(int (*callback)(int), int depth); int close(int descriptor);"
local library = ffi.load(arg[1])
local hazards = {}

local function down(depth, ...)
  if depth == 0 then return select("#", ...) end
  return 1 + down(depth - 1, ...)
end

function hazards.builtins()
  local total = 0
  for i = 1, 2e4 do
    local words = { ("%d %x %q"):format(i, i, i):upper():match "(%S+) (%S+) (%S+)" }
    table.sort(words, function(a, b) return a > b end)
    total = total + #table.concat(words):gsub(".", function(c) return c:rep(2) end) + i ^ 0.5 % 3
  end
  return total
end

function hazards.coroutines()
  local total = 0
  for i = 1, 4e4 do
    local thread = coroutine.create(function(x)
      local y = select(2, pcall(coroutine.yield, x))
      if y % 7 == 0 then error "seven" end
      return coroutine.wrap(down)(y % 50)
    end)
    coroutine.resume(thread, i)
    local ok, result = coroutine.resume(thread, i)
    total = total + (ok and result or 1)
  end
  return total
end

function hazards.errors()
  local total = 0
  for i = 1, 2e4 do
    local _, message = xpcall(function() return down(i % 5) + (i % 2 == 0 and {} or nil) end,
      function(text) return #text end)
    total = total + message + (loadstring "x = = 1" and 0 or 1)
  end
  return total
end

function hazards.finalizers()
  local count = 0
  local function finalize() count = count + down(20) end
  for _ = 1, 4e4 do
    getmetatable(newproxy(true)).__gc = finalize
    ffi.gc(ffi.new "int[4]", finalize)
  end
  collectgarbage()
  collectgarbage()
  return count
end

function hazards.callbacks()
  local total = 0
  local callback = ffi.cast("int (*)(int)", function() total = total + down(30) return 0 end)
  for _ = 1, 1e5 do library.call_back(callback, 2) end
  return total
end
jit.off(hazards.callbacks)

function hazards.resizing()
  local total = 0
  for i = 1, 400 do
    total = total + coroutine.wrap(down)(3000, i) + down(2000)
    collectgarbage()
  end
  return total
end

-- The compiler may be at work, and so our handlers, with the stack all but full.
function hazards.overflow()
  local failures = 0
  for i = 1, 150 do
    local source = "local function f(n) if n > %d then for _ = 1, 99 do end end "
      .. "return 1 + f(n + 1) end return f(0)"
    failures = failures + (pcall(loadstring(source:format(16200 + i))) and 0 or 1)
    jit.flush()
  end
  return failures
end

function hazards.errno()
  local changed = 0
  ffi.C.close(-1)
  for i = 1, 2e7 do
    if ffi.errno() ~= 9 or i % 1000 == 0 and down(3) ~= 3 then changed = changed + 1 end
  end
  return changed
end

for _, name in ipairs { "builtins", "coroutines", "errors", "finalizers", "callbacks", "resizing",
  "overflow", "errno" } do
  print(name, hazards[name]())
end
