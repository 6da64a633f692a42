-- The address histogram and the timeline, drawn with one column for each row of their view.
--
-- A chart is a list of lines as layout.lua has them. It stands above the view's table, and points
-- at the row that is chosen there.

jit.off(true, true)

local layout = require "vmscope.layout"
local text = require "vmscope.text"
local glyphs = text.glyphs

local charts = {}

local AXIS = 8 -- cells to the left of the columns

-- The categories from the bottom up, and the letters that stand for them where there is no colour.
local LAYERS = {
  { "jit", "#" }, { "interpreter", "i" }, { "gc", "g" }, { "compiler", "c" },
  { "runtime", "r" }, { "native", "n" }, { "system", "s" }, { "unknown", "?" },
}
-- The last of these that happened in a stretch of time marks it.
local EVENTS = {
  { "compiles", "+", "jit" }, { "aborts", "x", "warm" }, { "flushes", "F", "hot" },
}

---How many buckets a chart of this width has room for.
---@param width integer
function charts.buckets(width)
  return math.max(width - AXIS - 1, 2)
end

local function share(row, category)
  return row[category] or 0
end

local function fill_of(layer)
  return text.colourful and glyphs.upward[8] or layer[2]
end

local histogram = { first = "start", last = "end", style = "address" }

function histogram.value(row) return row.self_percent or 0 end

function histogram.scale(top) return layout.cell(top, "percent") end

function histogram.cell(row, filled, level)
  local eighths = math.min(math.ceil((filled - level + 1) * 8), 8)
  return glyphs.upward[eighths] or " ", layout.heat(row.self_percent) or "accent"
end

local timeline = { first = "from", last = "to", style = "seconds" }

function timeline.value(row) return row.self or 0 end

timeline.scale = text.count

-- A cell belongs to the category at its middle.
function timeline.cell(row, filled, level)
  local height = math.ceil(filled - 0.25)
  if filled > 0 and height == 0 then height = 1 end
  if level > height then return " " end
  local whole = 0
  for _, layer in ipairs(LAYERS) do
    whole = whole + share(row, layer[1])
  end
  local middle = (level - 0.5) / height * whole
  for _, layer in ipairs(LAYERS) do
    middle = middle - share(row, layer[1])
    if middle < 0 then return fill_of(layer), layer[1] end
  end
  return " "
end

function timeline.mark(row)
  for i = #EVENTS, 1, -1 do
    if (row[EVENTS[i][1]] or 0) > 0 then return EVENTS[i][2], EVENTS[i][3] end
  end
  return glyphs.rule, "dim"
end

function timeline.legend(list, lines)
  local function add(symbol, style, name, amount)
    for _, row in ipairs(list) do
      if (amount(row, name) or 0) > 0 then
        table.insert(lines[#lines], { " " .. symbol, style })
        table.insert(lines[#lines], { " " .. name, "dim" })
        return
      end
    end
  end
  lines[#lines + 1] = {}
  for _, layer in ipairs(LAYERS) do
    add(fill_of(layer), layer[1], layer[1], share)
  end
  if #lines[#lines] > #LAYERS then lines[#lines + 1] = {} end
  for _, event in ipairs(EVENTS) do
    add(event[2], event[3], event[1], rawget)
  end
end

charts.kinds = { histogram = histogram, timeline = timeline }

---@param kind table one of `kinds`
---@param list table its view's rows
---@param width integer
---@param height integer of the columns
---@param chosen integer the row to point at
function charts.draw(kind, list, width, height, chosen)
  local top, lines = 0, {}
  for _, row in ipairs(list) do
    top = math.max(top, kind.value(row))
  end
  if top == 0 then return lines end
  local stretch = math.max(math.floor(charts.buckets(width) / #list), 1)
  local function add(label, cell_of)
    local line = { { text.pad(label, AXIS - 1, true) .. " ", "dim" } }
    for i, row in ipairs(list) do
      local cell, style = cell_of(row, i)
      line[i + 1] = { cell:rep(stretch), style }
    end
    lines[#lines + 1] = line
  end

  for level = height, 1, -1 do
    add(level == height and kind.scale(top) or "", function(row, i)
      local cell, style = kind.cell(row, kind.value(row) / top * height, level)
      if i == chosen and cell == " " then return glyphs.dot, "dim" end
      return cell, style
    end)
  end
  add("", function(row, i)
    if i == chosen then return glyphs.pointer, "heading" end
    if kind.mark then return kind.mark(row) end
    return glyphs.rule, "dim"
  end)
  local first = layout.cell(list[1][kind.first], kind.style)
  local last = layout.cell(list[#list][kind.last], kind.style)
  local span = first .. " " .. text.pad(last, #list * stretch - #first - 1, true)
  lines[#lines + 1] = { { (" "):rep(AXIS) .. span, "dim" } }
  if kind.legend then kind.legend(list, lines) end
  return lines
end

return charts
