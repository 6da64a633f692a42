-- Lays a view's rows out as a sheet of lines, for `print` and for the browser alike.
--
-- A line is a list of spans, {text, style}, whose text is safe for a terminal. A sheet is
--   count     how many lines it has
--   header    a line that stands above them, if any
--   line(i)   makes one line, so that a long sheet costs only what is looked at
--   rows      the row on each line, where lines can be chosen
-- A table's sheet also has its `fields`, and
--   pan(first, last)   shifts a tree to the left as far as those lines allow
--   uncut(i)           the cells that line i had to shorten; nil if no line has to
-- Only the columns' names and styles decide what a table looks like: no view is known by name.

jit.off(true, true)

local text = require "vmscope.text"
local glyphs = text.glyphs

local layout = {}

local GAP, BAR, NARROWEST_TEXT, PROSE = 2, 6, 12, 100
local DEEPEST_INDENT = 20 -- beyond it the depth is written out, so that names stay in sight

local function numeric(format)
  return function(value) return format:format(value) end
end

local FORMATS = {
  count = text.count,
  percent = numeric "%.1f%%",
  seconds = numeric "%.3f s",
  address = numeric "0x%x",
  offset = numeric "%x",
  number = function(value) return (value % 1 == 0 and "%.0f" or "%.6g"):format(value) end,
}

---A cell as text. What is not known is empty.
---@param value any
---@param style string
function layout.cell(value, style)
  if value == nil then return "" end
  if type(value) == "number" then return (FORMATS[style] or FORMATS.number)(value) end
  if style ~= "bytes" then return text.safe(tostring(value)) end
  return (value:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end

---The style that goes with a share.
---@param percent? number
function layout.heat(percent)
  percent = type(percent) == "number" and percent or 0
  return percent >= 10 and "hot" or percent >= 2 and "warm" or nil
end

---@param list table
---@param name string
function layout.has(list, name)
  for _, column in ipairs(list.columns) do
    if column.name == name then return true end
  end
  return false
end

---Whether this is one row of many facts, which reads better downwards.
---@param list table
function layout.is_record(list)
  return list.record or #list == 1 and layout.has(list, "taken")
end

---A function that gives a row's share, not counting subtotals, which only machine code has.
---@param list table
---@param name string the share's column
function layout.shares(list, name)
  local has_subtotals = layout.has(list, "offset")
  return function(row)
    return not (has_subtotals and row.kind == "region") and tonumber(row[name]) or 0
  end
end

---Takes the rows without self samples off the end of a table that is ordered by self.
---@param list table
function layout.keep_self(list)
  while #list > 0 and list[#list].self == 0 do
    list[#list] = nil
  end
end

---A column's heading.
---@param name string
function layout.heading(name)
  return text.safe((name:gsub("_percent$", " %%"):gsub("_", " ")))
end

---A sheet of ready lines.
---@param lines table[]
function layout.sheet(lines)
  return { count = #lines, line = function(i) return lines[i] end }
end

---A sheet of {label, safe text} pairs, with the text wrapped. A pair without text is a heading.
---@param entries table[]
---@param width integer
function layout.definitions(entries, width)
  local indent, lines = 0, {}
  for _, entry in ipairs(entries) do
    if entry[2] then indent = math.max(indent, text.width(entry[1]) + GAP) end
  end
  for _, entry in ipairs(entries) do
    if not entry[2] then lines[#lines + 1] = { { entry[1], "heading" } } end
    for i, part in ipairs(entry[2] and text.wrap(entry[2], width - indent) or {}) do
      lines[#lines + 1] = { { text.pad(i == 1 and entry[1] or "", indent), "accent" }, { part } }
    end
  end
  return layout.sheet(lines)
end

---The cells of one row, downwards and uncut.
---@param row table
---@param columns table[]
---@param width integer
function layout.record(row, columns, width)
  local entries = {}
  for _, column in ipairs(columns) do
    if column.style ~= "hidden" and row[column.name] ~= nil then
      local name = text.safe((column.name:gsub("_", " ")))
      entries[#entries + 1] = { name, layout.cell(row[column.name], column.style) }
    end
  end
  return layout.definitions(entries, width)
end

-- How readily a column gives up its width, where 1 is usual.
local YIELDS = { where = 1.4, ["function"] = 1.6, text = 0.6, reason = 0.6 }

-- A field is a column as it is shown: {name, style, heading, width, yields, show(row)}.
local function make_field(column, list)
  local name, style = column.name, column.style
  local field = { name = name, style = style, heading = layout.heading(name) }
  -- Listings and charts are mostly zeros, among which the rest would be hard to spot.
  local is_sparse = layout.has(list, "kind") or layout.has(list, "end") or layout.has(list, "to")
  local hides_zero = is_sparse and (style == "percent" or style == "count")
  local indents = name == "name" and layout.has(list, "depth")
  field.yields = indents and 0.3 or YIELDS[name] or 1
  function field.show(row, base)
    if hides_zero and row[name] == 0 then return "" end
    -- Without self time, the category is only that of what the row calls.
    if name == "category" and row.self == 0 then return "" end
    local cell = layout.cell(row[name], style)
    if not (indents and row.depth) then return cell end
    local depth = row.depth - (base or 0)
    if depth <= DEEPEST_INDENT then return (" "):rep(depth) .. cell end
    return ("%s[%d] %s"):format((" "):rep(DEEPEST_INDENT - 4), row.depth, cell)
  end
  return field
end

-- In a listing, these rows have words that may run on over the columns to their right.
local RUNS_ON = { region = true, label = true, gap = true }

local function measure(field, list)
  local width, largest, name = 0, nil, field.name
  local grows = FORMATS[field.style]
  for _, row in ipairs(list) do
    local value = row[name]
    if grows and type(value) == "number" and value > 0 and value % 1 == 0 then
      if not largest or value > largest[name] then largest = row end
    elseif value ~= nil and (grows or not RUNS_ON[row.kind]) then
      width = math.max(width, text.width(field.show(row)))
    elseif value ~= nil then
      width = math.max(width, 1)
    end
  end
  if largest then width = math.max(width, #field.show(largest)) end
  return width
end

local function make_fields(list, sorted)
  local fields = {}
  for _, column in ipairs(list.columns) do
    if column.style ~= "hidden" then
      local field = make_field(column, list)
      if sorted and sorted.name == column.name then
        field.heading = field.heading .. glyphs[sorted.ascending and "ascending" or "descending"]
      end
      field.width = measure(field, list)
      if field.width > 0 then
        field.width = math.max(field.width, text.width(field.heading))
        fields[#fields + 1] = field
      end
    end
  end
  return fields
end

-- Makes the fields fit. Raw bytes go first; then the widest text gives way, and numbers do.
local function fit(fields, width)
  local function excess()
    local total = -GAP
    for _, field in ipairs(fields) do
      if field.width > 0 then total = total + field.width + GAP + (field.bar and BAR + 1 or 0) end
    end
    return total - width
  end
  local function drop(is_spare)
    for i = #fields, 1, -1 do
      if excess() > 0 and is_spare(fields[i]) then fields[i].width = 0 end
    end
  end
  local function squeeze(narrowest)
    for _ = 1, excess() do
      local widest, most = nil, 0
      for _, field in ipairs(fields) do
        local claim = field.width * field.yields
        if field.style == "text" and field.width > narrowest(field) and claim > most then
          widest, most = field, claim
        end
      end
      if not widest then return end
      widest.width, widest.is_squeezed = widest.width - 1, true
    end
  end
  for _, field in ipairs(fields) do
    field.width = math.min(field.width, width * 2)
  end
  drop(function(field) return field.style == "bytes" end)
  squeeze(function(field) return NARROWEST_TEXT * 2 / field.yields end)
  drop(function(field) return field.name == "self" end)
  squeeze(function() return NARROWEST_TEXT end)
  drop(function(field) return field.style ~= "text" and not field.bar end)
end

local KIND_STYLES = {
  region = "heading", label = "heading", gap = "dim", bytecode = "dim", ir = "dim",
}

local function style_of(field, row, is_machine_code)
  if field.bar then return layout.heat(row[field.name]) end
  if field.style == "percent" then return nil end
  if field.style ~= "text" or field.name == "where" then return "dim" end
  if row[field.name] == row.category then return row.category end
  if row.kind == "source" and is_machine_code then return "accent" end
  return row.kind and (KIND_STYLES[row.kind] or layout.heat(row.self_percent))
end

-- Of a place in the source, the line number is the last thing to lose.
local function shorten(cell, width)
  if text.width(cell) <= width then return cell end
  local file, line = cell:match "^([^ ]+)(:%d[%d-]*)$"
  if not file or #line >= width then return text.clip(cell, width) end
  return text.clip(file:match "[^/]*$", width - #line) .. line
end

---A sheet with one line for each row.
---@param list table
---@param width? integer
---@param sorted? table {name, ascending}, to mark in the header
function layout.table(list, width, sorted)
  local all, fields, hottest = make_fields(list, sorted), {}, 0
  local is_machine_code = layout.has(list, "offset")
  local is_tree = layout.has(list, "depth") and layout.has(list, "total_percent")
  local barred = is_tree and "total_percent" or "self_percent"
  local share = layout.shares(list, barred)
  for _, row in ipairs(list) do
    hottest = math.max(hottest, share(row))
  end
  for _, field in ipairs(all) do
    field.bar = field.name == barred and field.style == "percent"
  end
  if width then fit(all, width) end
  for _, field in ipairs(all) do
    if field.width > 0 then fields[#fields + 1] = field end
  end

  local base = 0 -- the depth that is not indented
  local function make_line(row)
    local line = {}
    for i, field in ipairs(fields) do
      local cell = row and field.show(row, base) or field.heading
      local is_number = FORMATS[field.style] ~= nil
      if not (row and RUNS_ON[row.kind]) then cell = shorten(cell, field.width) end
      cell = (" "):rep(i > 1 and GAP or 0) .. text.pad(cell, field.width, is_number)
      line[#line + 1] = { cell, row and style_of(field, row, is_machine_code) }
      if field.bar then
        local heat = row and share(row) or 0
        local bar = heat > 0 and text.bar(heat / hottest, BAR) or ""
        line[#line + 1] = { " " .. text.pad(bar, BAR), layout.heat(heat) or "dim" }
      end
    end
    return line
  end
  local sheet = { count = #list, rows = list, fields = fields }
  sheet.header = #list > 0 and make_line() or nil
  function sheet.line(i) return make_line(list[i]) end
  function sheet.pan(first, last)
    base = list[first] and tonumber(list[first].depth) or 0
    for i = first, math.min(last, #list) do
      base = math.min(base, tonumber(list[i].depth) or 0)
    end
  end
  function sheet.uncut(i)
    local cells
    for _, field in ipairs(fields) do
      if field.is_squeezed then
        local cell = field.show(list[i], base)
        cells = cells or {}
        if text.width(cell) > field.width then cells[#cells + 1] = cell:match "^ *(.*)" end
      end
    end
    return cells and table.concat(cells, "  ")
  end
  return sheet
end

---The sheet that suits a table.
---@param list table
---@param width? integer
---@param sorted? table
function layout.of(list, width, sorted)
  if layout.is_record(list) then return layout.record(list[1], list.columns, width or PROSE) end
  return require("vmscope.panes").sheet(list, width) or layout.table(list, width, sorted)
end

---A line without its styles.
---@param line table[]
function layout.flatten(line)
  local parts = {}
  for i, span in ipairs(line) do
    parts[i] = span[1]
  end
  return table.concat(parts):match "^(.*[^ ])" or ""
end

---Notes as lines of plain text.
---@param notes string[]
---@param width? integer
function layout.notes(notes, width)
  local lines = {}
  for _, note in ipairs(notes) do
    for i, part in ipairs(text.wrap(text.safe(note), (width or PROSE) - #"note: ")) do
      lines[#lines + 1] = (i == 1 and "note: " or "      ") .. part
    end
  end
  return lines
end

---A table, with its title, chart and notes, as lines of plain text.
---@param list table
---@param width? integer
---@return string[]
function layout.plain(list, width)
  local lines, sheet = {}, layout.of(list, width)
  local function add(line) lines[#lines + 1] = width and text.clip(line, width) or line end
  if list.title and list.title ~= "" then add(text.safe(list.title)) end
  if sheet.header then add(layout.flatten(sheet.header)) end
  for i = 1, sheet.count do
    add(layout.flatten(sheet.line(i)))
  end
  if #list == 0 then add "(no rows)" end
  for _, line in ipairs(layout.notes(list.notes, width)) do
    add(line)
  end
  return lines
end

return layout
