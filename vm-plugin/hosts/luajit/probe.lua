-- Finds LuaJIT's private layout, and checks what objects.h takes for granted against what the VM
-- itself reports. It runs in a Lua state of our own, so the program's is left as it was.
--
-- `probe.symbol` is told the names of the VM's code and `probe.word` its vocabulary. The result is
-- a table of offsets; a layout that we do not know raises an error that names the difference.

---@class Probe
---@field peek fun(address: number, size: integer): string? nil where there is no memory
---@field number fun(address: number, size: integer): number 0 where there is no memory
---@field poke fun(address: number, byte: integer)
---@field address fun(object: any): number
---@field symbol fun(address: number, size: number, category: string, flags: integer, name: string)
---@field function_size fun(address: number): number? nil unless a function of the VM begins there
---@field helper fun(address: number?) a function that traces call
---@field word fun(list: string, index: integer, word: string, mode: integer?)
---@field at table<string, integer> the offsets and numbers of objects.h
---@field operation fun(op: integer, name: string, mode: integer): integer its number in ir.h
---@field own_names string? the text of jit.vmdef, where the program has it built in
---@field allocator number
---@field main_thread number
---@field lua_loadx number
---@field interpreter_start number
---@field interpreter_end number
local probe = ...
local at, address = probe.at, probe.address

-- The path here is the built-in one. A module in the current folder is not the VM's own.
package.path = (";" .. (os.getenv "LUA_PATH" or "") .. ";" .. package.path):gsub(";[^/;][^;]*", "")
package.cpath = ""
local has_names, names = pcall(loadstring(probe.own_names or "return require 'jit.vmdef'"))
local util = require "jit.util"
if jit.version_num < 20100 then error("it is " .. jit.version .. ", not 2.1", 0) end

---@param size integer
local function reader(size)
  return function(from) return probe.number(from, size) end
end
local u8, u16, u32, pointer = reader(1), reader(2), reader(4), reader(6)
local reference = reader(math.min(at.reference_size, 6))

---@param what string
local function check(holds, what)
  if not holds then error(what .. " is not where it is expected", 0) end
end

-- The one offset in a range for which `matches` holds.
---@param what string
---@param matches fun(offset: integer): boolean
---@param step integer? the size of a reference, unless it is given
local function search(what, from, to, matches, step)
  local found
  for offset = from, to, step or at.reference_size do
    if matches(offset) then
      check(not found, what)
      found = offset
    end
  end
  check(found, what)
  return found
end

-- Nothing of ours may be compiled but the loop that is meant to be.
jit.off(true, true)
collectgarbage "stop" -- we hold addresses
local found = {}

local function check_objects()
  local chunk = assert(loadstring("\nlocal up\nreturn function(a, b) up = function() end\n"
    .. "g = g.x a.y = 's' a[b] = up a(b()) for _ in a do end end", "=probe"))
  local sample = chunk()
  local info = util.funcinfo(sample)
  local prototype = reference(address(sample) + at.closure_bytecode) - at.prototype_size
  check(u8(address(sample) + at.object_type) == at.TYPE_FUNCTION, "an object's type")
  check(u8(address(print) + at.closure_builtin) == util.funcinfo(print).ffid, "a built-in's id")
  check(u8(prototype + at.object_type) == at.TYPE_PROTOTYPE
    and u32(prototype + at.prototype_bytecode_count) == info.bytecodes
    and u32(prototype + at.prototype_object_count) == info.gcconsts
    and u32(prototype + at.prototype_first_line) == 3, "a function's prototype")
  local name = reference(prototype + at.prototype_chunk_name)
  found.string_characters = search("a string", 12, 32, function(offset)
    return probe.peek(name + offset, 7) == "=probe\0"
  end, 4)
  found.string_size = search("a string's size", at.reference_size + 8, found.string_characters,
    function(offset) return u32(name + offset) == #"=probe" end, 4)
  check(probe.peek(reference(prototype + at.prototype_variable_names), 2) == "a\0", "a variable")

  local seen, lines = {}, reference(prototype + at.prototype_lines)
  for pc = 1, info.bytecodes - 1 do
    seen[util.funcbc(sample, pc) % 256] = true
    check(3 + u8(lines + pc - 1) == util.funcinfo(sample, pc).currentline, "a bytecode's line")
  end
  for _, op in ipairs { "KSTR", "UGET", "USETV", "FNEW", "GGET", "GSET", "TGETS", "TSETV", "TSETS",
    "CALLM", "ITERC", "JMP" } do
    check(seen[at["OP_" .. op]], "the opcode " .. op)
  end
  found.first_header = util.funcbc(sample, 0) % 256
  return sample, prototype
end

local function check_thread()
  local function inside()
    local thread = address(coroutine.running())
    local global = reference(thread + at.thread_global)
    found.thread_size = global - probe.main_thread
    check(found.thread_size > 0 and found.thread_size < 256, "the main thread")
    found.vm_state = search("the VM's state", 0, 256, function(offset)
      return u32(global + offset) == 2 ^ 32 - 2
    end, 4)
    local short_of_compiler = 200 + 50 * at.reference_size
    found.running_thread = search("the running thread", 160, short_of_compiler, function(offset)
      return reference(global + offset) == thread
    end)
    -- The base is that of the C function that reads it.
    local base = pointer(thread + at.thread_base)
    check(base > reference(thread + at.thread_stack)
      and base < reference(thread + at.thread_stack_end), "a thread's stack")
    local c_frame = pointer(thread + at.thread_c_frame)
    check(reference(c_frame - c_frame % 4 + at.c_frame_thread) == thread, "the C frame")
    -- These two bytes follow the empty string and its terminator.
    found.hooks = address "" - global + found.string_characters + 1
    found.dispatch_mode = found.hooks + 1
    check(found.hooks > 0 and found.hooks < found.running_thread, "the empty string")
    return global
  end
  local succeeded, result = coroutine.resume(coroutine.create(inside))
  return succeeded and result or error(result, 0)
end

-- What it takes to follow a variable or a field to its value.
local function check_values(global)
  local metatable = {}
  local list = setmetatable({ print }, metatable)
  local function closure() return list end
  local upvalue = reference(address(closure) + at.closure_size)
  local function holds(place, object) return reference(place) % 2 ^ 47 == address(object) end
  check(holds(reference(upvalue + at.upvalue_place), list), "an upvalue")
  check(holds(address(closure) + at.closure_environment, _G), "a function's globals")
  check(holds(reference(address(list) + at.table_array) + 8, print)
    and holds(address(list) + at.table_metatable, metatable), "a table")
  local function find(what, object, from)
    return search(what, from, from + 320, function(offset)
      return holds(global + offset, object)
    end)
  end
  found.registry = find("the registry", debug.getregistry(), 128)
  local function find_name(name, from)
    return search(name, from, from + 160, function(offset)
      local characters = reference(global + offset) + found.string_characters
      return probe.peek(characters, #name + 1) == name .. "\0"
    end)
  end
  found.metamethod_names = find_name("__index", found.running_thread)
  found.tostring_metamethod =
    (find_name("__tostring", found.metamethod_names) - found.metamethod_names) / at.reference_size
  found.string_metatable = find("the strings' metatable", getmetatable "", found.metamethod_names)
end

local function check_trace(global)
  local loop = assert(loadstring "local x = 0 for i = 1, 200 do x = x + i % 7 end return x")
  local failure
  local function on_record(number, fn)
    if found.recorder or failure then return end
    local _, message = pcall(function()
      local function place_of_trace(offset)
        return reference(pointer(global + offset) + at.reference_size * number) - global
      end
      found.traces = search("the table of traces", 400, 2000, function(offset)
        local in_hand = place_of_trace(offset)
        return in_hand > 0 and in_hand < offset
          and u16(global + in_hand + at.trace_number) == number
      end, 8)
      found.current_trace = place_of_trace(found.traces)
      local after = found.current_trace + at.trace_number
      found.recorder = search("the recorder", after, after + 56, function(offset)
        return pointer(global + offset + at.recorder_function) == address(fn)
      end, 8)
      check(bit.band(u8(global + found.dispatch_mode), at.DISPATCH_RECORDING) ~= 0,
        "the dispatcher")
    end)
    failure = message
  end
  jit.attach(on_record, "record")
  loop()
  jit.attach(on_record)
  if failure then error(failure, 0) end
  check(found.recorder and util.traceinfo(1), "the JIT compiler")

  local trace = reference(pointer(global + found.traces) + at.reference_size)
  local code, code_address, loop_offset = util.tracemc(1)
  local info, count = util.traceinfo(1), u32(global + found.traces + 12)
  check(count > 1 and count < 65536, "the number of traces")
  check(pointer(trace + at.trace_code) == code_address and u32(trace + at.trace_code_size) == #code
    and u32(trace + at.trace_loop_offset) == loop_offset
    and u16(trace + at.trace_snapshot_count) == info.nexit
    and u32(trace + at.trace_ir_end) == info.nins + 0x8001, "a trace's code")
  local snapshots, before, has_loop = pointer(trace + at.trace_snapshots), 0, false
  -- An older build has the count of slots in the place of the code's offset.
  local has_offsets = u8(snapshots + at.snapshot_code_offset) ~= util.tracesnap(1, 0)[1]
  found.has_code_offsets = has_offsets and 1 or 0
  local slot_count = has_offsets and at.snapshot_slot_count or at.snapshot_code_offset
  for i = 0, info.nexit - 1 do
    local snapshot = snapshots + i * at.snapshot_size
    local offset = has_offsets and u16(snapshot + at.snapshot_code_offset) or loop_offset
    check(u16(snapshot + at.snapshot_first_ir) == util.tracesnap(1, i)[0] + 0x8000
      and u8(snapshot + slot_count) == util.tracesnap(1, i)[1]
      and offset >= before and offset <= #code, "a snapshot")
    local _, operation = util.traceir(1, util.tracesnap(1, i)[0])
    before, has_loop = offset, has_loop or bit.rshift(operation or 0, 8) == at.IR_LOOP
  end
  check(before >= loop_offset and has_loop, "a loop's snapshot")
  return trace
end

local function is_in_interpreter(code)
  return code >= probe.interpreter_start and code < probe.interpreter_end
end

local function find_dispatch(global)
  local run = 0
  for offset = found.traces, 8000, 8 do
    run = is_in_interpreter(pointer(global + offset)) and run + 1 or 0
    if run == found.first_header then
      found.dispatch = offset - 8 * (run - 1)
      break
    end
  end
  check(found.dispatch, "the dispatch table")
  -- JLOOP enters a trace with `mov [r14 + offset], rdx`, which shows both registers and the field.
  local offset = found.running_thread + at.reference_size - found.dispatch
  local store = at.reference_size == 8 and "\x49\x89\x96" or "\x41\x89\x96"
  for shift = 0, 24, 8 do store = store .. string.char(bit.band(bit.rshift(offset, shift), 255)) end
  local handler = pointer(global + found.dispatch + 8 * (at.OP_JMP - 1))
  check((probe.peek(handler, 128) or ""):find(store, 1, true), "a trace's base")
end

-- Every built-in that can be reached, by its id.
local function find_builtins()
  local builtins = {}
  local function add(prefix, library)
    for name, value in pairs(library or {}) do
      local id = type(value) == "function" and util.funcinfo(value).ffid
      if id then builtins[id] = { name = prefix .. name, value = value } end
    end
  end
  for name, library in pairs(package.loaded) do
    if type(library) == "table" then add(name == "_G" and "" or name .. ".", library) end
  end
  add("", { ipairs_aux = ipairs {}, ["coroutine.wrap_aux"] = coroutine.wrap(print),
    ["string.gmatch_aux"] = (""):gmatch "" })
  add("io.method.", getmetatable(io.stdin))
  for _, name in ipairs { "table.new", "table.clear" } do
    add("", { [name] = select(2, pcall(require, name)) })
  end
  local has_ffi, ffi = pcall(require, "ffi")
  if has_ffi then
    add("ffi.", ffi)
    add("ffi.meta.", debug.getmetatable(ffi.new "int[1]"))
    add("ffi.clib.", debug.getmetatable(ffi.C))
  end
  return builtins
end

local function six_letters(list, index)
  return (list:sub(6 * index + 1, 6 * index + 6):gsub(" ", ""))
end

-- Builds share a folder for their modules, but number their built-ins and helpers differently.
-- The FFI's built-ins come last, so any difference shows in their numbers.
local function are_own_names(builtins)
  for id, builtin in pairs(builtins) do
    if builtin.name:find "^ffi%.meta" and names.ffnames[id] ~= builtin.name then return false end
  end
  return six_letters(names.bcnames, found.first_header) == "FUNCF"
end

-- jit.util gives the operand modes only of instructions that exist, so one is overwritten with each
-- opcode in turn. Neither the function nor the trace runs again.
local function report_words(sample, prototype, trace, builtins)
  for id, builtin in pairs(builtins) do probe.word("builtin", id, builtin.name) end
  local bytecodes, operations = has_names and names.bcnames or "", has_names and names.irnames or ""
  for op = 0, found.first_header + 7 do
    probe.poke(prototype + at.prototype_size + 4, op)
    probe.word("bytecode", op, six_letters(bytecodes, op), select(2, util.funcbc(sample, 1)))
  end
  local first, used = pointer(trace + at.trace_ir) + 8 * 0x8001, {}
  for i = 0, util.traceinfo(1).nins - 1 do used[u8(first + 8 * i + at.ir_operation)] = true end
  local has_conversion = false
  for op = 0, has_names and #operations / 6 - 1 or at.IR_CARG do
    probe.poke(first + at.ir_operation, op)
    local ours = probe.operation(op, six_letters(operations, op), (util.traceir(1, 1)))
    has_conversion = has_conversion or ours == at.IR_CONV and used[op]
  end
  check(has_conversion, "the IR's operation CONV")
  if not has_names then return end
  for list, words in pairs { field = names.irfield, call = names.ircall, math = names.irfpm,
    builtin = names.ffnames, abort = names.traceerr } do
    for index, word in pairs(words) do probe.word(list, index, word) end
  end
end

local allocates = {}
for name in ([[BC_TNEW BC_TDUP BC_FNEW BC_CAT lj_str_new lj_tab_new_ah lj_tab_new1 lj_tab_dup
  lj_tab_newkey lj_mem_newgco lj_cdata_newv lj_buf_tostr lj_alloc_f ffi.new]]):gmatch "%S+" do
  allocates[name] = at.SYMBOL_ALLOCATES
end

-- The instructions that end in a 32-bit distance, by the bytes before it.
local CALL, JUMP, BRANCH = "\xe8()", "\xe9()", "\x0f[\x80-\x8f]()"
local LOAD_ADDRESS = "\x8d[\x05\x0d\x15\x35\x3d]()"

-- Where such instructions in a stretch of code lead, if `is_wanted` there. Other bytes may look
-- like one, but their distance would have to hit one of a few addresses among four billion.
---@param kinds string[]
---@param is_wanted fun(target: number): any
local function targets(from, size, kinds, is_wanted)
  local list, seen, code = {}, {}, probe.peek(from, size or 0) or ""
  for _, kind in ipairs(kinds) do
    for position in code:sub(1, -5):gmatch(kind) do
      local target = from + position + 3 + bit.tobit(u32(from + position - 1))
      if not seen[target] and is_wanted(target) then list[#list + 1] = target end
      seen[target] = true
    end
  end
  return list
end

local function is_c_function(start)
  return not is_in_interpreter(start) and probe.function_size(start)
end

local function c_calls(from, size) return targets(from, size, { CALL }, is_c_function) end

-- The C functions that the handler of an opcode calls, in order.
local CALLED_BY_HANDLER = { CAT = { "lj_meta_cat" }, UCLO = { "lj_func_closeuv" },
  FNEW = { "lj_func_newL_gc" }, TNEW = { "lj_tab_new", "lj_gc_step_fixtop" },
  TSETM = { "lj_tab_reasize" }, USETV = { "lj_gc_barrieruv" }, VARG = { "lj_state_growstack" } }

-- The C function that is called first where the handler of an opcode leaves its fast path.
local CALLED_BY_SLOW_PATH = { ISLT = "lj_meta_comp", LEN = "lj_meta_len", ADDVV = "lj_meta_arith",
  TGETS = "lj_meta_tget", TSETS = "lj_meta_tset", CALL = "lj_meta_call", LOOP = "lj_trace_hot",
  FUNCF = "lj_dispatch_call" }
local SUBROUTINE_SIZE = 256

-- Names the C functions that the interpreter's code is known to call, where it has the expected
-- calls and no others.
---@param handler fun(op: integer): number
---@param add fun(start: number, name: string, category: string?)
local function name_callees(handler, add)
  local subroutines = handler(found.first_header + 7)
  local function is_subroutine(start) return start > subroutines and is_in_interpreter(start) end
  local function add_first_call(entries, name)
    local callee
    for _, entry in ipairs(entries) do
      local first = c_calls(entry, SUBROUTINE_SIZE)[1]
      if not first or first ~= (callee or first) then return end
      callee = first
    end
    if callee then add(callee, name) end
  end
  for op = 0, has_names and found.first_header or -1 do
    local name, start = six_letters(names.bcnames, op), handler(op)
    local size, expected = handler(op + 1) - start, CALLED_BY_HANDLER[name]
    local callees = expected and c_calls(start, size)
    for i = 1, expected and #callees == #expected and #callees or 0 do
      add(callees[i], expected[i])
    end
    local slow = CALLED_BY_SLOW_PATH[name]
    if slow then add_first_call(targets(start, size, { JUMP, BRANCH }, is_subroutine), slow) end
  end
  local exits = targets(util.traceexitstub(0), 4 * 32 + 6, { JUMP }, is_subroutine)
  if #exits == 1 then
    add(exits[1], "lj_vm_exit_handler", "interpreter")
    add_first_call(exits, "lj_trace_exit")
  end
end

-- The allocator's functions are those that its entry leads to, and the parser's first is the one
-- whose address lua_loadx takes. The stack then shows what these call.
local function report_purposes(allocator)
  local size = is_c_function(allocator)
  for _, start in ipairs(targets(allocator, size, { CALL, JUMP, BRANCH }, is_c_function)) do
    probe.symbol(start, 0, "runtime", at.SYMBOL_PURPOSE + at.SYMBOL_ALLOCATES, "allocator")
  end
  local loadx = probe.lua_loadx
  local parsers = targets(loadx, is_c_function(loadx), { LOAD_ADDRESS }, is_c_function)
  if #parsers == 1 then probe.symbol(parsers[1], 0, "runtime", at.SYMBOL_PURPOSE, "parser") end
end

local function report_symbols(global, builtins)
  local pieces, starts = {}, {}
  local function add(start, name, category, is_exact)
    if not is_in_interpreter(start) then
      probe.symbol(start, 0, "runtime", allocates[name] or 0, name)
    elseif not pieces[start] then
      pieces[start] = { name = name, category = category, is_exact = is_exact }
      starts[#starts + 1] = start
    end
  end
  local function handler(op) return pointer(global + found.dispatch + 8 * op) end

  found.returns_start = handler(at.OP_RETM) - probe.interpreter_start
  found.returns_end = handler(at.OP_FORI) - probe.interpreter_start

  -- The handlers lie end to end, but unnamed subroutines follow the last and lie between built-ins.
  -- An opcode without code of its own shares the next one's address, so the later name is right.
  local last = found.first_header + 7
  for op = last, 0, -1 do
    local name = has_names and "BC_" .. six_letters(names.bcnames, op) or "bytecode " .. op
    add(handler(op), name, "interpreter", op < last)
  end
  for _, builtin in pairs(builtins) do
    local op = u8(reference(address(builtin.value) + at.closure_bytecode))
    add(op > last and handler(op) or util.funcinfo(builtin.value).addr, builtin.name, "interpreter")
  end
  -- math.sqrt runs on into the code by which all built-ins return, which begins with `mov eax, 2`.
  local sqrt = handler(u8(reference(address(math.sqrt) + at.closure_bytecode)))
  local returns_at = (probe.peek(sqrt, 64) or ""):find("\xb8\2\0\0\0", 1, true)
  if returns_at then add(sqrt + returns_at - 1, "lj_fff_res1", "interpreter") end
  for index, name in pairs(has_names and names.ircall or {}) do
    local start = name:find "^lj_" and util.ircalladdr(index) or 0
    if start ~= 0 then add(start, name, "runtime") end
  end
  for index = 0, 255 do probe.helper(util.ircalladdr(index)) end
  add(probe.allocator, "lj_alloc_f")
  for _, name in ipairs { "require", "module" } do add(util.funcinfo(_G[name]).addr, name) end
  name_callees(handler, add)
  report_purposes(probe.allocator)

  table.sort(starts)
  for i, start in ipairs(starts) do
    local piece, size = pieces[start], (starts[i + 1] or probe.interpreter_end) - start
    local flags = (piece.is_exact and 0 or at.SYMBOL_TRIM) + (allocates[piece.name] or 0)
    probe.symbol(start, size, piece.category, flags, piece.name)
  end
end

check(probe.interpreter_start > 0, "the interpreter's unwind entry")
local sample, prototype = check_objects()
local global = check_thread()
check_values(global)
local trace = check_trace(global)
find_dispatch(global)
local builtins = find_builtins()
has_names = has_names and type(names) == "table" and names.bcnames and are_own_names(builtins)
report_symbols(global, builtins)
report_words(sample, prototype, trace, builtins)
return found
