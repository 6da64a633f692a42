-- LÖVE reads a game from a folder or an archive that only it knows. So when we enter a game that
-- is running, LÖVE is asked for the modules that have been loaded.

---@type table, table, fun(chunk_name: string, text: string)
local loaded, filesystem, keep = ...

for name in next, loaded do
  local module = type(name) == "string" and name:gsub("%.", "/"):gsub("%%", "%%%%")
  for template in (module and filesystem.getRequirePath() or ""):gmatch "[^;]+" do
    local path = template:gsub("%?", module)
    local text = filesystem.read(path)
    if text then keep("@" .. path, text) end
  end
end
