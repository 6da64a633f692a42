-- What the browser looks like: turns its state into one screenful of styled lines.
--
--   tabs                                   whether sampling is on
--   breadcrumbs                                           filters
--   a chart, if the view has one; then the table
--   notes
--   the profile's summary                                position
--   keys, a message or the prompt

jit.off(true, true)

local charts = require "vmscope.charts"
local layout = require "vmscope.layout"
local profiles = require "vmscope.profile"
local query = require "vmscope.query"
local text = require "vmscope.text"
local glyphs = text.glyphs

local screen = {}

-- Each style's attributes, with colour and without. Only the terminal's own 16 colours are used,
-- so that they suit a light background as well as a dark one.
local STYLES = {
  heading = { "1", "1" }, dim = { "2", "2" }, header = { "1;4", "1;4" }, chosen = { "7", "7" },
  accent = { "36" }, hot = { "1;31", "1" }, warm = { "33" }, note = { "33" },
  tab = { "1;7;36", "1;7" }, error = { "1;31", "1" },
  jit = { "32" }, interpreter = { "34" }, gc = { "35" }, compiler = { "33" },
  runtime = { "36" }, native = { "31" }, system = { "90" }, unknown = { "37" },
}
local NOTE_LINES = 3

local function width_of(line)
  local cells = 0
  for _, span in ipairs(line) do
    cells = cells + text.width(span[1])
  end
  return cells
end

-- With `style`, the whole width gets that one style.
local function paint(line, width, style)
  if style then line = { { text.pad(layout.flatten(line), width), style } } end
  local parts = {}
  for _, span in ipairs(line) do
    local shown = text.clip(span[1], width)
    local attributes = STYLES[span[2]] and STYLES[span[2]][text.colourful and 1 or 2]
    parts[#parts + 1] = attributes and ("\27[%sm%s\27[m"):format(attributes, shown) or shown
    width = shown == span[1] and width - text.width(shown) or 0
  end
  return table.concat(parts)
end

local function append(line, more)
  for _, span in ipairs(more) do
    line[#line + 1] = span
  end
  return line
end

-- `right` is left out if there is no room for it.
local function spread(left, right, width, filler)
  local room = width - width_of(left) - width_of(right)
  if room < 0 then return left end
  return append(append(left, { { (filler or " "):rep(room), "dim" } }), right)
end

local function tabs(browser)
  local line, current = {}, browser.pages[1].view
  local function add(key, name, is_current)
    append(line, is_current and { { (" %s %s "):format(key, name), "tab" } }
      or { { " " .. key, "accent" }, { " " .. name .. " " } })
  end
  local is_other = true
  for i, view in ipairs(browser.TABS) do
    add(i, view:gsub("^.", string.upper), view == current)
    is_other = is_other and view ~= current
  end
  add("v", "All views", is_other)
  return line
end

local function breadcrumbs(browser, width)
  local page, words = browser:page(), {}
  local filters = query.filters(page.query or "")
  for _, name in ipairs { "from", "to" } do
    filters[name] = filters[name] and filters[name]:gsub("(%.%d%d%d%d)%d+$", "%1")
  end
  local described = text.clip(text.safe(query.describe(filters)), math.floor(width / 2))
  local right = described == "" and {} or { { " " .. described .. " ", "note" } }
  for i = 1, #browser.pages - 1 do
    words[i] = text.clip(text.safe(browser.pages[i].crumb), 24) .. " " .. glyphs.crumb .. " "
  end
  local room = width - width_of(right) - 1
  local trail, title = table.concat(words), text.safe(page.list and page.list.title or page.crumb)
  -- A title ends by naming the filters, which have a place of their own here.
  if described ~= "" then title = title:gsub(" %b[]$", "") end
  trail = text.clip(trail, math.max(room - text.width(title), math.floor(room / 3)), "keep end")
  title = text.clip(title, room - text.width(trail))
  return spread({ { " " .. trail, "dim" }, { title, "heading" } }, right, width)
end

local function notes(page, width, height)
  local lines, most = {}, height >= 16 and NOTE_LINES or 1
  for _, note in ipairs(page.list and page.list.notes or {}) do
    for i, part in ipairs(text.wrap(text.safe(note), width - 4)) do
      lines[#lines + 1] = { { i == 1 and " ! " or "   ", "note" }, { part, "dim" } }
    end
  end
  if #lines <= most then return lines end
  local pointer, last = " (! shows all)", lines[most]
  last[2][1] = text.clip(last[2][1], width - 4 - #pointer)
  last[3] = { pointer, "note" }
  return { unpack(lines, 1, most) }
end

local function footer(browser, width)
  local page, rule = browser:page(), glyphs.rule
  local path = page.profile.state.path
  local left, right = { { rule .. " ", "dim" } }, {}
  if browser.is_sampling then
    append(left, { { glyphs.live .. " sampling ", "hot" } })
    if browser.target.name then append(left, { { browser.target.name .. ": " } }) end
  elseif path then
    append(left, { { text.clip(text.safe(path), math.floor(width / 4), "keep end") .. ": " } })
  end
  append(left, { { profiles.summary(page.profile) .. " ", "dim" } })
  if page.sheet.count > 0 then
    local place = (" %s/%s%s "):format(text.count(page.cursor), text.count(page.sheet.count),
      page.is_partial and "+" or "")
    right = { { place .. rule, "dim" } }
  end
  return spread(left, right, width, rule)
end

local function prompt_line(prompt, width)
  local label = " " .. prompt.label
  local room = width - text.width(label) - 1
  local under, after = prompt.after:match("^(" .. text.CHARACTER .. ")(.*)$")
  return {
    { label, "accent" }, { text.clip(text.safe(prompt.before), room, "keep end") },
    { text.safe(under or " "), "chosen" }, { text.safe(after or "") },
  }
end

local function hints(browser, width)
  local function spans_of(key, word)
    return { { " " .. key, "accent" }, { " " .. word .. " ", "dim" } }
  end
  local line, always = {}, append(spans_of("?", "help"), spans_of("q", "quit"))
  for _, hint in ipairs(browser:hints()) do
    local spans = spans_of(hint[1], hint[2])
    if width_of(line) + width_of(spans) + width_of(always) <= width then append(line, spans) end
  end
  return spread(line, always, width)
end

local function bottom(browser, width, height)
  local lines, prompt = notes(browser:page(), width, height), browser.prompt
  lines[#lines + 1] = footer(browser, width)
  local message = browser.message or prompt and prompt.hint and { prompt.hint, "dim" }
  for i, part in ipairs(message and text.wrap(text.safe(message[1]), width - 2) or {}) do
    if i <= height / 3 then lines[#lines + 1] = { { " " .. part, message[2] } } end
  end
  if prompt or not message then
    lines[#lines + 1] = prompt and prompt_line(prompt, width) or hints(browser, width)
  end
  return lines
end

---@param browser table
---@param width integer
---@param height integer
---@return string[] lines for terminal.show
function screen.draw(browser, width, height)
  local page, lines = browser:page(), { columns = width }
  local function add(line, style)
    if #lines < height then lines[#lines + 1] = paint(line, width, style) end
  end
  page:fit(width)
  local sheet, below = page.sheet, bottom(browser, width, height)
  add(tabs(browser))
  add(breadcrumbs(browser, width))
  if page.chart and height >= 16 then
    local tall = math.floor(height / 3)
    for _, line in ipairs(charts.draw(page.chart, page.list, width, tall, page.cursor)) do
      add(line)
    end
  end
  if sheet.header then add(append({ { " " } }, sheet.header), "header") end

  -- Where columns are squeezed, one line is kept for spelling out the chosen row.
  local spells_out = height >= 16 and sheet.uncut and sheet.count > 0 and sheet.uncut(page.cursor)
  page:scroll(math.max(height - #lines - #below - (spells_out and 1 or 0), 1))
  if sheet.pan then sheet.pan(page.top, page.top + page.height - 1) end
  for i = page.top, page.top + page.height - 1 do
    if i <= sheet.count then
      local is_chosen = sheet.rows and i == page.cursor
      add(append({ { is_chosen and glyphs.cursor or " " } }, sheet.line(i)), is_chosen and "chosen")
    else
      add { { i == 1 and " Nothing to show here." or "", "dim" } }
    end
  end
  if spells_out then
    local uncut = sheet.uncut(page.cursor)
    add { { uncut == "" and "" or " " .. glyphs.more .. " ", "dim" }, { uncut, "accent" } }
  end
  for _, line in ipairs(below) do
    add(line)
  end
  return lines
end

return screen
