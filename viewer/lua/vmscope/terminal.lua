-- The terminal on standard input and output: taking it, giving it back, keys in and lines out.
--
-- No signal handler is installed. While the terminal is taken, the signals that would end or stop
-- the program are blocked on this thread and noticed between keys. They arrive, as the program
-- arranged, once the terminal has been given back.
--
-- The C names are private aliases, so that they cannot clash with the program's own declarations.

local bit = require "bit"
local ffi = require "ffi"
local native = require "vmscope.native"

ffi.cdef [[
  int vmscope_isatty(int file) asm("isatty");
  int vmscope_tcgetpgrp(int file) asm("tcgetpgrp");
  int vmscope_getpgrp(void) asm("getpgrp");
  int vmscope_tcgetattr(int file, void *modes) asm("tcgetattr");
  int vmscope_tcsetattr(int file, int when, const void *modes) asm("tcsetattr");
  int vmscope_tcdrain(int file) asm("tcdrain");
  void vmscope_cfmakeraw(void *modes) asm("cfmakeraw");
  int vmscope_ioctl(int file, unsigned long request, ...) asm("ioctl");
  int vmscope_poll(void *files, unsigned long count, int milliseconds) asm("poll");
  long vmscope_read(int file, void *bytes, size_t size) asm("read");
  long vmscope_write(int file, const void *bytes, size_t size) asm("write");
  int vmscope_fflush(void *stream) asm("fflush");
  int vmscope_kill(int process, int signal) asm("kill");
  int vmscope_sigaddset(void *set, int signal) asm("sigaddset");
  int vmscope_sigismember(const void *set, int signal) asm("sigismember");
  int vmscope_sigpending(void *set) asm("sigpending");
  int vmscope_sigmask(int how, const void *set, void *previous) asm("pthread_sigmask");
]]
local C = ffi.C

-- Linux's layouts and numbers, which x86-64 and arm64 share.
local Modes = ffi.typeof "struct { unsigned input, output, control, line; char rest[112]; }"
local Size = ffi.typeof "struct { unsigned short rows, columns, width, height; }"
local Wait = ffi.typeof "struct { int file; short wanted, happened; }"
local Signals = ffi.typeof "unsigned long[16]"
local Byte = ffi.typeof "unsigned char[1]"
local INPUT, OUTPUT, ERRORS = 0, 1, 2
local ICANON, TCSADRAIN, TIOCGWINSZ, POLLIN, POLLOUT = 2, 1, 0x5413, 1, 4
local EINTR, EAGAIN, SIG_BLOCK, SIG_SETMASK = 4, 11, 0, 2
local SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP = 1, 2, 3, 15, 20
local HELD = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP }

local ENTER, LEAVE = "\27[?1049h\27[?7l\27[?25l", "\27[m\27[?25h\27[?7h\27[?1049l"
local POLL_PERIOD, ESCAPE_PAUSE = 100, 40 -- ms: between checks of size and signals; after Esc

local KEYS = {
  ["\r"] = "enter", ["\n"] = "enter", ["\t"] = "tab", ["\127"] = "backspace", ["\b"] = "backspace",
  A = "up", B = "down", C = "right", D = "left", H = "home", F = "end", Z = "shift-tab",
  ["1~"] = "home", ["7~"] = "home", ["4~"] = "end", ["8~"] = "end", ["3~"] = "delete",
  ["5~"] = "page-up", ["6~"] = "page-down",
}

local terminal = {}

local function is_foreground(file)
  return C.vmscope_tcgetpgrp(file) == C.vmscope_getpgrp()
end

local function is_raw(file)
  local modes = Modes()
  return C.vmscope_tcgetattr(file, modes) == 0 and bit.band(modes.line, ICANON) == 0
end

---Why the terminal is not ours to take, or nil if it is.
function terminal.obstacle()
  if rawget(_G, "vim") then return "this is an editor" end
  if rawget(_G, "ngx") then return "this is a server" end
  if C.vmscope_isatty(INPUT) == 0 then return "standard input is not a terminal" end
  if C.vmscope_isatty(OUTPUT) == 0 then return "standard output is not a terminal" end
  local kind = os.getenv "TERM" or ""
  if kind == "" or kind == "dumb" then return ("TERM is '%s'"):format(kind) end
  if not is_foreground(INPUT) then return "this program is in the background" end
  if is_raw(INPUT) then return "something else has the terminal in raw mode" end
end

---Writes one line to standard error, unless that would disturb another program's screen.
---@param line string
function terminal.mention(line)
  if rawget(_G, "vim") then return print(line) end
  local is_screen = C.vmscope_isatty(ERRORS) == 1
  if not is_screen or is_foreground(ERRORS) and not is_raw(ERRORS) then
    C.vmscope_write(ERRORS, line .. "\n", #line + 1)
  end
end

---@return integer columns
---@return integer rows
function terminal.size()
  local size = Size()
  C.vmscope_ioctl(OUTPUT, TIOCGWINSZ, size)
  return size.columns > 0 and size.columns or 80, size.rows > 0 and size.rows or 24
end

local function wait(file, event, milliseconds)
  return C.vmscope_poll(Wait(file, event), 1, milliseconds) > 0
end

local function should_retry()
  return ffi.errno() == EINTR or ffi.errno() == EAGAIN
end

local function write(bytes)
  while bytes ~= "" do
    local written = C.vmscope_write(OUTPUT, bytes, #bytes)
    if written >= 0 then
      bytes = bytes:sub(tonumber(written) + 1)
    elseif should_retry() then
      wait(OUTPUT, POLLOUT, POLL_PERIOD)
    else
      return
    end
  end
end

-- While the terminal is ours: the modes and the signal mask to restore, and what is on the screen.
local taken

local function take()
  local modes, raw, held, mask = Modes(), Modes(), Signals(), Signals()
  C.vmscope_fflush(nil)
  -- After Ctrl-Z and `bg`, this waits for the foreground: only there are the modes the right ones.
  C.vmscope_tcdrain(INPUT)
  for _, signal in ipairs(HELD) do
    C.vmscope_sigaddset(held, signal)
  end
  C.vmscope_tcgetattr(INPUT, modes)
  ffi.copy(raw, modes, ffi.sizeof(Modes))
  C.vmscope_cfmakeraw(raw)
  C.vmscope_sigmask(SIG_BLOCK, held, mask)
  taken = { modes = modes, mask = mask, shown = {} }
  C.vmscope_tcsetattr(INPUT, TCSADRAIN, raw)
  write(ENTER)
end

local function give_back()
  if not taken then return end
  local modes, mask = taken.modes, taken.mask
  write(LEAVE)
  C.vmscope_tcsetattr(INPUT, TCSADRAIN, modes)
  taken = nil
  C.vmscope_sigmask(SIG_SETMASK, mask, nil)
end

---Calls `work(...)` with the terminal taken, and gives it back whatever happens.
---@param work function
function terminal.occupy(work, ...)
  return native.finally(give_back, function(...)
    take()
    return work(...)
  end, ...)
end

---Gives the terminal back while `work(...)` runs, so that it can print and be interrupted.
---@param work function
function terminal.lend(work, ...)
  if not taken then return work(...) end
  give_back()
  return native.finally(take, work, ...)
end

---Stops the job as Ctrl-Z would, and returns when it is continued.
function terminal.suspend()
  terminal.lend(C.vmscope_kill, 0, SIGTSTP)
end

local function pending_signal()
  local pending = Signals()
  C.vmscope_sigpending(pending)
  for _, signal in ipairs(HELD) do
    local is_ours = C.vmscope_sigismember(taken.mask, signal) == 0
    if is_ours and C.vmscope_sigismember(pending, signal) == 1 then return signal end
  end
end

-- One at a time, so that what is typed after the last key stays for the program. Gives nil when
-- there is nothing yet, and false when there never will be.
local function read_byte(milliseconds)
  if not wait(INPUT, POLLIN, milliseconds) then return nil end
  local byte = Byte()
  local count = C.vmscope_read(INPUT, byte, 1)
  if count == 1 then return string.char(byte[0]) end
  if count < 0 and should_retry() then return nil end
  return false
end

local function read_escape()
  local opener = read_byte(ESCAPE_PAUSE)
  if opener ~= "[" and opener ~= "O" then return "escape" end
  local sequence = ""
  repeat
    local byte = read_byte(ESCAPE_PAUSE)
    sequence = sequence .. (byte or "?")
  until not byte or byte:find "[@-~]"
  return KEYS[sequence] or "unknown"
end

local function read_key(byte)
  if byte == "\27" then return read_escape() end
  if byte:find "[%z\1-\31\127]" then
    return KEYS[byte] or "ctrl-" .. string.char(byte:byte() + 96)
  end
  -- The first byte of a character in UTF-8 says how many more follow.
  local first = byte:byte()
  for _ = 1, first >= 0xf0 and 3 or first >= 0xe0 and 2 or first >= 0xc0 and 1 or 0 do
    byte = byte .. (read_byte(ESCAPE_PAUSE) or "")
  end
  return byte
end

---Waits a moment for a key: a character, or a name such as "enter" or "ctrl-c". Gives nil if none
---came, and "hang-up" from when the terminal is gone or the program is told to end.
---@return string?
function terminal.key()
  local signal = pending_signal()
  if signal == SIGTSTP then return terminal.lend(function() end) end
  if signal then return "hang-up" end
  local byte = read_byte(POLL_PERIOD)
  if byte == false then return "hang-up" end
  return byte and read_key(byte)
end

---Whether a key is waiting.
function terminal.has_key()
  return wait(INPUT, POLLIN, 0)
end

---Whether nothing has been drawn at the present size.
function terminal.is_stale()
  local columns, rows = terminal.size()
  return taken.shown.columns ~= columns or #taken.shown ~= rows
end

---Makes the next `show` draw everything.
function terminal.redraw()
  taken.shown = {}
end

---Shows a screenful, writing only the lines that changed.
---@param lines string[] with `columns`, the width that they were made for
function terminal.show(lines)
  local shown, output = taken.shown, {}
  if shown.columns ~= lines.columns or #shown ~= #lines then shown = {} end
  for row, line in ipairs(lines) do
    if line ~= shown[row] then output[#output + 1] = ("\27[%dH\27[2K%s"):format(row, line) end
  end
  taken.shown = lines
  write(table.concat(output))
end

return terminal
