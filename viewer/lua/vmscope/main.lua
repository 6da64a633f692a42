-- `vmscope view` runs this file: it browses saved profiles, merged into one, or a running process.
--
-- Without a terminal to take, it prints the overview as plain lines.

jit.off(true, true)

local GLIMPSE = 2 -- seconds for which a process is sampled, when it cannot be browsed

-- A file goes before a process of the same name.
local function pid_among(first, second)
  local file = io.open(first)
  if file then file:close() end
  return not file and not second and first:find "^%d+$" and tonumber(first)
end

local function glimpse(connection)
  local ffi = require "ffi"
  ffi.cdef "unsigned sleep(unsigned seconds);"
  connection:start()
  ffi.C.sleep(GLIMPSE)
  connection:stop()
  return connection:profile()
end

local function show(...)
  local terminal, connections = require "vmscope.terminal", require "vmscope.connection"
  local pid, obstacle = pid_among(...), terminal.obstacle()
  local connection = pid and connections.open(pid)
  if connection and not obstacle then return connections.browse(connection) end
  local profile = connection and glimpse(connection) or require("vmscope.profile").open(...)
  if not obstacle then return require("vmscope.browser").browse(profile, nil, false) end
  print(profile)
  io.stdout:flush()
  terminal.mention(("vmscope view: plain lines only, because %s"):format(obstacle))
end

local function view(...)
  if select("#", ...) == 0 then error("vmscope: name a profile to view", 0) end
  local home = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$"
  package.loaded.vmscope = dofile(home .. "../vmscope.lua")
  require("vmscope.native").unsampled(show)(...)
end

local ok, problem = pcall(view, ...)
if not ok then
  local message = tostring(problem):gsub("^.-vmscope: ", ""):gsub("%s*\n%s*", " ")
  io.stderr:write("vmscope: ", message, "\n")
  os.exit(1)
end
