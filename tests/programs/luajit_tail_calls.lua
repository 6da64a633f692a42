-- Calls built-ins in many ways, with the JIT off. A comment `-- NAME` marks the lines that are to
-- get the time of the built-ins which run under the case of that name.
local spend = require "luajit_clock".spend
jit.off()

local N, text = 3000, ("ab"):rep(1500)
local rep, cases = string.rep, {}

local function plain(s, n)
  return string.rep(s, n) -- upvalue, local_variable, chain, protected, iterator
end
function cases.upvalue() plain("x", N) end
function cases.local_variable()
  local each = plain
  each("x", N)
end
local function forward(s)
  return plain(s, N)
end
function cases.chain() forward "x" end
function cases.protected() pcall(plain, "x", N) end
function cases.iterator()
  for _ in plain, "x", N do break end -- luacheck: ignore 512
end

local function round(x)
  return math.sin(x) -- assembler
end
function cases.assembler()
  for i = 1, 10 do round(i * 1e300) end
end

function GLOBAL() -- luacheck: ignore 111
  return rep("x", N) -- global
end
function cases.global() GLOBAL() end -- luacheck: ignore 113

local function spread(...)
  return rep(...) -- varargs
end
function cases.varargs() spread("x", N) end

local function either(s, is_upper)
  if is_upper then
    return s:upper() -- first_of_two
  end
  return s:reverse() -- second_of_two
end
function cases.first_of_two() either(text, true) end
function cases.second_of_two() either(text, false) end

local function twice(is_first)
  if is_first then return rep("x", N) end -- same_builtin
  return rep("y", N) -- same_builtin
end
function cases.same_builtin() twice(true) end

local function apply(work, ...)
  return work(...)
end
local function pad()
  return rep(" ", N) -- parameter, array, computed_key, sparse, fallback
end
function cases.parameter() apply(pad) end
local list = { pad, round }
function cases.array()
  local index = 1
  list[index]()
end
function cases.computed_key() list[#text % 2 + 1]() end
local sparse, present, absent = { [1000] = pad }, 1000, 2000
function cases.sparse() (sparse[present] or plain)("x", N) end
function cases.fallback() (sparse[absent] or sparse.none or pad)("x", N) end

local function countdown(n)
  if n > 0 then return countdown(n - 1) end
  return rep("x", N) -- recursion
end
function cases.recursion() countdown(2) end

local Base = {}
Base.__index = Base
function Base:upper()
  return self.text:upper() -- method, self_call
end
function Base:shout()
  return self:upper()
end
local Class = setmetatable({}, Base)
Class.__index = Class
function Class.__call() return rep("c", N) end -- callable
function Class.__tostring() return rep("t", N) end -- conversion
function Class.__add() return rep("a", N) end -- arithmetic
function Class.__concat() return rep("k", N) end -- concatenation
local object = setmetatable({ text = text }, Class)
local lazy = setmetatable({}, { __index = function()
  return rep("i", N) -- index
end })
function cases.method() object:upper() end
function cases.self_call() object:shout() end
function cases.callable() object() end
function cases.conversion() tostring(object) end
function cases.arithmetic() local _ = 1 + object end
function cases.concatenation() local _ = object .. "x" end
function cases.index() local _ = lazy.absent end

local function substitute()
  return #text:reverse() -- not_a_tail_call
end
function cases.not_a_tail_call() substitute() end
local function replacement()
  return text:reverse() -- callback
end
function cases.callback() string.gsub("x", "x", replacement) end

function cases.direct()
  rep("x", N) -- direct
end
function cases.direct_on_result()
  text:reverse():upper() -- direct_on_result
end
function cases.direct_choice()
  local _ = (cases.absent or string.upper)(text) -- direct_choice
end

local ffi = require "ffi"
ffi.cdef "void *memchr(const void *, int, size_t);"
function cases.direct_foreign()
  ffi.C.memchr(text, 0, #text) -- direct_foreign
end
local function scan(s)
  return ffi.C.memchr(s, 0, #s) -- foreign
end
function cases.foreign() scan(text) end

-- In these, nothing shows any more which function was called.
local function choose() return plain end
function cases.unknown_result() choose()("x", N) end
local function choose_pad() return pad end
function cases.unknown_without_traces() choose_pad()() end
function cases.unknown_condition() (N < 0 and pad or plain)("x", N) end
local state, odd, even
function odd()
  state = even
  return rep("o", N)
end
function even()
  state = odd
  return rep("e", N)
end
state = odd
function cases.unknown_state() state() end

local function pass(s) return rep(s, N) end -- its arguments overwrite every sign of the tail call
local function choose_pass() return pass end
function cases.unknown_same_argument() choose_pass()("x") end
function cases.unknown_protected() pcall(choose_pass(), "x") end
function cases.unknown_coroutine() coroutine.wrap(pass)("x") end
local proxy = setmetatable({}, { __index = choose_pass })
function cases.unknown_proxy() proxy.rep("x") end
local function dispatch(s)
  local chosen = choose_pass()
  return chosen(s)
end
function cases.unknown_in_chain() dispatch "x" end
local job = {}
local function once(s)
  job.run = nil
  return rep(s, N)
end
function cases.unknown_once() job.run = once job.run "x" end
local point = ffi.metatype("struct { int x; }", { __len = pad })()
function cases.unknown_metatype() local _ = #point end
local function copy() return rep(text, 20) end
local function choose_copy() return copy end
function cases.unknown_in_libc() choose_copy()() end

local function often(case)
  for _ = 1, 100 do case() end
end
spend(0.15, often, cases.direct) -- until sampling has reached its rate
for _, case in pairs(cases) do spend(0.02, often, case) end
