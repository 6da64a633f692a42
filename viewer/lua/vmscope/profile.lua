-- A profile: a handle into the analysis library, with one method for each view.
--
-- The methods come from the protocol's own list of views and from the user's, so a new view needs
-- no edit here. The handle is given back by `close`, or when the profile is collected.

jit.off(true, true)

local layout = require "vmscope.layout"
local native = require "vmscope.native"
local query = require "vmscope.query"
local rows = require "vmscope.rows"
local text = require "vmscope.text"
local call, expect, fail = native.call, native.expect, native.fail

local profiles = { user_views = {} }

local Profile, meta = {}, {}
local HOTTEST = 10

-- The parameter that a view's method takes before its filter, as in profile:callers "parse".
local SUBJECTS = {
  callees = "function", callers = "function", lines = "function", source = "function",
  family = "code", histogram = "code", instructions = "code", mixed = "code", regions = "code",
  code = "library", match = "text", ["code-at"] = "function", stack = "id",
}

local REQUIRES = {
  callees = true, callers = true, source = true, instructions = true, mixed = true, regions = true,
  ["code-at"] = true, stack = true,
}

---The parameter without which a view has nothing to show, if it has one.
---@param name string
function profiles.required_subject(name)
  return REQUIRES[name] and SUBJECTS[name]
end

---@param value any
function profiles.is(value)
  return getmetatable(value) == meta
end

local function state_of(profile)
  if not profiles.is(profile) then fail "call a profile's methods with a colon: profile:NAME()" end
  return profile.state
end

local function handle_of(profile)
  return state_of(profile).handle or fail "this profile is closed"
end

local function release(state)
  local handle = state.handle
  state.handle = nil
  if handle then call("close", handle) end
end

---@param handle integer
---@param path? string or what stands for one
---@param is_foreign? any it is of another process that is running
function profiles.adopt(handle, path, is_foreign)
  local state = { handle = handle, path = path, is_foreign = is_foreign, guard = newproxy(true) }
  getmetatable(state.guard).__gc = function() pcall(release, state) end
  return setmetatable({ state = state, filters = {} }, meta)
end
local adopt = profiles.adopt

---A profile of what this process has sampled so far.
function profiles.take()
  return adopt(call "profile")
end

---@param profile table
function profiles.close(profile)
  release(state_of(profile))
end

---@param path string
---@param ... string more files, to merge with it
function profiles.open(path, ...)
  local profile = adopt(call("open", native.path(path)), path)
  for i = 1, select("#", ...) do
    local first, second = profile, profiles.open((select(i, ...)))
    profile = adopt(call("merge", handle_of(first), handle_of(second)), ("%d files"):format(i + 1))
    profiles.close(first)
    profiles.close(second)
  end
  return profile
end

---@param profile table
---@param path string
function profiles.save(profile, path)
  call("save", handle_of(profile), native.path(path))
end

---@param profile table
---@param address integer|ffi.cdata*
function profiles.stack_at(profile, address)
  if type(expect(address, "the address", "number", "cdata")) == "cdata" then
    address = tonumber(require("ffi").cast("uintptr_t", address))
  end
  return rows.adopt(call("stack_at", handle_of(profile), address), profile)
end

local built_in

---The protocol's views: a list of {name, parameters, help}, which is also indexed by name.
function profiles.built_in()
  if not built_in then
    built_in = {}
    for i, view in ipairs(call "views") do
      built_in[i], built_in[view.name] = view, view
    end
  end
  return built_in
end

---The function behind a view's name, if the user wrote it. Built-in names stay built in.
---@param name string
function profiles.user_view(name)
  return not profiles.built_in()[name] and profiles.user_views[name] or nil
end

---Runs a query. A user's view gets a profile that is already narrowed by the query's filters.
---@param profile table
---@param asked string
function profiles.view(profile, asked)
  local handle = handle_of(profile)
  local name, parameters = query.parse(asked)
  for filter, value in pairs(profile.filters) do
    parameters[filter] = parameters[filter] or value
  end
  asked = query.build(name, parameters)
  local compute = profiles.user_view(name)
  if not compute then return rows.adopt(call("view", handle, asked), profile, asked) end
  expect(compute, ("the view '%s'"):format(name), "function")
  local narrowed = setmetatable({ state = profile.state, filters = query.filters(asked) }, meta)
  local list = rows.from(compute(narrowed, parameters), name, profile, asked)
  for i = #list, (tonumber(parameters.limit) or #list) + 1, -1 do
    list[i] = nil
  end
  return list
end

---One line on what a profile holds.
---@param profile table
function profiles.summary(profile)
  local state = state_of(profile)
  if not state.summary then
    local info = profiles.view(profile, "info")[1]
    state.summary = text.count(info.samples) .. (info.samples == 1 and " sample" or " samples")
    if info.rate and info.mode then
      state.summary = ("%s at %s Hz of %s time"):format(state.summary, text.count(info.rate),
        info.mode == "cpu" and "CPU" or text.safe(info.mode))
    end
    if (info.lost or 0) > 0 then
      state.summary = ("%s, %s lost"):format(state.summary, text.count(info.lost))
    end
  end
  return state.summary
end

-- The notes on the whole profile come with every view, and are shown once, at the end.
local function overview(profile, width)
  local lines, general = { profiles.summary(profile) }, profiles.view(profile, "info").notes
  local is_general = {}
  for _, note in ipairs(general) do
    is_general[note] = true
  end
  local function add(more)
    if #more > 0 then lines[#lines + 1] = "" end
    for _, line in ipairs(more) do
      lines[#lines + 1] = line
    end
  end
  for _, name in ipairs { "categories", "functions", "code" } do
    local list, own = profiles.view(profile, query.build(name, { limit = HOTTEST })), {}
    for _, note in ipairs(list.notes) do
      if not is_general[note] then own[#own + 1] = note end
    end
    list.notes = own
    layout.keep_self(list)
    if #list > 0 then add(layout.plain(list, width)) end
  end
  add(layout.notes(general, width))
  return lines
end

---Any view by its query, such as "functions?order=total" or a row's `key`.
---@param asked string
---@param filter? table
function Profile:view(asked, filter)
  return profiles.view(self, query.with(expect(asked, "the query", "string"), filter))
end

---The categories and the hottest functions and code, as lines of plain text.
---@param width? integer
---@return string[]
function Profile:render(width)
  return overview(self, expect(width, "the width", "number", "nil"))
end

---Browses the profile, full screen.
---@return true? browsed
---@return string? why_not when the terminal is not ours
function Profile:browse()
  handle_of(self)
  return require("vmscope.browser").browse(self)
end

---What takes more or less time in `new` than here.
---@param new table
---@param options? table by, total, same_work, limit, and filters
function Profile:diff(new, options)
  if not profiles.is(new) then fail "diff needs a profile to compare with" end
  local asked = query.encode(expect(options, "the options", "table", "nil"))
  return rows.adopt(call("diff", handle_of(self), handle_of(new), asked))
end

---Writes the profile for another tool, and lists the files.
---@param format "folded"|"pprof"|"callgrind"|"html"
---@param path string
---@param filter? table
function Profile:export(format, path, filter)
  local handle, asked = handle_of(self), query.with(expect(format, "the format", "string"), filter)
  return rows.adopt(call("export", handle, asked, native.path(path)))
end

Profile.save, Profile.close, Profile.stack_at = profiles.save, profiles.close, profiles.stack_at
native.publish(Profile)

local function view_method(name)
  return native.unsampled(function(profile, subject, filter)
    local parameter = SUBJECTS[name]
    if not parameter or type(subject) == "table" then subject, filter = nil, subject end
    if parameter then expect(subject, "the " .. parameter, "string", "number", "nil") end
    local asked = query.with(query.build(name, subject and { [parameter] = subject }), filter)
    if (name == "instructions" or name == "mixed") and not select(2, query.parse(asked)).code then
      local hottest = profiles.view(profile, query.build("match", query.filters(asked)))[1]
      asked = query.with(rows.route(hottest, name, profile) or asked, filter)
    end
    return profiles.view(profile, asked)
  end)
end

local find_view = native.unsampled(function(_, method)
  if type(method) ~= "string" then return nil end
  local name = method:gsub("_", "-")
  if profiles.built_in()[name] then return view_method(name) end
  return profiles.user_views[method] and view_method(method)
end)

function meta.__index(profile, method)
  return Profile[method] or find_view(profile, method)
end

meta.__tostring = native.unsampled(function(profile)
  return profile.state.handle and table.concat(overview(profile), "\n") or "closed profile"
end)

return profiles
