-- A recording: that of this process, or a connection to another process and its workers.
--
-- The primitives of a connection are those of this process with "remote_" before their names. Its
-- samples are kept and analysed here. Closing it, or its being collected, stops the sampling.

local native = require "vmscope.native"
local profiles = require "vmscope.profile"
local query = require "vmscope.query"
local rows = require "vmscope.rows"

local Recording, connection_meta = {}, {}
local here = {}

local function state_of(connection)
  if getmetatable(connection) == connection_meta then return connection.state end
  native.fail "call a connection's methods with a colon: connection:NAME()"
end

local function call(recording, name, ...)
  if recording == here then return native.call(name, ...) end
  local handle = state_of(recording).handle or native.fail "this connection is closed"
  return native.call("remote_" .. name, handle, ...)
end

---Starts sampling all threads, or goes on after `stop`.
---@param options? table rate, mode, exact_lines, budget, last, trigger, source_path
function Recording:start(options)
  call(self, "start", query.encode(native.expect(options, "the options", "table", "nil")))
  self.options = options or {}
end

---Pauses sampling and keeps the samples.
function Recording:stop()
  call(self, "stop")
end

---Discards the samples taken so far.
function Recording:clear()
  call(self, "clear")
end

---Whether sampling is on, how much it has taken and what it has cost.
function Recording:status()
  local status = rows.adopt(call(self, "status"))[1]
  status.running, status.attached = status.running ~= 0, status.attached and status.attached ~= 0
  return status
end

---A profile of what has been sampled so far. Sampling goes on if it was on.
function Recording:profile()
  local profile = profiles.adopt(call(self, "profile"), self.name, self ~= here)
  local folders = self ~= here and self.options and self.options.source_path or {}
  return profile:find_sources(unpack(type(folders) == "table" and folders or { folders }))
end

---Writes what has been sampled so far to a file.
---@param path string
function Recording:save(path)
  if self == here then
    native.call("save_samples", native.expect(path, "the path", "string"))
  else
    profiles.use_once(Recording.profile(self), profiles.methods.save, path)
  end
end

---Browses what has been sampled so far, full screen. A connection that was never started starts.
---@return true? browsed
---@return string? why_not when the terminal is not ours
function Recording:browse()
  local is_new = self ~= here and state_of(self) and not self.options
  if is_new and not require("vmscope.terminal").obstacle() then Recording.start(self) end
  return require("vmscope.browser").browse(Recording.profile(self), nil, self)
end

connection_meta.__index = native.publish(Recording)

---Stops sampling and frees the samples. Profiles that were taken stay open.
connection_meta.__index.close = native.unsampled(function(self) state_of(self).release() end)

function connection_meta:__tostring()
  return ("%sconnection to %s"):format(self.state.handle and "" or "closed ", self.name)
end

---A connection to a process that listens, and to its workers.
---@param pid integer
local function connect(pid)
  local handle = native.call("connect", native.expect(pid, "the pid", "number"))
  local state = native.hold(handle, function() native.call("disconnect", handle) end)
  return setmetatable({ pid = pid, name = "process " .. pid, state = state }, connection_meta)
end

return { here = here, connect = connect, methods = Recording }
