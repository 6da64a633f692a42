-- servant.lua [listen]: works whenever it is not obeying a line of Lua from its input.
local ffi = require "ffi"
ffi.cdef "int poll(void *watches, long count, int timeout); int fork(void); int raise(int);"
if arg[1] then require("vmscope").listen() end

local function crunch()
  local x = 1
  for i = 1, 2e5 do x = (x * 31 + i) % 1009 end
  return x
end

local input = ffi.new("int[2]", 0, 1)
io.stdout:setvbuf "line"
io.stdin:setvbuf "no"
print "ready"
while true do
  while ffi.C.poll(input, 1, 0) == 0 do crunch() end
  local line = io.read()
  if not line then break end
  print(assert(loadstring(line))(crunch, ffi.C))
end
