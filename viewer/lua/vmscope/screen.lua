-- What the browser looks like: turns its state into one screenful of painted lines.
--
--   tabs
--   breadcrumbs                                 order and filters
--   a chart, if the view has one; then the table
--   notes
--   the profile's summary                                position
--   keys, a message or the prompt
--
-- Names, paths and messages are the user's text: they get here only through render.lua.

local charts = require "vmscope.charts"
local profiles = require "vmscope.profile"
local query = require "vmscope.query"
local render = require "vmscope.render"
local glyphs, paint, text = render.glyphs, render.paint, render.text

local screen = {}

local TALL = 16 -- lines from which there is room for a chart and for three lines of notes

local function width_of(line)
  return select(2, text(render.unpaint(line)))
end

local function clip(line, width)
  if width_of(line) <= width then return line end
  return (("\27[m" .. line):gsub("(\27%[[%d;]*m)([^\27]*)", function(attributes, run)
    local shown, cells = text(run, width)
    width = shown == run and width - cells or 0
    return attributes .. shown
  end))
end

-- `right` is left out if there is no room for it.
local function spread(left, right, width, filler)
  local room = width - width_of(left) - width_of(right)
  return room < 0 and left or left .. paint("dim", (filler or " "):rep(room)) .. right
end

-- Gives the whole width one style.
local function highlight(style, line, width)
  return paint(style, render.unpaint(line) .. (" "):rep(width - width_of(line)))
end

local function append(lines, more)
  for _, line in ipairs(more) do
    lines[#lines + 1] = line
  end
  return lines
end

local function tabs(browser)
  local function tab(key, name, is_current)
    if is_current then return paint("tab", (" %s %s "):format(key, name)) end
    return paint("accent", " " .. key) .. " " .. name .. " "
  end
  local line, current, is_other = "", browser.pages[1].view, true
  for i, view in ipairs(browser.TABS) do
    line = line .. tab(i, view:gsub("^.", string.upper), view == current)
    is_other = is_other and view ~= current
  end
  return line .. tab("v", "All views", is_other)
end

local function breadcrumbs(browser, width)
  local page, trail = browser:page(), ""
  local filters = query.filters(page.query or "")
  for _, name in ipairs { "from", "to" } do
    filters[name] = filters[name] and filters[name]:gsub("(%.%d%d%d%d)%d+$", "%1")
  end
  local right = text(query.describe(filters), width / 2)
  local title = page.query and page.list.title or page.crumb
  -- A title ends by naming the filters, which have a place of their own here.
  if right ~= "" then right, title = " " .. right .. " ", title:gsub(" %b[]$", "") end
  if page.sorted then
    local arrow = page.sorted.ascending and glyphs.ascending or glyphs.descending
    right = (" by %s %s %s"):format(page.sorted.heading, arrow, right)
  end
  for i = 1, #browser.pages - 1 do
    trail = ("%s%s %s "):format(trail, text(browser.pages[i].crumb, 24), glyphs.crumb)
  end
  local room = width - width_of(right) - 1
  trail = text(trail, math.max(room - select(2, text(title)), room / 3), "path")
  title = text(title, room - width_of(trail))
  return spread(paint("dim", " " .. trail) .. paint("heading", title), paint("warm", right), width)
end

local function notes(page, width, most)
  local lines = {}
  for _, note in ipairs(page.query and page.list.notes or {}) do
    for i, part in ipairs(render.wrap(note, width - 4)) do
      lines[#lines + 1] = paint("warm", i == 1 and " ! " or "   ") .. paint("dim", part)
    end
  end
  if #lines <= most then return lines end
  local pointer = " (! shows all)"
  lines[most] = clip(lines[most], width - #pointer - 1) .. paint("warm", pointer)
  return { unpack(lines, 1, most) }
end

local function footer(browser, width)
  local page, left = browser:page(), paint("dim", glyphs.rule .. " ")
  local name = page.profile.state.name
  if browser.is_sampling then left = left .. paint("hot", glyphs.live .. " sampling ") end
  if name then left = left .. text(name, width / 4, "path") .. ": " end
  left = left .. paint("dim", text(profiles.summary(page.profile)) .. " ")
  local position = (" %s/%s%s %s"):format(text(page.cursor, nil, "count"),
    text(#page.shown, nil, "count"), page.is_partial and "+" or "", glyphs.rule)
  return spread(left, paint("dim", #page.shown > 0 and position or ""), width, glyphs.rule)
end

local function hints(browser, width)
  local function hint(key, word)
    return paint("accent", " " .. key) .. paint("dim", " " .. word .. " ")
  end
  local line, always = "", hint("?", "help") .. hint("q", "quit")
  for _, pair in ipairs(browser:hints()) do
    local longer = line .. hint(unpack(pair))
    if width_of(longer .. always) <= width then line = longer end
  end
  return spread(line, always, width)
end

local function bottom(browser, width, height)
  local lines, prompt = notes(browser:page(), width, height >= TALL and 3 or 1), browser.prompt
  lines[#lines + 1] = footer(browser, width)
  local message = browser.message or prompt and prompt.hint and { prompt.hint, "dim" }
  for i, part in ipairs(message and render.wrap(message[1], width - 2) or {}) do
    if i <= height / 3 then lines[#lines + 1] = paint(message[2], " " .. part) end
  end
  if prompt or not message then
    lines[#lines + 1] = prompt and prompt:draw(width) or hints(browser, width)
  end
  return lines
end

-- The page's text, or its table. Under a table, one line spells out what the chosen row had cut.
local function body(page, width, height)
  local lines, is_table = {}, not page.is_text and #page.shown > 0
  page:scroll(math.max(is_table and height - 2 or height, 1))
  if not is_table then
    for i = page.top, math.min(page.top + height - 1, #page.shown) do
      lines[#lines + 1] = " " .. page.shown[i]
    end
    return #lines > 0 and lines or { paint("dim", " Nothing to show here.") }
  end
  local rendered = page:render()
  lines[1] = highlight("header", " " .. rendered[1].line, width)
  for i = 2, #rendered do
    local at, line = page.top + i - 2, rendered[i].line
    if not page:row(at) then line = paint("dim", glyphs.rule:rep(width - 2)) end -- between panes
    lines[i] = " " .. line
    if at == page.cursor then lines[i] = highlight("chosen", glyphs.cursor .. line, width) end
  end
  local cut = rendered[page.cursor - page.top + 2].cut
  lines[#lines + 1] = cut and paint("dim", " " .. glyphs.more .. " ") .. paint("accent", cut)
  return lines
end

---@param browser table
---@param width integer
---@param height integer
---@return string[] lines for terminal.show
function screen.draw(browser, width, height)
  local page = browser:page()
  page:fit(width)
  local lines = { tabs(browser), breadcrumbs(browser, width) }
  if page.chart and height >= TALL then
    append(lines, charts.draw(page.chart, page.list, width, math.floor(height / 3), page.cursor))
  end
  local below = bottom(browser, width, height)
  local last = math.max(height - #below, #lines + 2)
  append(lines, body(page, width, last - #lines))
  for i, line in ipairs(below) do
    lines[last + i] = line
  end
  local clipped = { columns = width }
  for i = 1, height do
    clipped[i] = clip(lines[i] or "", width)
  end
  return clipped
end

return screen
