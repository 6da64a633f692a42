-- The one line that the browser's user types into, with the usual editing keys and a history.

local render = require "vmscope.render"

local Prompt = {}
Prompt.__index = Prompt

local histories = {} -- by label
local CHARACTER = "[^\128-\191][\128-\191]*" -- in UTF-8
local FIRST, LAST = "^" .. CHARACTER, CHARACTER .. "$"

---@param prompt table label, and `accept(line)`; maybe hint, before, `change(line)` and `cancel()`
function Prompt.new(prompt)
  histories[prompt.label] = histories[prompt.label] or {}
  prompt.history = histories[prompt.label]
  prompt.before, prompt.after, prompt.recalled = prompt.before or "", "", #prompt.history + 1
  return setmetatable(prompt, Prompt)
end

-- Each edit takes the text before and after the cursor, and gives them back changed.
local EDITS = {
  backspace = function(before, after) return before:gsub(LAST, ""), after end,
  delete = function(before, after) return before, (after:gsub(FIRST, "")) end,
  left = function(before, after)
    return before:gsub(LAST, ""), (before:match(LAST) or "") .. after
  end,
  right = function(before, after)
    return before .. (after:match(FIRST) or ""), (after:gsub(FIRST, ""))
  end,
  home = function(before, after) return "", before .. after end,
  ["end"] = function(before, after) return before .. after, "" end,
  ["ctrl-u"] = function(_, after) return "", after end,
  ["ctrl-k"] = function(before) return before, "" end,
  ["ctrl-w"] = function(before, after) return before:gsub("[^ ]* *$", ""), after end,
}
EDITS["ctrl-a"], EDITS["ctrl-e"] = EDITS.home, EDITS["end"]

function Prompt:line()
  return self.before .. self.after
end

---@param width integer
function Prompt:draw(width)
  local under = self.after:match(FIRST) or " "
  return render.paint("accent", " " .. self.label)
    .. render.text(self.before, width - #self.label - 2, "path")
    .. render.paint("chosen", (render.text(under))) .. render.text(self.after:sub(#under + 1))
end

---Keeps the line for the up arrow.
function Prompt:remember()
  local line, history = self:line(), self.history
  if line ~= "" and line ~= history[#history] then history[#history + 1] = line end
end

---@param key string
function Prompt:edit(key)
  if EDITS[key] then
    self.before, self.after = EDITS[key](self.before, self.after)
  elseif key == "up" or key == "down" then
    local place = self.recalled + (key == "up" and -1 or 1)
    self.recalled = math.max(math.min(place, #self.history + 1), 1)
    self.before, self.after = self.history[self.recalled] or "", ""
  elseif key:match(FIRST) == key then
    self.before = self.before .. key
  end
  if self.change then self.change(self:line()) end
end

return Prompt
