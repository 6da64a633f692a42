-- A profile: a handle into the analysis library, with one method for each view.
--
-- The methods come from the protocol's own list of views and from the user's, so a new view needs
-- no edit here. The handle is given back by `close`, or when the profile is collected.

local native = require "vmscope.native"
local query = require "vmscope.query"
local render = require "vmscope.render"
local rows = require "vmscope.rows"
local call, expect, fail = native.call, native.expect, native.fail

local Profile, meta = {}, {}
local profiles = { user_views = {}, methods = Profile }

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

---@param handle integer
---@param name? string its path, or whatever else the browser is to call it
---@param is_remote? boolean it is of another process that is running
function profiles.adopt(handle, name, is_remote)
  local state = native.hold(handle, function() call("close", handle) end)
  state.name, state.is_remote = name, is_remote
  return setmetatable({ state = state, filters = {} }, meta)
end

---Calls a method of a profile, and then closes the profile.
---@param profile table
---@param method function
function profiles.use_once(profile, method, ...)
  return native.finally(profile.state.release, method, profile, ...)
end

---Reads a saved profile. Several are merged into one.
---@param path string
---@param ... string
function profiles.open(path, ...)
  local profile = profiles.adopt(call("open", expect(path, "the path", "string")), path)
  for i = 1, select("#", ...) do
    local first, second = profile.state, profiles.open((select(i, ...))).state
    profile = profiles.adopt(call("merge", first.handle, second.handle), i + 1 .. " files")
    first.release()
    second.release()
  end
  return profile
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

local SUBJECTS = { ["function"] = true, code = true, library = true, text = true, id = true }

---The parameter that names what a view is about, if it has one, as in profile:callers "parse".
---@param name string
function profiles.subject(name)
  local view = profiles.built_in()[name]
  local first = view and view.parameters:match "%S+"
  return SUBJECTS[first] and first or nil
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
  local state = profile.state
  state.summary = state.summary or call("overview", state.handle, "limit=0", "layout=parts").title
  return state.summary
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
  local handle, options = handle_of(self), render.options { width = width }
  return render.lines(call("overview", handle, query.encode(self.filters), options))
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
  return rows.adopt(call("export", handle, asked, expect(path, "the path", "string")))
end

---Looks in these folders for the source files that the profile lacks, and returns the profile.
---@param ... string
function Profile:find_sources(...)
  for i = 1, select("#", ...) do
    call("find_sources", handle_of(self), expect((select(i, ...)), "a folder", "string"))
  end
  return self
end

---@param path string
function Profile:save(path)
  call("save", handle_of(self), expect(path, "the path", "string"))
end

---Frees the profile now, rather than when it is collected.
function Profile:close()
  state_of(self).release()
end

---@param address integer|ffi.cdata*
function Profile:stack_at(address)
  if type(expect(address, "the address", "number", "cdata")) == "cdata" then
    address = tonumber(require("ffi").cast("uintptr_t", address))
  end
  return rows.adopt(call("stack_at", handle_of(self), address), self)
end

local function view_method(name)
  return native.unsampled(function(profile, subject, filter)
    local parameter = profiles.subject(name)
    if not parameter or type(subject) == "table" then subject, filter = nil, subject end
    if parameter then expect(subject, "the " .. parameter, "string", "number", "nil") end
    local asked = query.build(name, subject and { [parameter] = subject })
    return profiles.view(profile, query.with(asked, filter))
  end)
end

local methods = native.publish(Profile)

local find_view = native.unsampled(function(_, method)
  if type(method) ~= "string" then return nil end
  local name = method:gsub("_", "-")
  if profiles.built_in()[name] then return view_method(name) end
  return profiles.user_views[method] and view_method(method)
end)

function meta.__index(profile, method)
  return methods[method] or find_view(profile, method)
end

meta.__tostring = native.unsampled(function(profile)
  return profile.state.handle and table.concat(Profile.render(profile), "\n") or "closed profile"
end)

return profiles
