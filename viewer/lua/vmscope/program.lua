-- The browser's commands that reach into a running program: its sampling, and its Lua.

local native = require "vmscope.native"
local profiles = require "vmscope.profile"
local render = require "vmscope.render"
local rows = require "vmscope.rows"
local terminal = require "vmscope.terminal"
local Recording = require("vmscope.recording").methods

local program = {}

local LIVE_PAUSE = 10 -- after updating a live page, wait this many times as long as that took

-- The ids in a query belong to one profile, so a new one starts from the top.
function program.refresh(browser)
  local first = browser.pages[1]
  local has_id = not first.view or first.parameters[profiles.subject(first.view)]
  browser:switch(has_id and browser.TABS[1] or first.view, Recording.profile(browser.recording))
end

---Brings the top page of another process up to date, if it is time to. Deeper pages stand still.
---@param browser table
---@return true? changed
function program.keep_live(browser)
  local page = browser:page()
  if not (browser.is_sampling and browser.recording.pid) or #browser.pages > 1 then return end
  if browser.prompt or not page.query or profiles.user_view(page.view) then return end
  if os.time() < (browser.live_due or 0) then return end
  local began, old = os.clock(), page.profile
  page:renew(Recording.profile(browser.recording))
  if old == browser.live_profile then old.state.release() end
  browser.live_profile = page.profile
  browser.live_due = os.time() + math.max(1, LIVE_PAUSE * (os.clock() - began))
  return true
end

function program.toggle(browser)
  local recording = browser.recording
  if Recording.status(recording).running then
    Recording.stop(recording)
    program.refresh(browser)
    browser:say "Sampling is stopped."
  else
    Recording.start(recording, recording.options)
    browser:say(recording.pid and "Sampling is on."
      or "Sampling is on, and stays on when you leave. r shows what it has taken.")
  end
end

function program.clear(browser)
  Recording.clear(browser.recording)
  program.refresh(browser)
  browser:say "The samples are discarded."
end

-- What is typed sees the program's globals, and `scope`, `profile` and `row`.
local function compile(line, page)
  local names = { scope = require "vmscope", profile = page.profile, row = page:row() }
  local environment = setmetatable(names, { __index = _G, __newindex = _G })
  local chunk, problem = loadstring("return " .. line, "=prompt")
  if not chunk then chunk, problem = loadstring(line, "=prompt") end
  return setfenv(chunk or native.fail("%s", problem), environment)
end

function program.profile_expression(browser, page)
  browser:ask {
    label = "profile> ", hint = "Lua to run under the profiler.",
    accept = function(line)
      local work = compile(line, page)
      local profile = terminal.lend(function()
        terminal.mention("vmscope: profiling " .. render.text(line))
        return native.sampled(require("vmscope").spy, work)
      end)
      browser:show { profile = profile, query = "functions", crumb = line, filters = {} }
    end,
  }
end

function program.evaluate(browser, page)
  browser:ask {
    label = "lua> ", hint = "Lua, with scope, profile and row at hand. A new view opens.",
    accept = function(line)
      local before = {}
      for name, view in pairs(profiles.user_views) do
        before[name] = view
      end
      local result = terminal.lend(compile(line, page))
      for name, view in pairs(profiles.user_views) do
        if before[name] ~= view then return browser:switch(name) end
      end
      if profiles.is(result) then
        browser:show { profile = result, query = browser.TABS[1], crumb = line, filters = {} }
      elseif rows.is(result) and result.query then
        browser:show { profile = result.profile, query = result.query, crumb = line }
      elseif tostring(result):find "\n" then
        local lines = {}
        for part in tostring(result):gmatch "[^\n]+" do
          lines[#lines + 1] = render.text(part)
        end
        browser:show { crumb = line, make = function() return lines end }
      else
        browser:say("%s", tostring(result))
      end
    end,
  }
end

return program
