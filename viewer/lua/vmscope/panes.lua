-- Source, bytecode, IR and machine code in columns of their own.
--
-- The view `mixed` gives them one after another, for each stretch of machine code. Here each
-- stretch becomes a block of rows whose parts stand side by side.

local render = require "vmscope.render"

local DIVIDER = render.glyphs.divider .. " "
local NARROWEST_PANE = 28
local HEADINGS = { source = "source", bytecode = DIVIDER .. "bytecode", ir = DIVIDER .. "IR",
  instruction = DIVIDER .. "machine code, block by block" }

-- The headings make the view's own "bc" and "ir" needless, as the title does the `home` file.
local function text_of(row, cells, home)
  local text = cells.text or ""
  if row.kind == "source" then
    return row.file == home and text:gsub("^[^ ]*:(%d[%d-]*  )", "%1") or text
  elseif row.kind == "bytecode" or row.kind == "ir" then
    return DIVIDER .. text:gsub("^  [bi][cr]  ", "")
  end
  return ("%s%6s %4s %s"):format(DIVIDER, cells.self_percent or "", cells.offset or "", text)
end

---A listing with its kinds side by side, or nil if it has no bytecode or IR or there is no room.
---Each of the rows has the `origin` that it stands for, except those that are borders of blocks.
---@param list table
---@param width integer
return function(list, width)
  local kinds, home, panes = {}, nil, { columns = {} }
  for _, row in ipairs(list) do
    kinds[row.kind or ""], home = true, home or row.file
  end
  for _, kind in ipairs { "source", "bytecode", "ir", "instruction" } do
    if kinds[kind] then table.insert(panes.columns, { name = HEADINGS[kind], style = kind }) end
  end
  if not (kinds.bytecode or kinds.ir) or width < #panes.columns * NARROWEST_PANE then return nil end
  table.insert(panes.columns, { name = "kind", style = "hidden" })
  table.insert(panes.columns, { name = "self_percent", style = "hidden" })

  local cells, start, filled, label = render.rows(list, { layout = "cells" }), 0, {}, nil
  local function put(i, pane)
    local row = list[i]
    filled[pane] = (filled[pane] or 0) + 1
    local line = panes[start + filled[pane]]
      or { kind = "instruction", origin = row, [HEADINGS.bytecode] = DIVIDER,
        [HEADINGS.ir] = DIVIDER, [HEADINGS.instruction] = DIVIDER }
    line[HEADINGS[pane]], panes[start + filled[pane]] = text_of(row, cells[i + 1], home), line
    if pane == "instruction" then
      line.origin, line.kind, line.self_percent = row, row.kind, row.self_percent
    end
  end
  for i, row in ipairs(list) do
    if row.kind == "label" then
      label = i -- it waits for its instruction, which may begin the next block
    elseif row.kind == "instruction" or row.kind == "gap" then
      if label then put(label, "instruction") end
      put(i, "instruction")
      label = nil
    else
      if filled.instruction then
        panes[#panes + 1] = { kind = "gap" }
        start, filled = #panes, {}
      end
      if row.kind == "source" then -- it stands beside the first of its bytecodes
        filled.source = math.max(filled.source or 0, filled.bytecode or 0)
        filled.bytecode = filled.source
      end
      put(i, HEADINGS[row.kind] and row.kind or "instruction")
      if not HEADINGS[row.kind] then start, filled = #panes, {} end -- a region's heading
    end
  end
  return panes
end
