-- Two functions take turns, and print their CPU seconds.
local function first(finish)
  local x = 0
  while os.clock() < finish do
    for i = 1, 100000 do x = (x * 31 + i) % 1000003 end
  end
  return x
end

local function second(finish)
  local x = 1
  while os.clock() < finish do
    for i = 1, 100000 do x = (x * 37 + i) % 1000003 end
  end
  return x
end

local spent = { [first] = 0, [second] = 0 }
for _ = 1, 4 do
  for phase, seconds in pairs { [first] = 0.45, [second] = 0.15 } do
    local start = os.clock()
    phase(start + seconds)
    spent[phase] = spent[phase] + os.clock() - start
  end
end
print("first " .. spent[first])
print("second " .. spent[second])
