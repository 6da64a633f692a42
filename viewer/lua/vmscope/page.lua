-- One page of the browser: a view's rows, their order, and the cursor among them.
--
-- A page has a `query`, or else a `make(width)` that gives its sheet, as the help has. Its
-- `filters` are those that go along to any other view. A long view is fetched in growing parts.

jit.off(true, true)

local charts = require "vmscope.charts"
local layout = require "vmscope.layout"
local profiles = require "vmscope.profile"
local query = require "vmscope.query"
local terminal = require "vmscope.terminal"

local Page = {}
Page.__index = Page

Page.MARGIN = 2 -- cells: one for the cursor, one at the right edge

local FIRST_PART, GROWTH, MOST_ROWS = 2000, 5, 50000

---@param page table with profile, filters, crumb, and query or make
function Page.new(page)
  page.cursor, page.top, page.limit = 1, 1, FIRST_PART
  page.view = page.query and query.parse(page.query)
  page.chart = charts.kinds[page.view]
  setmetatable(page, Page):fit((terminal.size()))
  for i, row in ipairs(page.sheet.rows or {}) do
    if row.focus == 1 then page:go(i, "centre") end
  end
  return page
end

function Page:fetch()
  if profiles.user_view(self.view) then
    self.list = terminal.lend(profiles.view, self.profile, self.query)
  elseif self.chart then
    local buckets = charts.buckets(self.width)
    self.list = profiles.view(self.profile, query.with(self.query, { buckets = buckets }))
  else
    self.list = profiles.view(self.profile, query.with(self.query, { limit = self.limit }))
    -- The code that merely called into a category is no part of it.
    if self.view == "code" and query.filters(self.query).category then
      layout.keep_self(self.list)
    end
    self.is_partial = #self.list >= self.limit
    -- A listing's hottest row may be anywhere.
    if self.is_partial and self.limit < MOST_ROWS and layout.has(self.list, "kind") then
      self.limit = MOST_ROWS
      self:fetch()
    end
  end
end

---Whether the order of the rows carries meaning.
function Page:is_ordered()
  if self.make or self.chart or not self.sheet.fields then return true end
  return layout.has(self.list, "kind") or layout.has(self.list, "depth")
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
    if x == y then return place[a] < place[b] end
    return (x < y) == sorted.ascending
  end)
  return copy
end

function Page:arrange()
  local width = self.width - Page.MARGIN
  if self.make then
    self.sheet = self.make(width)
  else
    local list = self.sorted and sorted_copy(self.list, self.sorted) or self.list
    self.sheet = layout.of(list, width, self.sorted)
  end
  self:go(self.cursor)
end

---Lays the page out for a width, if it is not already.
---@param width integer
function Page:fit(width)
  if width == self.width then return end
  local row = self.sheet and self:row()
  self.width = width
  if self.query and (self.chart or not self.list) then self:fetch() end
  self:arrange()
  for i, other in ipairs(row and self.sheet.rows or {}) do
    if other == row then return self:go(i) end
  end
end

---Fetches more of a long view: the next part, or with `all` as much as the browser will hold.
---@param all? boolean
function Page:extend(all)
  if not self.is_partial or self.limit >= MOST_ROWS then return end
  self.limit = all and MOST_ROWS or self.limit * GROWTH
  self:fetch()
  self:arrange()
end

---Shows the same view of a later profile. The cursor stays at the top, or else with its row.
---@param profile table
function Page:renew(profile)
  local chosen = self.cursor > 1 and self:row()
  self.profile = profile
  self:fetch()
  self:arrange()
  local function is_chosen(row)
    return row and row.name == chosen.name and row.file == chosen.file and row.depth == chosen.depth
  end
  if not chosen or not chosen.name or is_chosen(self:row()) then return end
  for i, row in ipairs(self.sheet.rows or {}) do
    if is_chosen(row) then return self:go(i) end
  end
end

---@param sorted? table {name, ascending}; nil is the view's own order
function Page:sort(sorted)
  self.sorted, self.cursor = sorted, 1
  self:arrange()
end

---The row under the cursor, if any.
function Page:row()
  return self.sheet.rows and self.sheet.rows[self.cursor]
end

---@param line integer
---@param centre? any show the lines around it too
function Page:go(line, centre)
  self.cursor, self.centre = math.max(math.min(line, self.sheet.count), 1), centre or self.centre
end

---Scrolls so that the cursor is among `height` lines. A page without rows has no cursor to show,
---and scrolls as a whole.
---@param height integer
function Page:scroll(height)
  local last_top = math.max(self.sheet.count - height + 1, 1)
  if not self.sheet.rows then
    self.cursor = math.min(self.cursor, last_top)
    self.top = self.cursor
  elseif self.centre and (self.cursor < self.top + 2 or self.cursor > self.top + height - 3) then
    self.top = self.cursor - math.floor(height / 2)
  end
  self.top = math.min(math.max(self.top, self.cursor - height + 1, 1), self.cursor, last_top)
  self.height, self.centre = height, nil
end

local function contains(value, wanted)
  return type(value) == "string" and value:lower():find(wanted, 1, true)
end

function Page:matches(line, wanted)
  local sheet = self.sheet
  if not sheet.fields then return contains(layout.flatten(sheet.line(line)), wanted) end
  for _, field in ipairs(sheet.fields) do
    local is_worth = field.style ~= "percent" and field.style ~= "count"
    if is_worth and contains(field.show(sheet.rows[line]), wanted) then return true end
  end
end

---Goes to the first line from `start` on that holds some text, in either case, wrapping around.
---@param wanted string
---@param start integer
---@param step 1|-1
---@return boolean found
function Page:search(wanted, start, step)
  local count = self.sheet.count
  wanted = wanted:lower()
  for distance = 0, count - 1 do
    local line = (start - 1 + distance * step) % count + 1
    if self:matches(line, wanted) then
      self:go(line, "centre")
      return true
    end
  end
  return false
end

---The lines that have samples, hottest first.
---@return integer[]
function Page:hot_lines()
  local rows, lines = self.list and self.sheet.rows, {}
  if not rows then return lines end
  local share = layout.shares(self.list, "self_percent")
  local function heat(line) return share(rows[line]) end
  for line = 1, #rows do
    if heat(line) > 0 then lines[#lines + 1] = line end
  end
  table.sort(lines, function(a, b) return heat(a) > heat(b) or heat(a) == heat(b) and a < b end)
  return lines
end

return Page
