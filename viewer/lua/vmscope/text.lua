-- Text that is fit for a terminal, measured in the cells that it takes there.
--
-- Names and source lines are arbitrary bytes. They go through `safe` once, and the other functions
-- here take only what has.

jit.off(true, true)

local text = {}

local function setting(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

local locale = setting "LC_ALL" or setting "LC_CTYPE" or setting "LANG" or "C"
local unicode = locale:find "[Uu][Tt][Ff]%-?8" ~= nil

text.colourful = not setting "NO_COLOR"

---The characters to draw with. `across` and `upward` fill a cell by eighths.
text.glyphs = unicode and {
  more = "…", crumb = "›", rule = "─", divider = "│", dot = "·", live = "●", pointer = "▲",
  ascending = "↑", descending = "↓", cursor = "▸",
  across = { "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" },
  upward = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
} or {
  more = "~", crumb = ">", rule = "-", divider = "|", dot = "-", live = "*", pointer = "^",
  ascending = "^", descending = "v", cursor = ">",
  across = { ".", ".", ":", ":", ":", "#", "#", "#" },
  upward = { "_", "_", ".", ".", ":", ":", "#", "#" },
}

local CHARACTER = "[^\128-\191][\128-\191]*"
text.CHARACTER = CHARACTER

-- Asks libc how wide a character is, without touching the program's locale.
local measure
local function cells_of(code)
  if not measure then
    local ffi = require "ffi"
    ffi.cdef [[
      void *vmscope_newlocale(int mask, const char *name, void *base) asm("newlocale");
      void *vmscope_uselocale(void *locale) asm("uselocale");
      int vmscope_wcwidth(int character) asm("wcwidth");
    ]]
    local LC_CTYPE_MASK = 1
    local utf8 = ffi.C.vmscope_newlocale(LC_CTYPE_MASK, "C.UTF-8", nil)
    if utf8 == nil then utf8 = ffi.C.vmscope_newlocale(LC_CTYPE_MASK, locale, nil) end
    measure = function(character)
      local previous = ffi.C.vmscope_uselocale(utf8)
      local cells = ffi.C.vmscope_wcwidth(character)
      ffi.C.vmscope_uselocale(previous)
      return cells
    end
  end
  return measure(code)
end

---How many bytes the character has that begins with the byte `lead`.
---@param lead integer
function text.size_of(lead)
  return lead >= 0xf0 and 4 or lead >= 0xe0 and 3 or lead >= 0xc0 and 2 or 1
end

local SMALLEST = { math.huge, 0x80, 0x800, 0x10000 }

-- The code point of a character of several bytes, or nil if that is not what they are.
local function decode(bytes)
  local size = text.size_of(bytes:byte())
  if #bytes ~= size or bytes:byte() > 0xf4 then return nil end
  local code = bytes:byte() % 2 ^ (7 - size)
  for i = 2, size do
    code = code * 64 + bytes:byte(i) % 64
  end
  local surrogate = code >= 0xd800 and code <= 0xdfff
  return code >= SMALLEST[size] and code <= 0x10ffff and not surrogate and code or nil
end

-- These reorder or break the line around them.
local function is_directional(code)
  return code == 0x61c or code == 0x200e or code == 0x200f
    or code >= 0x2028 and code <= 0x202e or code >= 0x2066 and code <= 0x2069
end

local function escape_bytes(bytes)
  return (bytes:gsub(".", function(byte) return ("\\x%02x"):format(byte:byte()) end))
end

local function vet(bytes)
  local size = text.size_of(bytes:byte())
  local character = bytes:sub(1, size)
  local code = decode(character)
  if not code then return escape_bytes(bytes) end
  if not unicode or code < 0xa0 or is_directional(code) or cells_of(code) < 0 then
    character = ("\\u{%x}"):format(code)
  end
  return character .. escape_bytes(bytes:sub(size + 1))
end

---Spells out control characters, invalid UTF-8 and what the locale cannot show. Tabs become spaces.
---@param raw string
---@return string
function text.safe(raw)
  if not raw:find "[^ -~]" then return raw end
  raw = raw:gsub("\t", "  "):gsub("[%z\1-\31\127]", escape_bytes)
  return (raw:gsub("[\128-\255][\128-\191]*", vet))
end

---Like `safe`, but keeps line breaks.
---@param raw string
function text.safe_lines(raw)
  return (raw:gsub("[^\n]+", text.safe))
end

local widths = setmetatable({}, {
  __index = function(known, character)
    local code = decode(character)
    local cells = code and cells_of(code) or 1
    known[character] = cells < 0 and 1 or cells
    return known[character]
  end,
})

---@param safe string
---@return integer cells
function text.width(safe)
  if not safe:find "[\128-\255]" then return #safe end
  local cells = 0
  for character in safe:gmatch(CHARACTER) do
    cells = cells + widths[character]
  end
  return cells
end

-- Splits off as much as fits into `cells`.
local function split(safe, cells)
  for position, character in safe:gmatch("()(" .. CHARACTER .. ")") do
    cells = cells - widths[character]
    if cells < 0 then return safe:sub(1, position - 1), safe:sub(position) end
  end
  return safe, ""
end

---Shortens to `cells` and marks the cut.
---@param safe string
---@param cells integer
---@param keep_end? boolean cut the beginning, as suits a path
function text.clip(safe, cells, keep_end)
  local excess = text.width(safe) - cells
  if excess <= 0 then return safe end
  if cells < 1 then return "" end
  if not keep_end then return split(safe, cells - 1) .. text.glyphs.more end
  local _, tail = split(safe, excess + 1)
  if text.width(tail) >= cells then _, tail = split(safe, excess + 2) end
  return text.glyphs.more .. tail
end

---@param safe string
---@param cells integer
---@param right? boolean align to the right
function text.pad(safe, cells, right)
  local padding = (" "):rep(cells - text.width(safe))
  return right and padding .. safe or safe .. padding
end

---Breaks into lines of at most `cells`, between words where it can.
---@param safe string
---@param cells integer
---@return string[]
function text.wrap(safe, cells)
  local lines = {}
  repeat
    local line, rest = split(safe, math.max(cells, 2))
    local space = rest:find "^[^ ]" and line:match "^.*[^ ]() "
    if space then line, rest = safe:sub(1, space - 1), safe:sub(space) end
    lines[#lines + 1], safe = line, rest:gsub("^ +", "")
  until safe == ""
  return lines
end

---1234567 as "1,234,567".
---@param number number
function text.count(number)
  local digits = ("%.0f"):format(number)
  if #digits <= 3 then return digits end
  return (digits:reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^(%-?),", "%1"))
end

---A bar that fills `fraction` of `cells`. More than nothing is always visible.
---@param fraction number
---@param cells integer
function text.bar(fraction, cells)
  local eighths, across = math.ceil(math.min(fraction, 1) * cells * 8), text.glyphs.across
  return across[8]:rep(math.floor(eighths / 8)) .. (across[eighths % 8] or "")
end

return text
