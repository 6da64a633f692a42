-- `vmscope view FILE...` runs this file: it browses saved profiles, merged into one.
--
-- Without a terminal to take, it prints the overview as plain lines.

jit.off(true, true)

local function view(...)
  if select("#", ...) == 0 then error("vmscope: name a profile to view", 0) end
  local home = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$"
  package.loaded.vmscope = dofile(home .. "../vmscope.lua")
  require("vmscope.native").unsampled(function(...)
    local profile = require("vmscope.profile").open(...)
    local terminal = require "vmscope.terminal"
    local obstacle = terminal.obstacle()
    if not obstacle then return require("vmscope.browser").browse(profile, nil, "standalone") end
    print(profile)
    io.stdout:flush()
    terminal.mention(("vmscope view: plain lines only, because %s"):format(obstacle))
  end)(...)
end

local ok, problem = pcall(view, ...)
if not ok then
  local message = tostring(problem):gsub("^.-vmscope: ", ""):gsub("%s*\n%s*", " ")
  io.stderr:write("vmscope: ", message, "\n")
  os.exit(1)
end
