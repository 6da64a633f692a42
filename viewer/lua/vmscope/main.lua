-- `vmscope view` runs this file: it browses saved profiles, merged into one, or a running process.
--
-- Without a terminal to take, it prints the overview of files as plain lines.

jit.off(true, true)

-- A file goes before a process of the same name.
local function pid_among(first, second)
  local file = io.open(first)
  if file then file:close() end
  return not file and not second and first:find "^%d+$" and tonumber(first)
end

local function view(folders, ...)
  if ... == "--source-path" then
    folders[#folders + 1] = select(2, ...)
    return view(folders, select(3, ...))
  end
  if select("#", ...) == 0 then error("vmscope: name a profile to view", 0) end
  local scope = dofile(debug.getinfo(1, "S").source:match "^@(.-)[^/]*$" .. "../vmscope.lua")
  package.loaded.vmscope = scope
  local terminal, pid = require "vmscope.terminal", pid_among(...)
  local obstacle = terminal.obstacle()
  if pid and obstacle then
    error(("cannot browse a process, because %s; 'vmscope attach' records one"):format(obstacle), 0)
  end
  if pid then
    local connection = scope.connect(pid)
    connection:start { source_path = folders }
    return connection:browse()
  end
  local profile = scope.open(...):find_sources(unpack(folders))
  local browse = require("vmscope.native").unsampled(require("vmscope.browser").browse)
  if not obstacle then return browse(profile, nil, false) end
  print(profile)
  io.stdout:flush()
  terminal.mention(("vmscope view: plain lines only, because %s"):format(obstacle))
end

local ok, problem = pcall(view, {}, ...)
if not ok then
  local message = tostring(problem):gsub("^.-vmscope: ", ""):gsub("%s*\n%s*", " ")
  io.stderr:write("vmscope: ", message, "\n")
  os.exit(1)
end
