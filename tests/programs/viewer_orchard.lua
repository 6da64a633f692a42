-- A small program for the viewer's tests: `harvest` calls `press`, which is compiled and has most
-- of the time, and `label`, which makes garbage. The compiled loop calls libm's sin.

local function press(count)
  local juice = 0
  for apple = 1, count do
    juice = juice + math.sin(apple) / (apple + 0.5)
  end
  return juice
end

local function label(count)
  local labels = {}
  for jar = 1, count do
    labels[jar % 64 + 1] = { "jar " .. jar }
  end
  return labels
end

local function harvest(seconds, ...)
  local finish = os.clock() + seconds
  repeat
    press(200000)
    label(5000)
  until os.clock() >= finish
  return ...
end

return harvest
