-- Text for a terminal. The primitive `render` lays out, formats, escapes, measures and cuts all of
-- it; this file chooses its options from the environment, and adds the browser's own styles.

local native = require "vmscope.native"
local query = require "vmscope.query"

local function setting(name)
  return os.getenv(name) ~= "" and os.getenv(name) or nil
end

local locale = setting "LC_ALL" or setting "LC_CTYPE" or setting "LANG" or "C"
local unicode = locale:find "[Uu][Tt][Ff]%-?8" ~= nil

local render = { has_colour = not setting "NO_COLOR" }

---The characters to draw with. `upward` fills a cell by eighths.
render.glyphs = unicode and {
  more = "…", crumb = "›", rule = "─", divider = "│", dot = "·", live = "●", pointer = "▲",
  ascending = "↑", descending = "↓", cursor = "▸",
  upward = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
} or {
  more = "..", crumb = ">", rule = "-", divider = "|", dot = "-", live = "*", pointer = "^",
  ascending = "^", descending = "v", cursor = ">",
  upward = { "_", "_", ".", ".", ":", ":", "#", "#" },
}

-- Each style's attributes, with colour and without. Only the terminal's own 16 colours are used,
-- so that they suit a light background as well as a dark one.
local STYLES = {
  heading = { "1", "1" }, dim = { "2", "2" }, header = { "1;4", "1;4" }, chosen = { "7", "7" },
  accent = { "36" }, hot = { "1;31", "1" }, warm = { "33" }, tab = { "1;7;36", "1;7" },
  jit = { "32" }, interpreter = { "34" }, gc = { "35" }, compiler = { "33" },
  runtime = { "36" }, native = { "31" }, system = { "90" }, unknown = { "37" },
}

---The options of `render`, with those that suit the locale.
---@param options table as in docs/protocol.md
function render.options(options)
  options.unicode, options.ascii = unicode, not unicode
  local width = native.expect(options.width, "the width", "number", "nil")
  options.width = width and math.max(math.floor(width), 1)
  return query.encode(options)
end

---@param list table rows, with their `columns`
---@param options table
---@return table rows what `render` gives for the layout
function render.rows(list, options)
  return native.call("render", list, render.options(options))
end

---@param rendered table rows that have a `line`
---@return string[]
function render.lines(rendered)
  local lines = {}
  for i, row in ipairs(rendered) do
    lines[i] = row.line
  end
  return lines
end

---A value as text that is safe for a terminal, and the cells that it takes there.
---@param value any
---@param width? integer cells to cut it to
---@param style? string a column's style, or "path" for text that is to keep its end
---@return string, integer
function render.text(value, width, style)
  if width and width < 1 then return "", 0 end
  local column = { name = style == "path" and "where" or "value", style = style or "text" }
  local list = { { [column.name] = value }, columns = { column } }
  local rendered = render.rows(list, { layout = "lines", width = width })[1]
  return rendered.line, rendered.width
end

---Any text as safe lines, broken between words.
---@param text string
---@param width integer
function render.wrap(text, width)
  local list = { title = text, columns = { { name = "none", style = "hidden" } } }
  return render.lines(render.rows(list, { layout = "record", width = width }))
end

---@param style? string one of the STYLES
---@param safe string text that came from this file, or that is the viewer's own
function render.paint(style, safe)
  local attributes = style and STYLES[style][render.has_colour and 1 or 2]
  return attributes and ("\27[%sm%s\27[m"):format(attributes, safe) or safe
end

---@param painted string
function render.unpaint(painted)
  return (painted:gsub("\27%[[%d;]*m", ""))
end

return render
