-- One hot loop, for as many CPU seconds as the argument says.
local function step(x, i)
  return x / 1.0001 + math.sqrt(i) -- the inlined line
end

local x = 0
while os.clock() < tonumber(arg[1]) do
  for i = 1, 1e6 do
    x = step(x, i)
    if x > 1e300 then x = 0 end
    x = x / 3
  end
end
