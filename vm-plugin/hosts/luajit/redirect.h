/* Makes a program that has LuaJIT linked in call a function of ours in place of luaopen_jit.
 *
 * luaL_openlibs passes that function's address to the VM, and only the address is changed: 8 bytes
 * in its table of libraries, or where a compiler has unrolled its loop, 4 bytes of one instruction.
 * No instruction is moved or added, and each page gets its protection back. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* Call it once, before main. Returns false, with nothing changed, if the address is not found or
 * may not be written. */
bool redirect_opener(const struct runtime_library *program, uint64_t real, uint64_t ours);
