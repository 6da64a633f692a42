-- A connection to another process and its workers. It has the same words as the module itself.
--
-- The samples are kept and analysed in this process. The handle is given back by `close`, or when
-- the connection is collected, and either stops the sampling.

jit.off(true, true)

local native = require "vmscope.native"
local profiles = require "vmscope.profile"
local query = require "vmscope.query"
local rows = require "vmscope.rows"
local call, expect, fail = native.call, native.expect, native.fail

local connections = {}

local Connection = {}
local meta = { __index = Connection }

local function state_of(connection)
  if getmetatable(connection) == meta then return connection.state end
  fail "call a connection's methods with a colon: connection:NAME()"
end

local function handle_of(connection)
  return state_of(connection).handle or fail "this connection is closed"
end

local function release(state)
  local handle = state.handle
  state.handle = nil
  if handle then call("disconnect", handle) end
end

-- What the browser drives, as program.lua does for this process.
local function target_of(connection)
  local handle, name = handle_of(connection), ("process %d"):format(connection.pid)
  return {
    name = name,
    is_sampling = function() return call("remote_status", handle)[1].running ~= 0 end,
    start = function() call("remote_start", handle, connection.state.options or "") end,
    stop = function() call("remote_stop", handle) end,
    clear = function() call("remote_clear", handle) end,
    take = function() return profiles.adopt(call("remote_profile", handle), name, "elsewhere") end,
  }
end

---@param pid integer
function connections.open(pid)
  local handle = call("connect", expect(pid, "the pid", "number"))
  local state = { handle = handle, guard = newproxy(true) }
  getmetatable(state.guard).__gc = function() pcall(release, state) end
  return setmetatable({ pid = pid, state = state }, meta)
end

---Browses a connection live. If it has never been started, it is now.
---@param connection table
function connections.browse(connection)
  local target = target_of(connection)
  if not connection.state.options and not require("vmscope.terminal").obstacle() then
    target.start()
    connection.state.options = ""
  end
  return require("vmscope.browser").browse(target.take(), nil, target)
end

---Starts sampling the processes, or goes on after `stop`.
---@param options? table rate, mode, budget, last, trigger
function Connection:start(options)
  local handle = handle_of(self)
  local encoded = query.encode(expect(options, "the options", "table", "nil"))
  call("remote_start", handle, encoded)
  self.state.options = encoded
end

---Pauses sampling and keeps the samples.
function Connection:stop()
  target_of(self).stop()
end

---Discards the samples taken so far.
function Connection:clear()
  target_of(self).clear()
end

---Whether sampling is on, in how many processes, how much it has taken and what it has cost.
function Connection:status()
  local status = rows.adopt(call("remote_status", handle_of(self)))[1]
  status.running = status.running ~= 0
  return status
end

---A profile of what has been sampled so far. Sampling goes on if it was on.
function Connection:profile()
  return target_of(self).take()
end

---Writes what has been sampled so far to a file.
---@param path string
function Connection:save(path)
  local profile = target_of(self).take()
  native.finally(function() profiles.close(profile) end, profiles.save, profile, path)
end

---Stops sampling and frees the samples. Profiles that were taken stay open.
function Connection:close()
  release(state_of(self))
end

Connection.browse = connections.browse
native.publish(Connection)

function meta.__tostring(connection)
  local kind = connection.state.handle and "connection" or "closed connection"
  return ("%s to process %d"):format(kind, connection.pid)
end

return connections
