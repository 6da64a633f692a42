-- The table that a view returns, and its rows.
--
-- A table is a list of rows with `title`, `notes` and `columns`, and a row is a plain record. Both
-- print themselves. A row's hidden keys are queries, which is how it opens into the next level.

local native = require "vmscope.native"
local query = require "vmscope.query"
local render = require "vmscope.render"
local fail = native.fail

local rows = {}

local Rows, Row, rows_meta = {}, {}, {}

-- The table that a row belongs to, or nil for anything that is not a row.
local function owner(row)
  local meta = getmetatable(row)
  return type(meta) == "table" and rawget(meta, "vmscope_rows") or nil
end

---@param value any
function rows.is(value)
  return getmetatable(value) == rows_meta
end

---@param list table
---@param name string
function rows.has_column(list, name)
  for _, column in ipairs(list.columns) do
    if column.name == name then return true end
  end
end

---The layout that suits a table: `info` and `status` are one row that reads better downwards.
---@param list table
function rows.layout(list)
  return #list == 1 and rows.has_column(list, "taken") and "record" or "table"
end

---The query that opens a row, or nil and the reason why it does not open that way.
---@param row table
---@param how string as for the primitive row_query
function rows.query_of(row, how)
  local list = owner(row)
  if not list.profile then return nil, "this table is not part of a profile" end
  local handle = list.profile.state.handle or fail "this profile is closed"
  local found, reason = native.try("row_query", handle, { row, columns = list.columns }, 0, how)
  return found and found[1].query, reason
end

local function check(is_right, what, method)
  if not is_right then fail("%s is a method: call it as %s:%s()", method, what, method) end
end

local function view(profile, text)
  return require("vmscope.profile").view(profile, text)
end

---The table as lines of plain text.
---@param width? integer cells to fit; as wide as it needs by default
---@return string[]
function Rows:render(width)
  check(rows.is(self), "rows", "render")
  return render.lines(render.rows(self, { layout = rows.layout(self), width = width }))
end

---Opens the browser at this table.
function Rows:browse()
  check(rows.is(self), "rows", "browse")
  if not self.profile then fail "this table is not part of a profile" end
  return require("vmscope.browser").browse(self.profile, self.query)
end

rows_meta.__index = native.publish(Rows)
rows_meta.__tostring = native.unsampled(function(self)
  return table.concat(Rows.render(self), "\n")
end)

for way in ("open callers callees source instructions mixed histogram"):gmatch "%S+" do
  Row[way] = native.unsampled(function(row, filter)
    check(owner(row), "row", way)
    local found, reason = rows.query_of(row, query.with(way, filter))
    return view(owner(row).profile, found or fail("%s", reason))
  end)
end

local show_row = native.unsampled(function(row)
  local list = owner(row)
  local alone = { row, columns = list.columns, notes = list.notes }
  return table.concat(render.lines(render.rows(alone, { layout = rows.layout(list) })), "\n")
end)

---Gives the rows that a primitive returned their methods.
---@param list table
---@param profile? table what their keys refer to
---@param text? string the query that gave them
function rows.adopt(list, profile, text)
  list.profile, list.query, list.notes = profile, text, list.notes or {}
  -- A column hides the method of the same name, so that an unknown cell is always nil.
  local methods = {}
  for name, method in pairs(Row) do
    if not rows.has_column(list, name) then methods[name] = method end
  end
  local row_meta = { __index = methods, __tostring = show_row, vmscope_rows = list }
  for _, row in ipairs(list) do
    setmetatable(row, row_meta)
  end
  return setmetatable(list, rows_meta)
end

local function guess_style(name, value)
  if name == "key" or name:find "_key$" or name == "depth" then return "hidden" end
  if type(value) ~= "number" then return "text" end
  if name:find "percent$" then return "percent" end
  return (name == "self" or name == "total") and "count" or "number"
end

-- Shares first and words last, as in the built-in views.
local STYLE_ORDER = { percent = 1, count = 2, number = 3, text = 4, hidden = 5 }

local function guess_columns(list)
  local columns, seen = {}, {}
  for _, row in ipairs(list) do
    for name, value in pairs(row) do
      if not seen[name] then
        seen[name] = true
        columns[#columns + 1] = { name = name, style = guess_style(name, value) }
      end
    end
  end
  if #columns == 0 then columns[1] = { name = "name", style = "text" } end
  table.sort(columns, function(a, b)
    if a.style ~= b.style then return STYLE_ORDER[a.style] < STYLE_ORDER[b.style] end
    if a.name == "name" or b.name == "name" then return b.name ~= "name" end
    return a.name < b.name
  end)
  return columns
end

local function copy_row(row, what)
  local copy = {}
  for name, value in pairs(native.expect(row, what, "table")) do
    if type(name) ~= "string" then fail("%s must have named fields, as in {name = value}", what) end
    copy[name] = value
  end
  return copy
end

---Makes a table of what a user's view returned: a list of other views' rows, or of any records.
---@param result any
---@param name string the view's
---@param profile table
---@param text string its query
function rows.from(result, name, profile, text)
  native.expect(result, ("the result of the view '%s'"):format(name), "table")
  local list = { title = tostring(result.title or name), notes = {} }
  for i, row in ipairs(result) do
    list[i] = copy_row(row, ("row %d of the view '%s'"):format(i, name))
  end
  local origin = rows.is(result) and result or owner(result[1])
  list.columns = origin and origin.columns or guess_columns(list)
  local seen, info = {}, view(profile, query.build("info", query.filters(text)))
  for _, notes in ipairs { result.notes or {}, info.notes } do
    for _, note in ipairs(native.expect(notes, "a view's notes", "table")) do
      if not seen[note] then list.notes[#list.notes + 1] = tostring(note) end
      seen[note] = true
    end
  end
  return rows.adopt(list, profile, text)
end

return rows
