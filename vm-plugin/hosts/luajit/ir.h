/* LuaJIT's IR and snapshots, as they lie in its memory. The recorder copies them, and analysis/
 * reads the copy. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In the order of their numbers in every 2.1 build since 2021, and then what older builds have too.
 * The recorder's copy of an older build's IR has these numbers. */
// clang-format off
#define IR_OPERATIONS(X) \
  X(LT) X(GE) X(LE) X(GT) X(ULT) X(UGE) X(ULE) X(UGT) X(EQ) X(NE) X(ABC) X(RETF) \
  X(NOP) X(BASE) X(PVAL) X(GCSTEP) X(HIOP) X(LOOP) X(USE) X(PHI) X(RENAME) X(PROF) \
  X(KPRI) X(KINT) X(KGC) X(KPTR) X(KKPTR) X(KNULL) X(KNUM) X(KINT64) X(KSLOT) \
  X(BNOT) X(BSWAP) X(BAND) X(BOR) X(BXOR) X(BSHL) X(BSHR) X(BSAR) X(BROL) X(BROR) \
  X(ADD) X(SUB) X(MUL) X(DIV) X(MOD) X(POW) X(NEG) X(ABS) X(LDEXP) X(MIN) X(MAX) X(FPMATH) \
  X(ADDOV) X(SUBOV) X(MULOV) \
  X(AREF) X(HREFK) X(HREF) X(NEWREF) X(UREFO) X(UREFC) X(FREF) X(TMPREF) X(STRREF) X(LREF) \
  X(ALOAD) X(HLOAD) X(ULOAD) X(FLOAD) X(XLOAD) X(SLOAD) X(VLOAD) X(ALEN) \
  X(ASTORE) X(HSTORE) X(USTORE) X(FSTORE) X(XSTORE) \
  X(SNEW) X(XSNEW) X(TNEW) X(TDUP) X(CNEW) X(CNEWI) X(BUFHDR) X(BUFPUT) X(BUFSTR) \
  X(TBAR) X(OBAR) X(XBAR) X(CONV) X(TOBIT) X(TOSTR) X(STRTO) \
  X(CALLN) X(CALLA) X(CALLL) X(CALLS) X(CALLXS) X(CARG) \
  X(ATAN2)
// clang-format on

#define IR_NUMBER(name) IR_##name,
enum ir_operation { IR_OPERATIONS(IR_NUMBER) IR_OPERATION_COUNT };
#undef IR_NUMBER

/* A reference is an index into a trace's IR. Constants lie below IR_BIAS; one of 64 bits keeps its
 * value in the place of the next. */
struct lj_ir {
  uint16_t left, right;
  uint8_t type, operation, reg, spill;
};
enum { IR_BIAS = 0x8000 };
enum { IR_TYPE = 0x1f, IR_IS_PHI = 0x40, IR_IS_GUARD = 0x80 }; /* the parts of `type` */
enum { IR_SUNK = 253 }; /* a `reg` of this or the next: the operation runs only on a way out */
enum { IR_REGISTER_COUNT = 32 }; /* rax to r15 as the processor numbers them, then xmm0 to xmm15 */
enum { IR_NO_OPERAND = IR_BIAS - 1 }; /* the constant nil, which also stands for the lua_State */

/* The types from IR_TYPE_POINTER to IR_TYPE_USERDATA are addresses. */
enum ir_type {
  IR_TYPE_NIL,
  IR_TYPE_POINTER = 3,
  IR_TYPE_ADDRESS64 = 9,
  IR_TYPE_USERDATA = 12,
  IR_TYPE_FLOAT,
  IR_TYPE_DOUBLE,
  IR_TYPE_INT8,
  IR_TYPE_INT32 = 19,
  IR_TYPE_UINT32,
  IR_TYPE_INT64,
  IR_TYPE_UINT64,
};

/* An operation's modes say what its operands are: the left in the lowest two bits, then the right.
 */
enum { IR_OPERAND_REFERENCE, IR_OPERAND_LITERAL, IR_OPERAND_CONSTANT, IR_OPERAND_NONE };
/* The other bits: whether its operands commute, its kind, and whether it guards even if unused. */
enum { IR_COMMUTES = 0x10, IR_KIND = 0x60, IR_ALWAYS_GUARDS = 0x80 };
enum { IR_KIND_PURE = 0, IR_KIND_ALLOCATION = 0x20, IR_KIND_LOAD = 0x40, IR_KIND_STORE = 0x60 };

struct lj_snapshot {
  uint32_t map_index;
  uint16_t first_ir, code_offset;
  uint8_t slot_count, top_slot, entry_count, exits_taken;
};

/* Gives the bytecode at which a snapshot resumes, shifted left by 8, and the slots of inlined
 * calls. That follows its entries in the map. A build without GC64 has only the bytecode there. */
static inline uint64_t snapshot_place(struct lj_snapshot snapshot, const uint32_t *map,
                                      bool is_narrow) {
  enum { ENTRY_IS_FRAME = 1 << 16, ENTRY_SLOT_SHIFT = 24 };
  const uint32_t *first = map + snapshot.map_index, *end = first + snapshot.entry_count;
  if (!is_narrow) return (uint64_t)end[1] << 32 | end[0];
  uint32_t slots = 0;
  for (const uint32_t *entry = first; entry < end; entry++)
    if (*entry & ENTRY_IS_FRAME) slots = *entry >> ENTRY_SLOT_SHIFT;
  return (uint64_t)*end << 8 | slots;
}
