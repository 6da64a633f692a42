-- What the browser's keys do. The help and the hints at the bottom are made from the same list.

local native = require "vmscope.native"
local profiles = require "vmscope.profile"
local program = require "vmscope.program"
local query = require "vmscope.query"
local render = require "vmscope.render"
local rows = require "vmscope.rows"
local terminal = require "vmscope.terminal"
local fail = native.fail

local commands = { TABS = { "categories", "functions", "lines", "code", "tree", "timeline" } }

local PARTIAL = "This is only the first part of a long view: f narrows it."

---- Moving ----

local function move(lines, screens)
  return function(_, page) page:go(page.cursor + lines + (screens or 0) * (page.height or 1)) end
end

local function hotter(step)
  return function(browser, page)
    local lines = page:hot_lines()
    if #lines == 0 then fail "No row here has samples." end
    -- After any other move, the round starts again at the hottest.
    local rank = page.rank or 1
    page.rank = page.cursor == lines[rank] and (rank - 1 + step) % #lines + 1 or 1
    page:go(lines[page.rank], "centre")
    browser:say("Hot row %d of %d, hottest first.", page.rank, #lines)
  end
end

local function find(browser, page, start, step)
  local wanted = browser.wanted or fail "Nothing to search for yet: press / first."
  if page:search(wanted, start, step) then return end
  fail("No row matches '%s'. %s", wanted, page.is_partial and PARTIAL or "")
end

local function search(browser, page)
  local origin = page.cursor
  browser:ask {
    label = "/",
    change = function(wanted)
      if not page:search(wanted, origin, 1) then page:go(origin) end
    end,
    accept = function(wanted)
      if wanted ~= "" then browser.wanted = wanted end
      find(browser, page, wanted == "" and origin + 1 or origin, 1)
    end,
    cancel = function() page:go(origin) end,
  }
end

local function sort(reverses)
  return function(browser, page)
    if page:is_ordered() then fail "These rows keep their order." end
    if not page:cells()[1] then fail "There is nothing to order." end
    if page.is_partial then browser:say(PARTIAL) end
    local fields, sorted, place = page:cells().columns, page.sorted, 0
    for i, field in ipairs(fields) do
      if sorted and field.name == sorted.name then place = i end
    end
    local field = fields[reverses and sorted and place or place + 1]
    local ascending = field and field.style == "text"
    if reverses then ascending = not (sorted and sorted.ascending) end
    local heading = field and page:cells()[1][field.name]
    page:sort(field and { name = field.name, heading = heading, ascending = ascending })
  end
end

---- Opening ----

-- A thread, process, label or stretch of time that was opened goes along to other views. A category
-- does not, since nearly everyone begins by opening one.
local function descend(browser, page, key, crumb)
  local filters = query.filters(key)
  filters.category = page.filters.category
  browser:show { query = key, crumb = crumb, filters = filters }
end

local function open(browser, page)
  local row = page:row()
  if page.choose and row then return page.choose(row) end
  if not (row and row.key) then fail "This row does not open any further." end
  local view = query.parse(row.key)
  local is_named = type(row.name) == "string" and not page.chart
  descend(browser, page, row.key, is_named and row.name or view == page.view and "zoom" or view)
end

-- The query for another view of what the page is about: the callers of the function whose source
-- this is, or the histogram of the code whose instructions these are.
local function about_page(page, way)
  if not page.query or page.view == way then return nil end
  local subject, kept = profiles.subject(way), query.filters(page.query)
  local first = page:has "kind" and page.list[1] or {} -- it names the code that a listing chose
  kept[subject] = page.parameters[subject] or first[subject]
  return kept[subject] and query.build(way, kept)
end

local NOUNS = { mixed = "machine code to show side by side", histogram = "address histogram" }

local function open_as(way)
  return function(browser, page)
    local row = page.query and page:row()
    local key = row and rawget(row, way .. "_key")
    key = key or page:has "kind" and about_page(page, way)
      or row and rows.query_of(row, way) or about_page(page, way)
    descend(browser, page, key or fail("This row leads to no %s.", NOUNS[way] or way), way)
  end
end

local function sideways(step, otherwise)
  return function(browser, page)
    return (page.chart and move(step) or otherwise)(browser, page)
  end
end

local function back(browser) browser:back() end

-- Halves the range around the cursor, where opening the row would go straight to its bucket.
local function zoom_in(browser, page)
  local kind, list = page.chart, page.list
  if not kind then fail "Only the timeline and the histogram zoom." end
  if #list < 2 then fail "This is as close as it gets." end
  local count = math.ceil(#list / 2)
  local first = math.max(math.min(page.cursor - math.floor(count / 2), #list - count + 1), 1)
  local range = {
    [kind.first] = list[first][kind.first], [kind.last] = list[first + count - 1][kind.last],
  }
  local centre = page:row()[kind.first]
  descend(browser, page, query.with(page.query, range), "zoom")
  for i, row in ipairs(browser:page().list) do
    if row[kind.first] <= centre then browser:page():go(i) end
  end
end

local function zoom_out(browser, page)
  local outer = browser.pages[#browser.pages - 1]
  if not (page.chart and outer and outer.chart == page.chart) then fail "This is not zoomed in." end
  browser:back()
end

---- Views and filters ----

local function next_tab(step)
  return function(browser)
    local place = step > 0 and 0 or 1
    for i, view in ipairs(commands.TABS) do
      if view == browser.pages[1].view then place = i end
    end
    browser:switch(commands.TABS[(place - 1 + step) % #commands.TABS + 1])
  end
end

local function menu(browser)
  local columns = { { name = "view", style = "text" }, { name = "shows", style = "text" } }
  local list = { columns = columns }
  for name in pairs(profiles.user_views) do
    if profiles.user_view(name) then list[#list + 1] = { view = name, shows = "Your own view." } end
  end
  table.sort(list, function(a, b) return a.view < b.view end)
  for _, view in ipairs(profiles.built_in()) do
    list[#list + 1] = { view = view.name, shows = view.help }
  end
  browser:show {
    crumb = "All views", list = list,
    choose = function(row)
      local subject = profiles.subject(row.view)
      if not subject then return browser:switch(row.view) end
      if pcall(browser.switch, browser, row.view) then return end -- it needs none
      browser:ask {
        label = subject .. ": ", hint = ("Which %s?"):format(subject),
        accept = function(name) browser:switch(query.build(row.view, { [subject] = name })) end,
      }
    end,
  }
end

local function filter(browser, page)
  if not page.query then fail "Filters apply to a view." end
  local described = query.describe(query.filters(page.query))
  browser:ask {
    label = "filter: ", before = described == "" and "" or described .. " ",
    hint = "thread=NAME process=PID from=1.5 to=2 category=gc name=TEXT label=KEY=VALUE",
    accept = function(line)
      local view, parameters = query.parse(page.query)
      for _, name in ipairs(query.FILTERS) do
        parameters[name] = nil
      end
      local asked = query.with(query.build(view, parameters), query.read(line))
      browser:show({ query = asked, crumb = page.crumb, filters = query.filters(asked) }, "replace")
    end,
  }
end

local function notes(browser, page)
  if not (page.query and page.list.notes[1]) then fail "This view has no notes." end
  local list = { columns = page.list.columns, notes = page.list.notes }
  browser:show { crumb = "Notes", list = list, is_record = true }
end

local function details(browser, page)
  local row = page.query and page:row() or fail "There is no row here."
  browser:show { crumb = "Row", list = { row, columns = page.list.columns }, is_record = true }
end

local function write(browser, page)
  browser:ask {
    label = "save as: ",
    accept = function(path)
      profiles.methods.save(page.profile, path)
      browser:say("Saved %s", path)
    end,
  }
end

---- The keys ----

local function quit(browser) browser.is_done = true end

-- {keys, action, how the help writes the keys, what it says}, or a heading of the help.
local KEYS = {
  "Move and search",
  { "up k ctrl-p", move(-1), "Up Down j k", "Move; PgUp, PgDn, Home and End (g, G) go further" },
  { "down j ctrl-n", move(1) },
  { "page-up ctrl-b", move(0, -1) },
  { "page-down ctrl-f", move(0, 1) },
  { "home g", move(-math.huge) },
  { "end G", move(math.huge) },
  { "enter", open, "Enter", "Open the row: category, code, instruction, a call's target" },
  { "backspace escape", back, "Backspace", "Go back" },
  { "right", sideways(1, open), "Right Left", "The same two; in a chart, move along it" },
  { "left", sideways(-1, back) },
  { "h", hotter(1), "h H", "Go to the next hottest instruction or row; and back" },
  { "H", hotter(-1) },
  { "/", search, "/ n N", "Search; next match; previous match" },
  { "n", function(browser, page) find(browser, page, page.cursor + 1, 1) end },
  { "N", function(browser, page) find(browser, page, page.cursor - 1, -1) end },
  { "o", sort(false), "o O", "Order by the next column; reverse the order" },
  { "O", sort(true) },
  { "space", details, "Space", "The whole row, uncut" },
  { "!", notes, "!", "All the notes" },
  "Open the row as",
  { "c", open_as "callers", "c C", "Its callers; its callees" },
  { "C", open_as "callees" },
  { "s", open_as "source", "s", "Annotated source" },
  { "i", open_as "instructions", "i", "Instructions" },
  { "m", open_as "mixed", "m", "Source, bytecode, IR and machine code side by side" },
  { "a", open_as "histogram", "a", "Address histogram" },
  "Views",
  { "tab", next_tab(1), "1-6 Tab", "The views at the top" },
  { "shift-tab", next_tab(-1) },
  { "v", menu, "v", "All views, your own too" },
  { "f", filter, "f", "Filter by thread, process, time, category, name or label" },
  { "+ =", zoom_in, "+ -", "Zoom a chart in and out; the other views keep to that time" },
  { "-", zoom_out },
  { ":", program.evaluate, ":", "Run Lua: scope.views.mine = function(profile) ... end" },
  { "w", write, "w", "Write the profile to a file" },
  "Sampling",
  { "e", program.profile_expression, "e", "Profile an expression" },
  { "S", program.toggle, "S", "Start or stop sampling the program", needs_program = true },
  { "r", program.refresh, "r", "Show what has been sampled so far", needs_program = true },
  { "X", program.clear, "X", "Discard the samples", needs_program = true },
  "Leave",
  { "q ctrl-c ctrl-|", quit, "q Ctrl-C", "Quit; Ctrl-Z suspends" },
  { "ctrl-l", terminal.redraw },
  { "?", function(browser) commands.help(browser) end },
}
for i, view in ipairs(commands.TABS) do
  KEYS[#KEYS + 1] = { tostring(i), function(browser) browser:switch(view) end }
end

---@param browser table
function commands.help(browser)
  local function make(width)
    local lines = {}
    for _, command in ipairs(KEYS) do
      if type(command) == "string" then
        lines[#lines + 1] = render.paint("heading", command)
      elseif command[3] and not (command.needs_program and not browser.recording) then
        for i, part in ipairs(render.wrap(command[4], width - 15)) do
          local keys = ("  %-13s"):format(i == 1 and command[3] or "")
          lines[#lines + 1] = render.paint("accent", keys) .. part
        end
      end
    end
    return lines
  end
  browser:show { crumb = "Help", make = make }
end

local by_key = {}
for _, command in ipairs(KEYS) do
  for key in (type(command) == "table" and command[1] or ""):gmatch "%S+" do
    by_key[key == "space" and " " or key] = command
  end
end

---@param browser table
---@param key string
function commands.run(browser, key)
  local command = by_key[key]
  if not command then return browser:say "That key does nothing here; ? lists those that do." end
  if command.needs_program and not browser.recording then
    fail "This is a saved profile: there is no program here to sample."
  end
  command[2](browser, browser:page())
end

---The keys worth showing now, as {key, word}, the most useful first.
---@param browser table
function commands.hints(browser)
  local page, hints = browser:page(), {}
  local row = page:row() or {}
  local function add(key, word, when)
    if when then hints[#hints + 1] = { key, word } end
  end
  add("Enter", "open", row.key or page.choose)
  add("Bksp", "back", #browser.pages > 1)
  add("+ -", "zoom", page.chart)
  add("h", "hottest", page:has "kind" or page.chart)
  add("c", "callers", row.callers_key or about_page(page, "callers"))
  add("C", "callees", row.callees_key or about_page(page, "callees"))
  add("s", "source", row.source_key and row.source_key ~= row.key)
  add("m", "side by side", row.mixed_key or about_page(page, "mixed"))
  add("a", "histogram", row.histogram_key or about_page(page, "histogram"))
  add("/", "search", true)
  add("f", "filter", page.query)
  add("S", browser.is_sampling and "stop" or "start", browser.recording)
  add("e", "profile Lua", browser.recording and not browser.recording.pid)
  add("o", "order", page.query and not page:is_ordered())
  return hints
end

return commands
