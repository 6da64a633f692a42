-- One page of the browser: a view's rows, their order, and the cursor among them.
--
-- A page is given a `query`, or a ready `list` of rows, or a `make(width)` that gives lines of
-- text. Its `filters` are those that go along to any other view. `shown` holds its rows in the
-- order of the screen, or else its lines if it `is_text`.

local charts = require "vmscope.charts"
local profiles = require "vmscope.profile"
local query = require "vmscope.query"
local render = require "vmscope.render"
local rows = require "vmscope.rows"
local side_by_side = require "vmscope.panes"
local terminal = require "vmscope.terminal"

local Page = {}
Page.__index = Page

local MARGIN = 2 -- cells: one for the cursor, one at the right edge
local MOST_ROWS = 50000 -- of a query that has no limit of its own
local BLOCK = 500 -- columns are sized for two such blocks of rows, so scrolling is quick

---@param page table with profile, filters, crumb, and query, list or make
function Page.new(page)
  page.cursor, page.top = 1, 1
  if page.query then page.view, page.parameters = query.parse(page.query) end
  page.chart = charts.kinds[page.view]
  setmetatable(page, Page):fit((terminal.size()))
  page:go_to_row(function(row) return row.focus == 1 end)
  return page
end

---Whether the page's rows have a column.
---@param name string
function Page:has(name)
  return self.list and rows.has_column(self.list, name)
end

---Whether the order of the rows carries meaning.
function Page:is_ordered()
  return not self.query or self.is_text or self.chart or self:has "kind" or self:has "depth"
end

function Page:fetch()
  if profiles.user_view(self.view) then
    self.list = terminal.lend(profiles.view, self.profile, self.query)
    return
  end
  local limit = self.parameters.limit or MOST_ROWS
  local size = self.chart and { buckets = charts.buckets(self.width) } or { limit = limit }
  local list = profiles.view(self.profile, query.with(self.query, size))
  self.list, self.is_partial = list, #list == tonumber(limit)
  -- The code that merely called into a category is no part of it.
  while self.view == "code" and self.parameters.category and #list > 0 and list[#list].self == 0 do
    list[#list] = nil
  end
end

local function sorted_copy(list, sorted)
  local copy, place, name = { columns = list.columns }, {}, sorted.name
  for i, row in ipairs(list) do
    copy[i], place[row] = row, i
  end
  table.sort(copy, function(a, b)
    local x, y = a[name], b[name]
    if x == nil or y == nil then return x ~= y and y == nil or x == y and place[a] < place[b] end
    if type(x) ~= "number" or type(y) ~= "number" then x, y = tostring(x), tostring(y) end
    if x == y or x ~= x or y ~= y then return place[a] < place[b] end
    return (x < y) == sorted.ascending
  end)
  return copy
end

function Page:arrange()
  local list, width = self.list, self.width - MARGIN
  self.is_text = self.make or self.is_record or rows.layout(list) == "record"
  self.panes = not self.is_text and self:has "kind" and side_by_side(list, width)
  if self.is_text then
    self.shown = self.make and self.make(width) or render.lines(render.rows(list, {
      layout = "record", width = width, colour = render.has_colour,
      title = false, notes = not self.query,
    }))
  else
    self.shown = self.panes or self.sorted and sorted_copy(list, self.sorted) or list
  end
  self.formatted, self.hot = nil, nil
  self:go(self.cursor)
end

---Lays the page out for a width, if it is not already.
---@param width integer
function Page:fit(width)
  if width == self.width then return end
  local chosen = self.shown and self:row()
  self.width = width
  if self.query and (self.chart or not self.list) then self:fetch() end
  self:arrange()
  self:go_to_row(function(row) return row == chosen end)
end

---Shows the same view of a later profile. The cursor stays at the top, or else with its row.
---@param profile table
function Page:renew(profile)
  local chosen = self.cursor > 1 and self:row() or {}
  self.profile = profile
  self:fetch()
  self:arrange()
  self:go_to_row(function(row)
    return chosen.name and row.name == chosen.name and row.file == chosen.file
      and row.depth == chosen.depth
  end)
end

---@param sorted? table {name, heading, ascending}; nil is the view's own order
function Page:sort(sorted)
  self.sorted, self.cursor = sorted, 1
  self:arrange()
end

---The row on a line, if there is one.
---@param line? integer by default the cursor's
function Page:row(line)
  local row = not self.is_text and self.shown[line or self.cursor] or nil
  if row and self.panes then return row.origin end
  return row
end

---@param line integer
---@param centre? any show the lines around it too
function Page:go(line, centre)
  self.cursor, self.centre = math.max(math.min(line, #self.shown), 1), centre or self.centre
end

-- Goes to the first line from `start` on for which `is_wanted(line)`, wrapping around.
local function find(page, start, step, is_wanted)
  for distance = 0, #page.shown - 1 do
    local line = (start - 1 + distance * step) % #page.shown + 1
    if is_wanted(line) then
      if line ~= page.cursor then page:go(line, "centre") end
      return true
    end
  end
end

---@param is_wanted fun(row: table): any
function Page:go_to_row(is_wanted)
  find(self, self.cursor, 1, function(line) return is_wanted(self:row(line) or {}) end)
end

---The columns that are shown, with every cell as text. The first row holds the headings.
function Page:cells()
  self.formatted = self.formatted or render.rows(self.shown, { layout = "cells" })
  return self.formatted
end

---Goes to the first line from `start` on that holds some text, in either case, wrapping around.
---@param wanted string
---@param start integer
---@param step 1|-1
---@return true? found
function Page:search(wanted, start, step)
  wanted = render.text(wanted):lower()
  local function holds(text) return text:lower():find(wanted, 1, true) end
  return find(self, start, step, function(line)
    if self.is_text then return holds(render.unpaint(self.shown[line])) end
    local cells = self:cells()
    for _, column in ipairs(cells[1] and cells.columns or {}) do
      local is_amount = column.style == "percent" or column.style == "count"
      if not is_amount and holds(cells[line + 1][column.name]) then return true end
    end
  end)
end

---The lines that have samples, hottest first. The subtotal of a region does not count.
---@return integer[]
function Page:hot_lines()
  if self.hot then return self.hot end
  local lines, heat = {}, {}
  for line = 1, self.is_text and 0 or #self.shown do
    local row = self.shown[line]
    heat[line] = row.kind ~= "region" and tonumber(row.self_percent) or 0
    if heat[line] > 0 then lines[#lines + 1] = line end
  end
  table.sort(lines, function(a, b) return heat[a] > heat[b] or heat[a] == heat[b] and a < b end)
  self.hot = lines
  return lines
end

---Scrolls so that the cursor is among `height` lines. Text has no cursor, and scrolls as a whole.
---@param height integer
function Page:scroll(height)
  local last_top = math.max(#self.shown - height + 1, 1)
  if self.is_text then
    self.cursor = math.min(self.cursor, last_top)
    self.top = self.cursor
  elseif self.centre and (self.cursor < self.top + 2 or self.cursor > self.top + height - 3) then
    self.top = self.cursor - math.floor(height / 2)
  end
  self.top = math.min(math.max(self.top, self.cursor - height + 1, 1), self.cursor, last_top)
  self.height, self.centre = height, nil
end

---The headings and the rows in sight, as the layout `screen` of `render` gives them.
function Page:render()
  local skipped = math.max(math.floor(self.top / BLOCK) - 1, 0) * BLOCK
  local last = math.min(skipped + 2 * BLOCK + self.height, #self.shown)
  local part = { columns = self.shown.columns, unpack(self.shown, skipped + 1, last) }
  part[#part + 1] = self.shown[self:hot_lines()[1]] -- it sets the scale of the bars
  local first = self.top - skipped - 1
  return render.rows(part, {
    layout = "screen", width = self.width - MARGIN, colour = render.has_colour,
    first = first, limit = math.min(self.height, last - skipped - first),
  })
end

return Page
