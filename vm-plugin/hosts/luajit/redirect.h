/* Makes a program that has LuaJIT linked in call a function of ours in place of luaopen_jit.
 *
 * Whoever opens that library passes the function's address to the VM, and only that address is
 * changed: 8 bytes in a table of libraries, or 4 bytes of an instruction that loads it. Clang makes
 * such instructions of luaL_openlibs' table. No instruction is moved or added, and each page gets
 * its protection back. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* Call it once, before main. Returns false, with nothing changed, if the address is not found or
 * may not be written. */
bool redirect_opener(const struct runtime_library *program, uint64_t real, uint64_t ours);
