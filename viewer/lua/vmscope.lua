-- vmscope: a sampling profiler that lives inside the VM. docs/lua.md is the manual.
--
--   local scope = require "vmscope"
--   local profile = scope.spy(work, ...)
--   print(profile)
--   print(profile:code()[1]:instructions())
--   profile:browse()
--
-- This file finds the other parts relative to itself, and leaves to `require` those that are not
-- there. It sets no global and changes no search path.

jit.off(true, true)

local home = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$"

local function exists(path)
  local file = io.open(path)
  return file and file:close()
end

-- Lets `require` find a part at `path`. It is read at once: the program may change directory.
local function offer(part, path, read)
  local name = "vmscope." .. part
  if home and not package.preload[name] and exists(home .. path) then
    local loader, problem = read(home .. path, "luaopen_vmscope_" .. part)
    package.preload[name] = loader or error(problem, 0)
  end
end

local function offer_lua(parts)
  for part in parts:gmatch "%S+" do
    offer(part, "vmscope/" .. part .. ".lua", function(path) return loadfile(path) end)
  end
end

offer("core", "../../../lib/lua/5.1/vmscope/core.so", package.loadlib)
offer_lua "native"
local native = require "vmscope.native"

local profiles, query, rows = native.unsampled(function()
  offer_lua "layout panes profile query rows text"
  offer_lua "browser charts commands connection page program prompt screen terminal"
  return require "vmscope.profile", require "vmscope.query", require "vmscope.rows"
end)()
local call, expect = native.call, native.expect

local scope = {}

-- A colon would pass the module itself as the first argument.
local function refuse_colon(name, first)
  if rawequal(first, scope) then native.fail("call it with a dot: scope.%s(...)", name) end
end

---Starts sampling all threads, or goes on after `stop`.
---@param options? table rate, mode, exact_lines, budget, last, trigger
function scope.start(options)
  refuse_colon("start", options)
  call("start", query.encode(expect(options, "the options", "table", "nil")))
end

---Pauses sampling and keeps the samples.
function scope.stop()
  call "stop"
end

---Discards the samples taken so far.
function scope.clear()
  call "clear"
end

---Announces generated code to other profilers, whether or not sampling is on. With none, ends that.
---@param ... string "jitdump", "perfmap" or "vtune"
function scope.publish(...)
  refuse_colon("publish", ...)
  for i = 1, select("#", ...) do expect((select(i, ...)), "a format", "string") end
  call("publish", table.concat({ ... }, ","))
end

---Whether sampling is on, how much it has taken and what it has cost.
function scope.status()
  local status = rows.adopt(call "status")[1]
  status.running, status.attached = status.running ~= 0, status.attached ~= 0
  return status
end

---The raw samples in the ring: address, time and thread.
function scope.samples()
  return rows.adopt(call "samples")
end

---A profile of what has been sampled so far. Sampling goes on if it was on.
function scope.profile()
  return profiles.take()
end

---Writes what has been sampled so far to a file.
---@param path string
function scope.save(path)
  refuse_colon("save", path)
  call("save_samples", native.path(path))
end

---Reads a saved profile. Several are merged into one.
---@param ... string
function scope.open(...)
  refuse_colon("open", ...)
  return profiles.open(...)
end

---The Lua stack at an address in generated code, innermost call first.
---@param address integer|ffi.cdata*
function scope.stack_at(address)
  refuse_colon("stack_at", address)
  local profile = profiles.take()
  return native.finally(function() profiles.close(profile) end, profiles.stack_at, profile, address)
end

---Browses what has been sampled so far, full screen.
---@return true? browsed
---@return string? why_not when the terminal is not ours
function scope.browse()
  return require("vmscope.browser").browse(profiles.take())
end

---Lets other processes of this user attach to this one, and to its later forks.
function scope.listen()
  call "listen"
end

---A connection to a process that listens, and to its workers.
---@param pid integer
function scope.connect(pid)
  refuse_colon("connect", pid)
  return require("vmscope.connection").open(pid)
end

native.publish(scope)

local function is_callable(value)
  local meta = debug.getmetatable(value)
  return type(value) == "function" or meta and rawget(meta, "__call") ~= nil
end

-- Starts sampling afresh, and returns the place of the function among spy's arguments.
local begin_spying = native.unsampled(function(...)
  refuse_colon("spy", ...)
  local place = type((...)) == "table" and not is_callable((...)) and 2 or 1
  local work = select(place, ...)
  if not is_callable(work) then expect(work, "what to spy on", "function") end
  call("start", query.encode(place == 2 and (...) or nil) .. "&fresh=1")
  return place
end)

local finish_spying = native.unsampled(function(ok, ...)
  call "stop"
  if not ok then error((...), 0) end
  return profiles.take(), ...
end)

---Profiles one call: `spy([options,] work, ...)`. Sampling is stopped afterwards, also on an error.
---@return table profile
---@return any ... what `work` returned
function scope.spy(...)
  local began, place = pcall(begin_spying, ...)
  if not began then error(place, 2) end
  return finish_spying(pcall(select(place, ...)))
end

---Tags the current coroutine's samples: `label(key, value)`. A nil value takes the tag off.
scope.label = native.label

---Your own views: `scope.views.NAME = function(profile) return rows end`.
scope.views = profiles.user_views

return scope
