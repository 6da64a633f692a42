-- The browser's commands that reach into a running program: its sampling, and its Lua.

jit.off(true, true)

local layout = require "vmscope.layout"
local native = require "vmscope.native"
local profiles = require "vmscope.profile"
local rows = require "vmscope.rows"
local terminal = require "vmscope.terminal"
local text = require "vmscope.text"
local fail = native.fail

local program = {}

local STOPPED = "Sampling is stopped."
local LIVE_SHARE = 10 -- keeping a live page fresh takes at most this part of the time

---This process, as a browser's target. Only another process, from connection.lua, has a `name`.
program.here = {
  is_sampling = function() return native.call("status")[1].running ~= 0 end,
  start = function() native.call("start", "") end,
  stop = function() native.call "stop" end,
  clear = function() native.call "clear" end,
  take = profiles.take,
}

-- The ids in a query belong to one profile, so a new one starts from the top.
function program.refresh(browser)
  local view = browser.pages[1].view
  if not view or profiles.required_subject(view) then view = browser.TABS[1] end
  browser:switch(view, browser.target.take())
end

---Brings the top page of another process up to date, if it is time to. Deeper pages stand still.
---@param browser table
---@return true? changed
function program.keep_live(browser)
  local page, target = browser:page(), browser.target
  if not (target and target.name and browser.is_sampling) or #browser.pages > 1 then return end
  if browser.prompt or not page.query or profiles.user_view(page.view) then return end
  if os.time() < (browser.live_due or 0) then return end
  local began, old = os.clock(), page.profile
  page:renew(target.take())
  if old == browser.live_profile then profiles.close(old) end
  browser.live_profile = page.profile
  browser.live_due = os.time() + math.max(1, LIVE_SHARE * (os.clock() - began))
  return true
end

function program.toggle(browser)
  local target = browser.target
  if target.is_sampling() then
    target.stop()
    program.refresh(browser)
    browser:say(STOPPED)
  else
    target.start()
    browser:say(target.name and "Sampling is on."
      or "Sampling is on, and stays on when you leave. r shows what it has taken.")
  end
end

function program.clear(browser)
  browser.target.clear()
  program.refresh(browser)
  browser:say "The samples are discarded."
end

-- What is typed sees the program's globals, and `scope`, `profile` and `row`.
local function compile(line, page)
  local names = { scope = require "vmscope", profile = page.profile, row = page:row() }
  local environment = setmetatable(names, { __index = _G, __newindex = _G })
  local chunk, problem = loadstring("return " .. line, "=prompt")
  if not chunk then chunk, problem = loadstring(line, "=prompt") end
  return setfenv(chunk or fail("%s", problem), environment)
end

function program.profile_expression(browser, page)
  browser:ask {
    label = "profile> ", hint = "Lua to run under the profiler, in place of the samples so far.",
    accept = function(line)
      local work = compile(line, page)
      local was_sampling = browser.target == program.here and program.here.is_sampling()
      local ok, result = pcall(terminal.lend, function()
        terminal.mention("vmscope: profiling " .. text.safe(line))
        return native.sampled(require("vmscope").spy, work)
      end)
      local has_stopped = was_sampling and not program.here.is_sampling()
      if not ok then fail("%s%s", has_stopped and STOPPED .. " " or "", tostring(result)) end
      browser:show { profile = result, query = "functions", crumb = line, filters = {} }
      if has_stopped then browser:say(STOPPED) end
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
          lines[#lines + 1] = { { text.safe(part) } }
        end
        browser:show { crumb = line, make = function() return layout.sheet(lines) end }
      else
        browser:say("%s", tostring(result))
      end
    end,
  }
end

return program
