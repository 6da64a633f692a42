/* What LuaJIT's assembler can generate for each IR operation on x86-64, in all supported releases.
 * A template may allow too much, which costs only precision. It must not allow too little.
 *
 * A template is a list of steps, divided by ";". A step is one instruction, of the choices divided
 * by "|". It may end in these signs:
 *   ?  it may be absent          *  it may come any number of times
 *   ~  filler may follow it: spills, restores and loads of constants, as at every template's end
 *
 * A choice is a name and up to two operands. The name is that of a shape, or of a role (literal,
 * constant, reload, spill, rename), or "any", or "op" for the operation's own mnemonic. An operand
 * is any of its letters: d  the result's register     l, r  a register of the left or right operand
 * x  any register g  global memory    h  other memory    m  either    s  the stack    i  an
 * immediate A, C, D, S, I, P  rax, rcx, rdx, rsi, rdi, rsp
 *
 * These steps depend on the IR:
 *   left, right  brings that operand into the result's register
 *   guard        a jump, if the operation is a guard
 *   result       fetches what a call returned, if it is used
 *   call(...)    sets the arguments and calls. They are L the lua_State, l and r the operands, a
 * and b those of the right operand, * the list in the left operand, - one already set. */
#pragma once

#include "vm-plugin/hosts/luajit/analysis/trace.h"

enum { TEMPLATES_MAX = 10 };

/* Finds the templates of a reference that may have code, of the head (IR_BIAS) or of the tail
 * (`ir_end`), and returns their number. */
size_t templates_find(const struct compiled_trace *trace, uint32_t reference,
                      const char *found[TEMPLATES_MAX]);

/* What "op" stands for. */
const char *templates_mnemonic(const struct lj_ir *ir);

/* Whether it is a comparison that may go without its `test`. The instruction before it then takes
 * up bytes that a snapshot's offset still counts as the comparison's. */
bool templates_may_reuse_flags(const struct compiled_trace *trace, uint32_t reference);
