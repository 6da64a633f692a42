-- Source, bytecode, IR and machine code in columns of their own.
--
-- The view gives them one after another, for each stretch of machine code. Here each stretch
-- becomes a block whose parts stand side by side. On a narrow screen they stay as they came.

jit.off(true, true)

local layout = require "vmscope.layout"
local text = require "vmscope.text"

local panes = {}

local PANES = {
  { kind = "source", heading = "source", style = "accent" },
  { kind = "bytecode", heading = "bytecode", style = "dim" },
  { kind = "ir", heading = "IR", style = "dim" },
  { kind = "instruction", heading = "machine code, block by block" },
}
local PLACE = { source = 1, bytecode = 2, ir = 3, instruction = 4 }
local BORDER = {} -- stands between two blocks
local NARROWEST_PANE = 28
local DIVIDER = " " .. text.glyphs.divider .. " "

-- The headings make the view's own "bc" and "ir" needless, as the title does the `home` file.
local function words(row, home)
  local said = layout.cell(row.text, "text")
  local is_at_home = row.kind == "source" and row.file == home
  if is_at_home then return (said:gsub("^[^ ]*:(%d[%d-]*  )", "%1")) end
  if row.kind == "label" then return ("%11s"):format(said) end
  if row.kind ~= "instruction" then return (said:gsub("^  [bi][cr]  ", "")) end
  local share = (row.self_percent or 0) > 0 and layout.cell(row.self_percent, "percent") or ""
  return ("%6s %4s %s"):format(share, layout.cell(row.offset, "offset"), said)
end

-- Deals the rows into lines, each of which has a row for some of the panes, or one `across` them.
local function deal(list)
  local lines, start, filled, label = {}, 0, {}, nil
  local function put(row, place)
    filled[place] = (filled[place] or 0) + 1
    local line = lines[start + filled[place]] or {}
    line[place], lines[start + filled[place]] = row, line
  end
  for _, row in ipairs(list) do
    local place = PLACE[row.kind]
    if row.kind == "label" then
      label = row -- it waits for its instruction, which may begin the next block
    elseif place == PLACE.instruction then
      if label then put(label, place) end
      put(row, place)
      label = nil
    elseif place then
      if filled[PLACE.instruction] then
        lines[#lines + 1] = { across = BORDER }
        start, filled = #lines, {}
      end
      if place == PLACE.source then
        -- A source line stands beside the first of its bytecodes.
        local level = math.max(filled[PLACE.source] or 0, filled[PLACE.bytecode] or 0)
        filled[PLACE.source], filled[PLACE.bytecode] = level, level
      end
      put(row, place)
    else
      lines[#lines + 1] = { across = row }
      start, filled = #lines, {}
    end
  end
  return lines
end

-- Takes from the widest pane until all fit. The machine code is the last to give.
local function share_out(widths, room)
  for _, width in pairs(widths) do
    room = room - width - text.width(DIVIDER)
  end
  for _ = 1, -room - text.width(DIVIDER) do
    local widest, most = nil, 0
    for place, width in pairs(widths) do
      local claim = place == #PANES and width * 0.6 or width
      if claim > most then widest, most = place, claim end
    end
    widths[widest] = widths[widest] - 1
  end
end

---The sheet of a listing that has bytecode or IR, or nil for any other or if there is no room.
---@param list table
---@param width? integer
function panes.sheet(list, width)
  if not (width and layout.has(list, "kind")) then return nil end
  local widths, count, home = {}, 0, nil
  for _, row in ipairs(list) do
    local place = PLACE[row.kind]
    home = home or row.file
    if place and not widths[place] then widths[place], count = #PANES[place].heading, count + 1 end
    if place then widths[place] = math.max(widths[place], text.width(words(row, home))) end
  end
  if not (widths[PLACE.bytecode] or widths[PLACE.ir]) or width < count * NARROWEST_PANE then
    return nil
  end
  share_out(widths, width)

  local function make_line(cell_of)
    local line = {}
    for place, pane in ipairs(PANES) do
      if widths[place] then
        local cell, style = cell_of(pane, place)
        if #line > 0 then line[#line + 1] = { DIVIDER, "dim" } end
        line[#line + 1] = { text.pad(text.clip(cell, widths[place]), widths[place]), style }
      end
    end
    return line
  end
  local lines = deal(list)
  local sheet = { count = #lines, rows = {} }
  sheet.header = make_line(function(pane) return pane.heading end)
  for i, line in ipairs(lines) do
    sheet.rows[i] = line.across or line[4] or line[1] or line[2] or line[3]
  end
  function sheet.line(i)
    local line = lines[i]
    local across = line.across
    if across == BORDER then return { { text.glyphs.rule:rep(width), "dim" } } end
    if across then
      local share = layout.cell(across.self_percent, "percent")
      return { { words(across), "heading" }, { "  " .. share, layout.heat(across.self_percent) } }
    end
    return make_line(function(pane, place)
      local row = line[place]
      return row and words(row, home) or "", pane.style or row and layout.heat(row.self_percent)
    end)
  end
  return sheet
end

return panes
