#include "vm-plugin/hosts/luajit/analysis/templates.h"

#include "vm-plugin/hosts/luajit/analysis/shapes.h"

/* What decides between the templates of one operation. */
enum trait {
  FLOAT = 1 << 0, /* by its type */
  OBJECT = 1 << 1,
  NIL = 1 << 2,
  USED = 1 << 3,
  IN_RCX = 1 << 4,
  GUARD = 1 << 5,
  COMMUTES = 1 << 6,
  CONSTANT_LEFT = 1 << 7,
  CONSTANT_RIGHT = 1 << 8,
  NO_RIGHT = 1 << 9,
  FOLLOWS_OPERAND = 1 << 10, /* and may use the flags that it left */
  UNCHECKED = 1 << 11,       /* SLOAD: the type is known */
  CONVERTS = 1 << 12,        /* SLOAD: between integer and float */
  FROM_FLOAT = 1 << 13,      /* CONV */
  EXTENDS = 1 << 14,         /* CONV */
  TRUNCATES = 1 << 15,       /* CONV */
  HAS_INPUT = 1 << 16,       /* TMPREF */
  APPENDS = 1 << 17,         /* BUFHDR */
  PUTS_NUMBER = 1 << 18,     /* BUFPUT: it may do the work of a TOSTR */
  PUTS_SLICE = 1 << 19,      /* BUFPUT: it may do the work of an SNEW */
  FUSED_RIGHT = 1 << 20,     /* BUFPUT: it does */
  LOOPS = 1 << 21,           /* tail */
  STEPS_LATER = 1 << 22,     /* head: a GCSTEP checks the collector instead */
  NARROW = 1 << 23,          /* the VM was built without GC64 */
};

enum { HEAD = IR_OPERATION_COUNT, TAIL };

struct template {
  uint8_t first, last; /* of the operations that it is for */
  uint32_t when, unless;
  const char *text;
};

#define ONLY(operation) operation, operation

#define ENTER "endbr64 | mov x | spill | sub | cmp | jcc | add P *; mov g,i; spill *; "
#define CHECK_COLLECTOR "mov x,g; cmp x,g; jcc; literal S; literal I; call; nop ?; test A,A; jcc"
#define SHUFFLE "jmp ?; rename | spill | reload *"
#define PUSH_X87 "fld | fild | fld1 | fldz ~; "
#define CHECK_TYPE "cmp m,i; jcc; "
#define TO_INTEGER "cvt d; xorps; cvt; ucomisd; jcc; jcc"
/* After the address of a temporary value has been set. */
#define STORE_VALUE "literal ?; mov h,xi ?~; or h,i | mov h,i ?~; "
/* Without GC64, a number is passed where it was spilled. */
#define NARROW_VALUE(reg) "literal " reg " | lea " reg ",s ~; mov h,xi ?~; mov h,xi ?~; "
#define NEW_CDATA "literal S; call(L-); movx C; and C; or C; mov h,C; "
#define POINT_AT_NODE "jcc; add d,i | lea d | mov d,l ?"

// clang-format off
static const struct template TEMPLATES[] = {
  {ONLY(HEAD),           0, 0,           ENTER "rename ?; reload *"},
  {ONLY(HEAD),           0, STEPS_LATER, ENTER "rename ?; reload *; " CHECK_COLLECTOR},
  {ONLY(TAIL),           LOOPS, 0,       "jmp"},
  {ONLY(TAIL),           0, LOOPS,       "any *; jmp"},
  {ONLY(IR_LOOP),        0, 0,           SHUFFLE},
  {ONLY(IR_LOOP),        0, 0,           SHUFFLE "; " CHECK_COLLECTOR},
  {ONLY(IR_GCSTEP),      0, 0,           ""},
  {ONLY(IR_GCSTEP),      0, 0,           CHECK_COLLECTOR},
  {ONLY(IR_PHI),         0, 0,           "mov d,r ?"},
  {ONLY(IR_USE),         0, 0,           ""},
  {ONLY(IR_PROF),        0, 0,           "test g,i; jcc"},
  {ONLY(IR_RETF),        0, 0,           "literal; cmp x,h; jcc; add x,i; mov g,x"},

  /* Comparisons */
  {IR_LT, IR_ABC,        FLOAT, 0,                         "ucomisd ~; jcc; jcc ?"},
  {IR_LT, IR_ABC,        0, FLOAT,                         "cmp | test; jcc"},
  {IR_LT, IR_ABC,        FOLLOWS_OPERAND, FLOAT,           "jcc"},

  /* Arithmetic */
  {IR_BNOT, IR_BSWAP,    0, 0,                             "left; op d"},
  {IR_BAND, IR_BXOR,     0, 0,                             "left; op d,rmsi"},
  {IR_BAND, IR_BXOR,     0, CONSTANT_RIGHT,                "right; op d,lms"},
  {IR_BSHL, IR_BROR,     CONSTANT_RIGHT, 0,                "left; op d,i"},
  {IR_BROL, IR_BROR,     CONSTANT_RIGHT, 0,                "rorx d,lms"},
  {IR_BSHL, IR_BSAR,     0, CONSTANT_RIGHT,                "shlx d | shrx d | sarx d"},
  {IR_BSHL, IR_BROR,     0, CONSTANT_RIGHT | IN_RCX,       "left; mov C,r ?; op d,C"},
  {IR_BSHL, IR_BROR,     IN_RCX, CONSTANT_RIGHT,
                         "mov x,x | constant ?~; mov C,r ?; op x,C ~; mov C,x"},
  {IR_ADD, IR_MUL,       0, 0,                             "left; op d,rmsi"},
  {IR_ADD, IR_MUL,       COMMUTES, CONSTANT_RIGHT,         "right; op d,lms"},
  {ONLY(IR_ADD),         0, FLOAT,                         "lea d,h"},
  {ONLY(IR_MUL),         CONSTANT_RIGHT, FLOAT,            "imul d,lms"},
  {IR_ADDOV, IR_MULOV,   0, 0,                             "left; op d,rmsi; guard"},
  {IR_ADDOV, IR_MULOV,   COMMUTES, CONSTANT_RIGHT,         "right; op d,lms; guard"},
  {ONLY(IR_MULOV),       CONSTANT_RIGHT, 0,                "imul d,lms ~; guard"},
  {ONLY(IR_DIV),         FLOAT, 0,                         "left; op d,rms"},
  {IR_DIV, IR_MOD,       0, FLOAT,                         "call(lr); result"},
  {ONLY(IR_POW),         0, 0,                             "call(lr); result"},
  {IR_NEG, IR_ABS,       0, 0,                             "left; op d"},
  {IR_MIN, IR_MAX,       FLOAT, 0,                         "left; op d,rms"},
  {IR_MIN, IR_MAX,       FLOAT | COMMUTES, CONSTANT_RIGHT, "right; op d,lms"},
  {IR_MIN, IR_MAX,       0, FLOAT | CONSTANT_RIGHT,        "left; cmp d; cmov d"},
  {IR_MIN, IR_MAX,       CONSTANT_RIGHT, FLOAT,            "right; cmp d; cmov d"},
  {ONLY(IR_FPMATH),      0, 0,                             "sqrtsd d | roundsd d"},
  {ONLY(IR_FPMATH),      0, 0,                             "call(l); result"},
  {ONLY(IR_LDEXP),       0, 0,                             PUSH_X87 PUSH_X87 "fscale; fstp; fstp"},

  /* Addresses */
  {ONLY(IR_AREF),        0, 0,              "lea d"},
  {ONLY(IR_AREF),        CONSTANT_RIGHT, 0, "mov d,x ?"},
  {ONLY(IR_HREFK),       0, 0,              "literal; cmp x,h ~; " POINT_AT_NODE},
  {ONLY(IR_HREFK),       0, 0,              "cmp h,i; " POINT_AT_NODE},
  {ONLY(IR_HREF),        0, 0,
                         "mov d,rh | movq d | rorx d; "
                         "mov x,x | literal | add | sub | and | or | xor | "
                         "shl | shr | rol | lea *; "
                         "cmp; jcc | cmp | ucomisd *; mov d,h; test d,d; jcc; jcc ?"},
  {ONLY(IR_NEWREF),      0, 0,              "literal D; " STORE_VALUE "call(Ll-); result"},
  {IR_UREFO, IR_UREFC,   CONSTANT_LEFT, 0,  "mov d,g"},
  {IR_UREFO, IR_UREFC,   CONSTANT_LEFT, 0,  "literal d; mov d,h"},
  {IR_UREFO, IR_UREFC,   CONSTANT_LEFT, 0,  "literal; cmp h,i; jcc; lea d | mov d,h"},
  {IR_UREFO, IR_UREFC,   0, CONSTANT_LEFT,  "mov x,h ~; cmp h,i; jcc; lea d | mov d,h"},
  {IR_UREFO, IR_UREFC,   0, CONSTANT_LEFT,  "mov x,h ~; lea d | mov d,h"},
  {ONLY(IR_FREF),        0, 0,              "lea d"},
  {ONLY(IR_TMPREF),      0, HAS_INPUT,      "literal d"},
  {ONLY(IR_TMPREF),      HAS_INPUT, 0,      "literal d; " STORE_VALUE},
  {ONLY(IR_STRREF),      0, 0,              "lea d | add d,i"},
  {ONLY(IR_LREF),        0, 0,              "mov d,x ?"},

  /* Loads. FLOAD and XLOAD count as unchecked. */
  {IR_ALOAD, IR_VLOAD,   OBJECT | USED, UNCHECKED, "rorx d,m; cmp d,i; jcc; shr d"},
  {IR_ALOAD, IR_VLOAD,   OBJECT | USED, UNCHECKED, "mov d,m; ror d; cmp d,i; jcc; shr d"},
  {IR_ALOAD, IR_VLOAD,   OBJECT, USED | UNCHECKED, "mov x,m; sar; cmp x,i ~; jcc"},
  {IR_ALOAD, IR_VLOAD,   USED, OBJECT | UNCHECKED, CHECK_TYPE "mov d,m | cvt d,m"},
  {IR_ALOAD, IR_VLOAD,   0, OBJECT | USED | UNCHECKED,       CHECK_TYPE},
  {IR_FLOAD, IR_XLOAD,   0, 0,                               "mov d,m | movx d,m"},
  {ONLY(IR_SLOAD),       UNCHECKED | OBJECT | USED, 0,       "rorx d,h; shr d"},
  {ONLY(IR_SLOAD),       UNCHECKED | OBJECT | USED, 0,       "mov d,h; shl d; shr d"},
  {ONLY(IR_SLOAD),       UNCHECKED | USED, OBJECT,           "mov d,h | cvt d,h"},
  {ONLY(IR_SLOAD),       UNCHECKED, USED,                    ""},
  {ONLY(IR_SLOAD),       CONVERTS | GUARD, UNCHECKED,        CHECK_TYPE "mov x,h ~; " TO_INTEGER},
  {ONLY(IR_SLOAD),       CONVERTS | GUARD | UNCHECKED, 0,    "mov x,h ~; " TO_INTEGER},
  {ONLY(IR_ALEN),        NO_RIGHT, 0,                        "call(l); result"},
  {ONLY(IR_ALEN),        0, NO_RIGHT,                        "call(lr); result"},

  /* Stores */
  {IR_ASTORE, IR_USTORE, FLOAT, 0,                    "mov m,r"},
  {IR_ASTORE, IR_USTORE, NIL, 0,                      "mov m,i"},
  {IR_ASTORE, IR_USTORE, CONSTANT_RIGHT, FLOAT | NIL, "mov m,i; mov m,i"},
  {IR_ASTORE, IR_USTORE, 0, FLOAT | CONSTANT_RIGHT,   "mov m,r; or m,i"},
  {IR_ASTORE, IR_USTORE, 0, FLOAT | CONSTANT_RIGHT | OBJECT, "mov m,i; mov m,r"},
  {IR_FSTORE, IR_XSTORE, 0, 0,                        "mov m,ri"},
  {ONLY(IR_TBAR),        0, 0,           "test h,i; jcc; and h,i; mov x,g; mov g,x; mov h,x"},
  {ONLY(IR_OBAR),        0, 0,           "test h,i; jcc; test m,i ~; jcc; literal I; call(-l)"},

  /* Allocations and buffers */
  {IR_SNEW, IR_XSNEW,    0, 0,           "call(Llr); result"},
  {ONLY(IR_TNEW),        0, 0,           "literal S; call(L-); result"},
  {ONLY(IR_TDUP),        0, 0,           "call(Ll); result"},
  {ONLY(IR_CNEW),        NO_RIGHT, 0,    NEW_CDATA "result"},
  {ONLY(IR_CNEW),        0, NO_RIGHT,    "literal C; call(Llr-); result"},
  {ONLY(IR_CNEWI),       0, 0,           NEW_CDATA "literal C ?; mov h,xi ~; result"},
  {ONLY(IR_BUFHDR),      0, APPENDS,     "left; mov x,h; and x,i ?; or x,g ?; mov h,x"},
  {ONLY(IR_BUFHDR),      APPENDS, 0,     "left"},
  {ONLY(IR_BUFHDR),      APPENDS, 0,     "constant d | mov d,x"},
  {ONLY(IR_BUFPUT),      0, FUSED_RIGHT, "call(lr); result"},
  {ONLY(IR_BUFPUT),      PUTS_NUMBER, 0, "call(la); result"},
  {ONLY(IR_BUFPUT),      PUTS_NUMBER, 0, "literal S; " STORE_VALUE "call(l-); result"},
  {ONLY(IR_BUFPUT),      PUTS_SLICE, 0,  "call(lab); result"},
  {ONLY(IR_BUFSTR),      0, 0,           "call(l); result"},

  /* Conversions */
  {ONLY(IR_CONV),        FLOAT | FROM_FLOAT, 0,     "cvt d,d"},
  {ONLY(IR_CONV),        FLOAT, 0,                  "xorps d,d; cvt d"},
  {ONLY(IR_CONV),        FLOAT, FROM_FLOAT,         "xorps d,d; cvt d; test; jcc; addsd d"},
  {ONLY(IR_CONV),        FROM_FLOAT | GUARD, FLOAT, TO_INTEGER},
  {ONLY(IR_CONV),        FROM_FLOAT, FLOAT | GUARD, "cvt d ~; mov d,d ?"},
  {ONLY(IR_CONV),        FROM_FLOAT, FLOAT | GUARD,
                         "mov x,x ?~; cvt d; test d | cmp d; jcc; addsd | addss; cvt d"},
  {ONLY(IR_CONV),        EXTENDS, 0,                "movx d"},
  {ONLY(IR_CONV),        TRUNCATES, 0,              "mov d,lms"},
  {ONLY(IR_CONV),        0, FLOAT | FROM_FLOAT | EXTENDS | TRUNCATES, "left"},
  {ONLY(IR_TOBIT),       0, 0,           "mov x,l | mov l,x ?~; addsd ~; movd d"},
  {ONLY(IR_TOSTR),       0, FROM_FLOAT,  "call(Ll); result"},
  {ONLY(IR_TOSTR),       FROM_FLOAT, 0,  "literal S; " STORE_VALUE "call(L-); result"},
  {ONLY(IR_STRTO),       0, 0,           "lea S,s; call(l-); test A,A; jcc"},

  /* Calls. Which of LuaJIT's own functions take the lua_State differs between releases. */
  {IR_CALLN, IR_CALLXS,  0, 0,           "call(*); result"},
  {IR_CALLN, IR_CALLS,   0, 0,           "call(L*); result"},

  /* Without GC64, a value's type is a word of its own, and any address fits in an instruction. */
  {ONLY(IR_RETF),        NARROW, 0,      "cmp h,i; jcc; add x,i | lea; mov g,x"},
  {ONLY(IR_HREF),        NARROW, 0,
                         "mov d,rh | movq d | lea d; "
                         "mov | add | sub | and | xor | shl | shr | rol | lea | imul *; "
                         "cmp; jcc | cmp | ucomisd *; mov d,h; test d,d; jcc; jcc ?"},
  {ONLY(IR_NEWREF),      NARROW, 0,      NARROW_VALUE("D") "call(Ll-); result"},
  {ONLY(IR_TMPREF),      NARROW | HAS_INPUT, 0, NARROW_VALUE("d")},
  {ONLY(IR_STRREF),      NARROW, 0,      "literal d"},
  {IR_ALOAD, IR_VLOAD,   NARROW | OBJECT | USED, UNCHECKED, CHECK_TYPE "mov d,m"},
  {IR_ALOAD, IR_VLOAD,   NARROW | OBJECT, USED | UNCHECKED, CHECK_TYPE},
  {IR_ALOAD, IR_VLOAD,   NARROW | OBJECT, UNCHECKED,        "mov x,m; mov x,x; sar; cmp x,i; jcc"},
  {ONLY(IR_SLOAD),       NARROW | UNCHECKED | OBJECT | USED, 0, "mov d,h"},
  {IR_ASTORE, IR_USTORE, NARROW, FLOAT,                     "mov m,i ?; mov m,ri"},
  {ONLY(IR_BUFPUT),      NARROW | PUTS_NUMBER, 0, NARROW_VALUE("S") "call(l-); result"},
  {ONLY(IR_TOSTR),       NARROW | FROM_FLOAT, 0,  NARROW_VALUE("S") "call(L-); result"},

  /* Releases before 2021 */
  {ONLY(IR_ATAN2),       0, 0,           "call(lr); result"},
  {ONLY(IR_POW),         FLOAT, 0,       "mov A,r | literal A ?; call(l); result"},
  {ONLY(IR_FPMATH),      NARROW, 0,      "mov x,x | constant *; call; result"},
};

/* For integers, and for floats. */
static const char *const MNEMONICS[UINT8_MAX + 1][2] = {
  [IR_BNOT] = {"not"},  [IR_BSWAP] = {"bswap"},
  [IR_BAND] = {"and"},  [IR_BOR] = {"or"},    [IR_BXOR] = {"xor"},
  [IR_BSHL] = {"shl"},  [IR_BSHR] = {"shr"},  [IR_BSAR] = {"sar"},
  [IR_BROL] = {"rol"},  [IR_BROR] = {"ror"},
  [IR_ADDOV] = {"add"}, [IR_SUBOV] = {"sub"}, [IR_MULOV] = {"imul"},
  [IR_ADD] = {"add", "addsd"}, [IR_SUB] = {"sub", "subsd"}, [IR_MUL] = {"imul", "mulsd"},
  [IR_DIV] = {NULL, "divsd"},  [IR_NEG] = {"neg", "xorps"}, [IR_ABS] = {NULL, "andps"},
  [IR_MIN] = {NULL, "minsd"},  [IR_MAX] = {NULL, "maxsd"},
};
// clang-format on

/* Flags in the literal right operands of SLOAD, CONV, TMPREF, BUFHDR and TOSTR. */
enum { SLOAD_CHECKS = 4, SLOAD_CONVERTS = 8 };
enum { CONV_EXTENDS_SIGN = 0x800, CONV_ONLY_RETYPES = 0x1000 };
enum { TMPREF_HAS_INPUT = 1, BUFHDR_APPENDS = 1, TOSTR_OF_FLOAT = 1 };

static bool is_wide(unsigned type) {
  return type == IR_TYPE_ADDRESS64 || type == IR_TYPE_INT64 || type == IR_TYPE_UINT64;
}

static uint32_t conversion_traits(const struct lj_ir *ir) {
  unsigned from = ir->right & IR_TYPE, to = ir->type & IR_TYPE;
  if (ir_type_is_float(from)) return FROM_FLOAT;
  if (ir_type_is_float(to)) return 0;
  if (from >= IR_TYPE_INT8 && from < IR_TYPE_INT32) return EXTENDS;
  if (is_wide(to) || to <= IR_TYPE_USERDATA)
    return !is_wide(from) && ir->right & CONV_EXTENDS_SIGN ? EXTENDS : 0;
  return is_wide(from) && !(ir->right & CONV_ONLY_RETYPES) ? TRUNCATES : 0;
}

static uint32_t put_traits(const struct lj_ir *string) {
  if (string->operation != IR_TOSTR && string->operation != IR_SNEW) return 0;
  return (string->operation == IR_TOSTR ? PUTS_NUMBER : PUTS_SLICE) |
         (string->reg < IR_REGISTER_COUNT ? 0 : FUSED_RIGHT);
}

static uint32_t special_traits(const struct compiled_trace *trace, const struct lj_ir *ir) {
  switch (ir->operation) {
  case IR_FLOAD:
  case IR_XLOAD: return UNCHECKED;
  case IR_SLOAD:
    return (ir->right & SLOAD_CHECKS ? 0 : UNCHECKED) | (ir->right & SLOAD_CONVERTS ? CONVERTS : 0);
  case IR_CONV: return conversion_traits(ir);
  case IR_TOSTR: return ir->right == TOSTR_OF_FLOAT ? FROM_FLOAT : 0;
  case IR_TMPREF: return ir->right & TMPREF_HAS_INPUT ? HAS_INPUT : 0;
  case IR_BUFHDR: return ir->right == BUFHDR_APPENDS ? APPENDS : 0;
  case IR_BUFPUT: return put_traits(trace_ir(trace, ir->right));
  default: return 0;
  }
}

static uint32_t traits_of(const struct compiled_trace *trace, uint32_t reference) {
  const struct lj_ir *ir = trace_ir(trace, reference);
  unsigned type = ir->type & IR_TYPE;
  uint32_t traits = special_traits(trace, ir);
  if (trace->is_narrow) traits |= NARROW;
  if (ir_type_is_float(type)) traits |= FLOAT;
  if (type >= IR_TYPE_POINTER && type <= IR_TYPE_USERDATA) traits |= OBJECT;
  if (type == IR_TYPE_NIL) traits |= NIL;
  if (ir->reg < IR_REGISTER_COUNT) traits |= USED;
  if (ir->reg == RCX) traits |= IN_RCX;
  if (ir->type & IR_IS_GUARD) traits |= GUARD;
  if (trace->ir_modes[ir->operation] & IR_COMMUTES) traits |= COMMUTES;
  if (ir->left < IR_BIAS) traits |= CONSTANT_LEFT;
  if (ir->right < IR_BIAS) traits |= CONSTANT_RIGHT;
  if (ir->right == IR_NO_OPERAND) traits |= NO_RIGHT;
  if (templates_may_reuse_flags(trace, reference)) traits |= FOLLOWS_OPERAND;
  return traits;
}

static bool may_be_zero(const struct compiled_trace *trace, uint32_t reference) {
  const struct lj_ir *ir = trace_ir(trace, reference);
  if (ir->operation == IR_KINT) return ir->left == 0 && ir->right == 0;
  return reference < IR_BIAS && ir->operation != IR_KGC;
}

bool templates_may_reuse_flags(const struct compiled_trace *trace, uint32_t reference) {
  const struct lj_ir *ir = trace_ir(trace, reference);
  if (ir->operation > IR_ABC || ir_type_is_float(ir->type)) return false;
  return (ir->left == reference - 1 && may_be_zero(trace, ir->right)) ||
         (ir->right == reference - 1 && may_be_zero(trace, ir->left));
}

size_t templates_find(const struct compiled_trace *trace, uint32_t reference,
                      const char *found[TEMPLATES_MAX]) {
  unsigned operation = trace_ir(trace, reference)->operation;
  uint32_t traits = 0;
  if (reference == IR_BIAS) {
    operation = HEAD;
    if (trace_find(trace, IR_GCSTEP) < trace->ir_end) traits = STEPS_LATER;
  } else if (reference == trace->ir_end) {
    operation = TAIL;
    if (trace->loop_offset) traits = LOOPS;
  } else if (operation < IR_OPERATION_COUNT) {
    traits = traits_of(trace, reference);
  } else {
    return 0;
  }
  size_t count = 0;
  for (size_t i = 0; i < sizeof TEMPLATES / sizeof *TEMPLATES && count < TEMPLATES_MAX; i++) {
    const struct template *row = &TEMPLATES[i];
    if (operation >= row->first && operation <= row->last && (traits & row->when) == row->when &&
        !(traits & row->unless))
      found[count++] = row->text;
  }
  return count;
}

const char *templates_mnemonic(const struct lj_ir *ir) {
  return MNEMONICS[ir->operation][ir_type_is_float(ir->type)] ?: "";
}
