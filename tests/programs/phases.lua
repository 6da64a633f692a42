-- phases.lua PHASE SECONDS...: spends that much CPU time in each of the named functions, in turn.
-- "ready 0" prints the line "ready"; "serve SECONDS" works until the file "stop" is there.
local phases = {}

function phases.early(deadline)
  local x = 1
  while os.clock() < deadline do
    for i = 1, 1e5 do x = (x * 31 + i) % 1009 end
  end
  return x
end

function phases.late(deadline)
  local x = 1
  while os.clock() < deadline do
    for i = 1, 1e5 do x = math.sqrt(x + i) end
  end
  return x
end

function phases.serve(deadline)
  while os.clock() < deadline and not io.open("stop") do phases.early(os.clock() + 0.01) end
  print("served")
end

function phases.ready()
  print("ready")
  io.stdout:flush()
end

for i = 1, #arg, 2 do phases[arg[i]](os.clock() + arg[i + 1]) end
