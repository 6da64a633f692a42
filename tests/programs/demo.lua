-- What `make demo` profiles: two seconds in two pure-Lua libraries, as Debian ships them. It
-- encodes orders with dkjson, and signs them for each subscriber with luacheck's SHA-1.
local json = require "dkjson"
local sha1 = require "luacheck.vendor.sha1"

local SUBSCRIBERS = 10

local orders = {}
for id = 1, 200 do
  orders[id] = {id = id, customer = "customer " .. id, paid = id % 3 == 0, items = {id, id * 7}}
end

local function publish()
  local batch = json.encode(orders, {indent = true})
  local signatures = {}
  for subscriber = 1, SUBSCRIBERS do
    signatures[subscriber] = sha1.hmac("key " .. subscriber, batch)
  end
  return signatures
end

local signed = 0
while os.clock() < 2 do signed = signed + #publish() end
print(("signed %d batches"):format(signed))
