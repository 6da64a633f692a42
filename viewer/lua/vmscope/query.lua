-- Queries, the protocol's way to name options and views: "functions?thread=12&name=a%26b".
--
-- In Lua the parameters are a table. `label` may repeat, so it is also {KEY = VALUE} or a list of
-- "KEY=VALUE".

local native = require "vmscope.native"

local query = {}

---The parameters that every view takes and that carry over from one view to the next.
query.FILTERS = { "process", "thread", "from", "to", "category", "name", "label" }

local function escape(text)
  return (text:gsub("[\1- %%&?\127-\255]", function(c) return ("%%%02X"):format(c:byte()) end))
end

local function unescape(text)
  return (text:gsub("%%(%x%x)", function(digits) return string.char(tonumber(digits, 16)) end))
end

local function spell(name, value)
  native.expect(value, name, "string", "number", "boolean")
  if type(value) == "boolean" then return value and "1" or "0" end
  -- tostring keeps 14 digits, too few for an address.
  if type(value) == "number" then return (value % 1 == 0 and "%.0f" or "%.15g"):format(value) end
  return value
end

---{rate = 100, mode = "wall"} as "mode=wall&rate=100".
---@param parameters? table
function query.encode(parameters)
  local words, folders = {}, {}
  local function add(name, value) words[#words + 1] = escape(name) .. "=" .. escape(value) end
  for name, value in pairs(parameters or {}) do
    if type(name) ~= "string" then native.fail "options need names, as in {name = value}" end
    if name == "label" and type(value) == "table" then
      for key, label in pairs(value) do
        add(name, (type(key) == "string" and key .. "=" or "") .. spell(name, label))
      end
    elseif name == "source_path" and type(value) == "table" then
      for _, folder in ipairs(value) do
        folders[#folders + 1] = "source_path=" .. escape(spell(name, folder))
      end
    else
      add(name, spell(name, value))
    end
  end
  table.sort(words)
  words[#words + 1] = folders[1] and table.concat(folders, "&") -- their order matters
  return table.concat(words, "&")
end

---Splits a query into its view's name and its parameters.
---@param text string
---@return string view
---@return table parameters strings, and under `label` a list of them
function query.parse(text)
  local view, rest = text:match "^([^?]*)%??(.*)$"
  local parameters = {}
  for word in rest:gmatch "[^&]+" do
    local name, value = word:match "^([^=]*)=(.*)$"
    name, value = name or word, unescape(value or "1")
    if name == "label" then
      parameters.label = parameters.label or {}
      table.insert(parameters.label, value)
    else
      parameters[name] = value
    end
  end
  return view, parameters
end

---@param view string
---@param parameters? table
function query.build(view, parameters)
  local encoded = query.encode(parameters)
  return encoded == "" and view or view .. "?" .. encoded
end

---A query with some parameters replaced.
---@param text string
---@param changes? table
function query.with(text, changes)
  local view, parameters = query.parse(text)
  for name, value in pairs(native.expect(changes, "the filter", "table", "nil") or {}) do
    parameters[name] = value
  end
  return query.build(view, parameters)
end

---The filters among a query's parameters.
---@param text string
function query.filters(text)
  local _, parameters = query.parse(text)
  local filters = {}
  for _, name in ipairs(query.FILTERS) do
    filters[name] = parameters[name]
  end
  return filters
end

---Filters as a person writes them: "thread=12 label=route=/a".
---@param filters table
function query.describe(filters)
  local words = {}
  for _, name in ipairs(query.FILTERS) do
    for _, value in ipairs(type(filters[name]) == "table" and filters[name] or { filters[name] }) do
      words[#words + 1] = name .. "=" .. value
    end
  end
  return table.concat(words, " ")
end

---Reads parameters as `describe` writes them. A value may hold spaces, and words on their own are
---a name.
---@param line string
function query.read(line)
  local words = {}
  for space, word in line:gmatch "( *)([^ ]+)" do
    local name, value = word:match "^([a-z_]+)=(.*)$"
    if name or #words == 0 then
      words[#words + 1] = (name or "name") .. "=" .. escape(value or word)
    else
      words[#words] = words[#words] .. escape(space .. word)
    end
  end
  return (select(2, query.parse("?" .. table.concat(words, "&"))))
end

return query
