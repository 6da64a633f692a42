/* What the recorder copies of a trace, for analysis/ to work out its spans from.
 *
 * In order: a `struct trace_evidence`; the IR; the calls; the steps; the snapshots; their map; and
 * to the end, words. In that order each part is aligned if the first is. */
#pragma once

#include "vm-plugin/hosts/luajit/bytecode.h"
#include "vm-plugin/hosts/luajit/ir.h"
#include "vm-plugin/hosts/luajit/words.h"

#include <string.h>

#define EVIDENCE_DECODER "luajit"

struct trace_evidence {
  _Alignas(uint64_t) uint32_t loop_offset;
  uint32_t ir_start, ir_end;
  uint32_t call_count, step_count, snapshot_count, map_size;
  int32_t base_at; /* the operand by which a trace stores the base of its frame */
  uint16_t number;
  /* 0 for a trace that was compiled before its state was entered. Then step N is where snapshot N
   * resumes, and a call's `base` is 0 only for the trace's own frame. */
  uint8_t was_followed;
  uint8_t is_narrow; /* the VM was built without GC64 */
  uint8_t ir_modes[IR_OPERATION_COUNT];
};

enum { NO_CALL = -1 };

/* One activation of a function in a trace. A caller comes before its callees. A built-in that was
 * called in tail position still has its caller, though that frame is gone: both have one `base`. */
struct inlined_call {
  uint64_t id;
  int32_t caller;
  uint32_t caller_line;
  uint32_t base;            /* its place in the Lua stack, in bytes */
  uint32_t line, last_line; /* of its definition; 0 for a built-in or stripped bytecode */
  uint16_t builtin;         /* its number, if it is no Lua function */
  uint16_t is_builtin;      /* also if it is one that is written in Lua */
};

#define NO_BYTECODE UINT32_MAX

/* A bytecode or a built-in that the trace was recorded from. */
struct step {
  /* The last operand, if it is a constant: a number's bits, or the address of a string. */
  uint64_t constant;
  int32_t call;
  uint32_t line;
  uint32_t root;  /* the base of the outermost frame that the trace stands for at this point */
  uint32_t index; /* in its function; NO_BYTECODE in a built-in */
  uint32_t bytecode;
  uint16_t modes;
  uint16_t first_ir; /* how far the IR had come */
};

/* A word is a 64-bit key, one byte of size, and its text. The key of a string is its address. Only
 * strings of the source and the names of metamethods are sent, cut to one more than is shown. */
enum { STRING_SHOWN = 24, WORD_MAX_SIZE = 40 };

/* The other words are the VM's names for things. A constant of the IR that is a built-in has its
 * name under the function's address. */
static inline uint64_t word_key(enum word_list list, uint32_t index) {
  return UINT64_C(1) << 63 | (uint64_t)list << 32 | index;
}

/* The list that names an operation's right operand, or WORD_LISTS if there is none. */
static inline enum word_list words_of_operand(unsigned operation) {
  if (operation == IR_FLOAD || operation == IR_FREF) return WORDS_IR_FIELD;
  if (operation >= IR_CALLN && operation <= IR_CALLS) return WORDS_IR_CALL;
  return operation == IR_FPMATH ? WORDS_IR_MATH : WORD_LISTS;
}

/* Whether a constant keeps its value in the place of the next. */
static inline bool ir_constant_is_wide(unsigned operation, bool is_narrow) {
  return operation >= (is_narrow ? IR_KNUM : IR_KGC) && operation <= IR_KINT64 &&
         operation != IR_KNULL;
}

/* The address that a constant of the kind KGC stands for. */
static inline uint64_t ir_constant_object(struct lj_ir constant, struct lj_ir next,
                                          bool is_narrow) {
  uint64_t address = (uint32_t)constant.right << 16 | constant.left;
  if (!is_narrow) memcpy(&address, &next, sizeof address);
  return address;
}
