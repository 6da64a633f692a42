-- The full-screen browser: a stack of pages, and the loop that draws them and reads keys.
--
-- commands.lua says what each key does, and screen.lua what it all looks like.

local Page = require "vmscope.page"
local Prompt = require "vmscope.prompt"
local commands = require "vmscope.commands"
local program = require "vmscope.program"
local query = require "vmscope.query"
local recordings = require "vmscope.recording"
local screen = require "vmscope.screen"
local terminal = require "vmscope.terminal"

local Browser = { TABS = commands.TABS, hints = commands.hints }
Browser.__index = Browser

local NOT_OURS = "vmscope: cannot browse here, because %s. Save the profile and run "
  .. "`vmscope view FILE`, or get any view as plain lines with :render()."

function Browser:page()
  return self.pages[#self.pages]
end

---Shows a page, which inherits the profile and filters that it does not bring.
---@param page table see page.lua
---@param how? "root"|"replace" forget all the pages before it, or just the current one
function Browser:show(page, how)
  local current = self:page()
  page.profile, page.filters = page.profile or current.profile, page.filters or current.filters
  page = Page.new(page)
  if how == "root" then self.pages = {} end
  local replaces = how ~= "root" and (how == "replace" or not current.query)
  self.pages[#self.pages + (replaces and 0 or 1)] = page
end

---Starts over at a view, with the current filters.
---@param view string
---@param profile? table
function Browser:switch(view, profile)
  local asked = query.with(view, self:page().filters)
  self:show({ query = asked, crumb = query.parse(view), profile = profile }, "root")
end

function Browser:back()
  if #self.pages > 1 then self.pages[#self.pages] = nil end
end

---Shows a sentence until the next key.
---@param format string
function Browser:say(format, ...)
  self.message = { format:format(...), "warm" }
end

---@param prompt table see prompt.lua
function Browser:ask(prompt)
  self.prompt = Prompt.new(prompt)
end

function Browser:press(key)
  local prompt = self.prompt
  if key == "hang-up" then
    self.is_done = true
  elseif key == "ctrl-z" then
    terminal.suspend()
  elseif not prompt then
    commands.run(self, key)
  elseif key == "enter" then
    self.prompt = nil
    prompt:remember()
    prompt.accept(prompt:line())
  elseif key == "escape" or key == "ctrl-c" then
    self.prompt = nil
    if prompt.cancel then prompt.cancel() end
  else
    prompt:edit(key)
  end
end

function Browser:run()
  local changed = true
  while not self.is_done do
    -- Keys that are waiting go first, once the page has been drawn and so knows its height.
    if (changed or terminal.is_stale()) and not (self:page().height and terminal.has_key()) then
      self.is_sampling = self.recording and recordings.methods.status(self.recording).running
      terminal.show(screen.draw(self, terminal.size()))
      changed = false
    end
    local key = terminal.key()
    if key then
      changed, self.message = true, nil
      local ok, problem = pcall(self.press, self, key)
      if not ok then self.message = { tostring(problem), "hot" } end
    else
      changed = program.keep_live(self) or changed
    end
  end
end

---Browses a profile until the user leaves, or says why the terminal cannot be used.
---@param profile table
---@param first? string the query to start at
---@param recording? table|false what S, r and X act on: by default this process
---@return true? browsed
---@return string? why_not
function Browser.browse(profile, first, recording)
  local obstacle = terminal.obstacle()
  if obstacle then
    local message = NOT_OURS:format(obstacle)
    terminal.mention(message)
    return nil, message
  end
  first = first or Browser.TABS[1]
  local page = Page.new {
    profile = profile, query = first, crumb = query.parse(first), filters = query.filters(first),
  }
  if recording == nil then recording = not profile.state.is_remote and recordings.here end
  local browser = setmetatable({ pages = { page }, recording = recording }, Browser)
  terminal.occupy(browser.run, browser)
  return true
end

return Browser
