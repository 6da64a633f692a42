-- Keeps dkjson busy for two seconds: `make demo` profiles this.
local json = require "dkjson"

local orders = {}
for id = 1, 200 do
  local readings = {}
  for i = 1, 20 do readings[i] = id * i % 997 end
  orders[id] = {id = id, customer = "customer " .. id, paid = id % 3 == 0, readings = readings}
end

local rounds = 0
repeat
  assert(#json.decode(json.encode(orders, {indent = true})) == #orders)
  rounds = rounds + 1
until os.clock() > 2
print(("encoded and decoded %d orders"):format(rounds * #orders))
