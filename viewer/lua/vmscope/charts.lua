-- The address histogram and the timeline, drawn with one column for each row of their view.
--
-- A chart stands above its view's table, and points at the row that is chosen there.

local render = require "vmscope.render"
local glyphs, paint = render.glyphs, render.paint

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

local function fill_of(layer)
  return render.has_colour and glyphs.upward[8] or layer[2]
end

-- A kind of chart names the columns that give a bucket's range and height, and their styles.
-- `cell(row, height, level)` gives the character and style at one level of a bucket's column.
local histogram = {
  first = "start", last = "end", style = "address", value = "self_percent", unit = "percent",
}
local timeline = { first = "from", last = "to", style = "seconds", value = "self", unit = "count" }
charts.kinds = { histogram = histogram, timeline = timeline }

function histogram.cell(row, height, level)
  local eighths, share = math.min(math.ceil((height - level + 1) * 8), 8), row.self_percent or 0
  return glyphs.upward[eighths], share >= 10 and "hot" or share >= 2 and "warm" or "accent"
end

-- A cell belongs to the category at its middle. The shares of the categories add up to 100.
function timeline.cell(row, height, level)
  height = height > 0 and math.max(math.ceil(height - 0.25), 1) or 0
  local middle = (level - 0.5) / height * 100
  for _, layer in ipairs(LAYERS) do
    middle = middle - (row[layer[1]] or 0)
    if middle < 0 then return fill_of(layer), layer[1] end
  end
end

local function mark(row)
  for i = #EVENTS, 1, -1 do
    if (row[EVENTS[i][1]] or 0) > 0 then return EVENTS[i][2], EVENTS[i][3] end
  end
  return glyphs.rule, "dim"
end

-- Explains the layers or events that occur in the list.
local function legend(list, entries)
  local line = ""
  for _, entry in ipairs(entries) do
    for _, row in ipairs(list) do
      if (row[entry[1]] or 0) > 0 then
        local symbol = entry[3] and paint(entry[3], entry[2]) or paint(entry[1], fill_of(entry))
        line = ("%s %s %s"):format(line, symbol, paint("dim", entry[1]))
        break
      end
    end
  end
  return line
end

---@param kind table one of `kinds`
---@param list table its view's rows
---@param width integer
---@param height integer of the columns
---@param chosen integer the row to point at
---@return string[] lines
function charts.draw(kind, list, width, height, chosen)
  local top, lines = 0, {}
  for _, row in ipairs(list) do
    top = math.max(top, row[kind.value] or 0)
  end
  if top == 0 then return lines end
  local stretch = math.max(math.floor(charts.buckets(width) / #list), 1)
  for level = height, 0, -1 do
    local scale = level == height and render.text(top, nil, kind.unit) or ""
    local line = { paint("dim", (" "):rep(AXIS - 1 - #scale) .. scale .. " ") }
    for i, row in ipairs(list) do
      local cell, style
      if level > 0 then
        cell, style = kind.cell(row, (row[kind.value] or 0) / top * height, level)
      elseif i == chosen then
        cell, style = glyphs.pointer, "heading"
      else
        cell, style = mark(row)
      end
      if not cell then cell, style = i == chosen and glyphs.dot or " ", "dim" end
      line[i + 1] = paint(style, cell:rep(stretch))
    end
    lines[#lines + 1] = table.concat(line)
  end
  local first = render.text(list[1][kind.first], nil, kind.style)
  local last = render.text(list[#list][kind.last], nil, kind.style)
  local gap = (" "):rep(math.max(#list * stretch - #first - #last, 1))
  lines[#lines + 1] = paint("dim", (" "):rep(AXIS) .. first .. gap .. last)
  if kind ~= timeline then return lines end
  local layers, events = legend(list, LAYERS), legend(list, EVENTS)
  local fits = #render.unpaint(layers .. events) <= width
  lines[#lines + 1] = fits and layers .. events or layers
  lines[#lines + 1] = not fits and events or nil
  return lines
end

return charts
