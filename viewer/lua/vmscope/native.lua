-- How the viewer calls the primitives, and how the program calls the viewer.
--
-- Inside the viewer a mistake of the caller's is raised with `fail`. A function that is wrapped by
-- `unsampled` turns it into an ordinary error at the caller's line, and is kept out of the samples.

local core = require "vmscope.core"
if type(core) ~= "table" then
  error("vmscope cannot find LuaJIT's C API in this program: link the program with -Wl,-E", 0)
end

local native = { label = core.label, try = core.call }

local Mistake = { __tostring = function(mistake) return mistake.message end }

---Raises a mistake of the caller's.
---@param format string
function native.fail(format, ...)
  error(setmetatable({ message = format:format(...) }, Mistake))
end

---Returns `value` if it has one of the types that follow.
---@param value any
---@param what string its name in the message
---@param ... type
function native.expect(value, what, ...)
  for _, wanted in ipairs { ... } do
    if type(value) == wanted then return value end
  end
  native.fail("%s must be a %s, not %s", what, (...), value == nil and "nil" or "a " .. type(value))
end

---Calls a primitive, and fails with its message.
---@param name string
function native.call(name, ...)
  local result, message = core.call(name, ...)
  if result == nil then native.fail("%s", message) end
  return result
end

---Holds a `handle` until `release()` is called or the holder is collected.
---@param handle integer
---@param free function is called once; `release` returns its result
function native.hold(handle, free)
  local holder = { handle = handle, guard = newproxy(true) }
  function holder.release()
    if not holder.handle then return end
    holder.handle = nil
    return free()
  end
  getmetatable(holder.guard).__gc = function() pcall(native.unsampled(holder.release)) end
  return holder
end

---Calls `work(...)` and then `cleanup()`, whether or not there is an error to pass on.
---@param cleanup function
---@param work function
function native.finally(cleanup, work, ...)
  local function finish(ok, ...)
    cleanup()
    if not ok then error((...), 0) end
    return ...
  end
  return finish(pcall(work, ...))
end

-- A message may quote a name or a path, and may be that the library behind `render` is missing.
local function make_safe(line)
  if not line:find "[^ -~]" then return line end
  local ok, safe = pcall(require("vmscope.render").text, line)
  return ok and safe or (line:gsub("[^ -~]", "?"))
end

-- Reached by a tail call, so that level 2 is the program.
local function leave(ok, ...)
  local is_mistake = not ok and getmetatable((...)) == Mistake
  local message = is_mistake and (...).message:gsub("[^\n]+", make_safe)
  core.call("viewer", 0)
  if ok then return ... end
  if is_mistake then error("vmscope: " .. message, 2) end
  error((...), 0)
end

---Wraps a function for the program to call.
---@param work function
function native.unsampled(work)
  return function(...)
    core.call("viewer", 1)
    return leave(pcall(work, ...))
  end
end

---A copy of a table with every function wrapped.
---@param functions table<string, function>
function native.publish(functions)
  local wrapped = {}
  for name, work in pairs(functions) do
    wrapped[name] = native.unsampled(work)
  end
  return wrapped
end

---From inside the viewer, calls `work(...)` as the program's own, so that it is sampled.
---@param work function
function native.sampled(work, ...)
  core.call("viewer", 0)
  return native.finally(function() core.call("viewer", 1) end, work, ...)
end

return native
