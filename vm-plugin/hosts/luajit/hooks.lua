-- Runs once in each Lua state that we enter. It attaches our handlers to the VM's events, beside
-- the program's own, and completes the module vmscope.core. It changes nothing that the program can
-- see but jit.attach.

---@class Host
---@field core table the module, with its function `call`
---@field registry table
---@field handlers (fun(stub_address: function): table)? nil where the layout is not known
---@field keep_labels fun(coroutines: table): number the address of the C function that sets a label
local host = ...
local core, registry = host.core, host.registry
local handle = registry["vmscope.state"]
local pairs, type, error, tostring, setmetatable = pairs, type, error, tostring, setmetatable
local running = coroutine and coroutine.running
local jit, preload = registry._LOADED.jit, registry._PRELOAD or {}

-- Loads one of the VM's own modules without adding it to package.loaded.
---@param name string
local function module(name)
  return registry._LOADED[name] or preload[name] and preload[name](name)
end

-- Reports traces through jit.util alone, which needs no knowledge of the VM's memory.
---@param util table
local function portable_handlers(util)
  local ids, starts = {}, {}
  local function report(number)
    local code, address = util.tracemc(number)
    if not code then return end
    if ids[number] then core.call("code_remove", ids[number]) end
    local name = "trace " .. number .. (starts[number] and " " .. starts[number] or "")
    ids[number] = core.call("code_add", name, address < 0 and address + 2 ^ 32 or address, #code)
  end
  local parent
  local function on_trace(what, number, fn, pc, parent_number)
    if what == "start" then
      starts[number], parent = util.funcinfo(fn, pc).loc, parent_number
    elseif what == "stop" then
      report(number)
      if ids[parent] then core.call("code_change", ids[parent]) end
    elseif what == "flush" then
      for _, id in pairs(ids) do core.call("code_remove", id) end
      ids = {}
    end
  end
  local function catch_up()
    for number = 1, 65535 do report(number) end
  end
  return { events = { trace = on_trace }, catch_up = catch_up }
end

-- The VM has room for one handler of each event, so jit.attach is replaced by one that keeps ours
-- in front of the program's.
---@param ours table<string, function>
local function attach_beside_the_program(ours)
  local attach, keys, theirs = jit.attach, {}, {}

  local function marker() end
  for event in pairs(ours) do
    local before = {}
    for key, handler in pairs(registry._VMEVENTS or {}) do before[key] = handler end
    attach(marker, event)
    for key, handler in pairs(registry._VMEVENTS) do
      if handler == marker then keys[event], registry._VMEVENTS[key] = key, before[key] end
    end
  end

  local function step_in()
    for event, first in pairs(ours) do
      local second = registry._VMEVENTS[keys[event]]
      theirs[event] = second
      attach(second and function(...)
        first(...)
        return second(...)
      end or first, event)
    end
  end

  local function step_out()
    for event, key in pairs(keys) do registry._VMEVENTS[key] = theirs[event] end
  end

  function jit.attach(handler, event) -- luacheck: ignore 122
    if type(handler) ~= "function" or (event ~= nil and type(event) ~= "string") then
      return attach(handler, event)
    end
    step_out()
    attach(handler, event)
    step_in()
  end
  step_in()
end

local coroutines = setmetatable({}, { __mode = "k" })
local set_label

---Tags the samples of the running coroutine, or with a value of nil, takes the tag away.
---@param key string
---@param value string|number|boolean|nil
function core.label(key, value)
  if type(key) ~= "string" or key == "" then
    error("a label's key must be a non-empty string", 2)
  end
  local kind = type(value)
  if kind == "number" or kind == "boolean" then
    value = tostring(value)
  elseif kind ~= "string" and kind ~= "nil" then
    error("a label's value must be a string, a number, a boolean or nil, not a " .. kind, 2)
  end
  if not set_label then
    local ffi = host.handlers and module "ffi"
    local signature = "int (*)(void *, const char *, size_t, const char *, size_t, bool)"
    set_label = ffi and ffi.cast(signature, host.keep_labels(coroutines)) or function() return 1 end
  end
  if set_label(handle, key, #key, value, value and #value or 0, false) == 0 then
    coroutines[running() or coroutines] = 0
    set_label(handle, key, #key, value, value and #value or 0, true)
  end
end

local util = jit and module "jit.util"
if util and util.tracemc then
  jit.off(portable_handlers, true)
  jit.off(attach_beside_the_program, true)
  local handlers = host.handlers and host.handlers(util.traceexitstub) or portable_handlers(util)
  attach_beside_the_program(handlers.events)
  handlers.catch_up()
end
