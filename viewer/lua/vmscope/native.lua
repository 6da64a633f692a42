-- The two borders of the viewer: down to the recorder's primitives, and up to the program.
--
-- Inside the viewer a mistake is raised with `fail`. At the upper border it becomes an ordinary
-- error at the caller's line, and all that happens below that border is kept out of the samples.

jit.off(true, true)

local core = require "vmscope.core"
if type(core) ~= "table" then
  error("vmscope cannot find LuaJIT's C API in this program: link the program with -Wl,-E", 0)
end

local native = { label = core.label }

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

---Returns `path` if it can name a file.
---@param path any
function native.path(path)
  if native.expect(path, "the path", "string"):find("\0", 1, true) then
    native.fail "the path must not contain a zero byte"
  end
  return path
end

---Calls a primitive, and fails with its message.
---@param name string
function native.call(name, ...)
  local result, message = core.call(name, ...)
  if result == nil then native.fail("%s", message) end
  return result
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

-- Reached by a tail call, so that level 2 is the program.
local function leave(ok, ...)
  core.call("viewer", 0)
  if ok then return ... end
  if getmetatable((...)) ~= Mistake then error((...), 0) end
  error("vmscope: " .. require("vmscope.text").safe_lines((...).message), 2)
end

---Wraps a function for the program to call.
---@param work function
function native.unsampled(work)
  return function(...)
    core.call("viewer", 1)
    return leave(pcall(work, ...))
  end
end

---Wraps every function of a table.
---@param functions table<string, function>
function native.publish(functions)
  for name, work in pairs(functions) do
    functions[name] = native.unsampled(work)
  end
  return functions
end

---The way back: from inside the viewer, calls `work(...)` as the program's own.
---@param work function
function native.sampled(work, ...)
  core.call("viewer", 0)
  return native.finally(function() core.call("viewer", 1) end, work, ...)
end

return native
