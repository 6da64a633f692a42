/* LuaJIT's private objects on x86-64, and how to read them. Safe in a signal handler. Unless
 * `layout.is_known`, nothing here may be used.
 *
 * A build has references of 64 bits (GC64) or, if `layout.is_narrow`, of 32. The readers give
 * objects and values in the form of GC64 whichever it is, so their callers need not tell them
 * apart. probe.lua checks the offsets against what the VM itself reports.
 *
 * With a `memory` of NULL they read directly. That is for the VM's own event handlers, which get
 * their pointers from the VM while it waits for them. Otherwise what cannot be read gives zeros. */
#pragma once

#include "vm-plugin/hosts/luajit/layout.h"
#include "vm-plugin/kit/host.h"

static inline bool vm_read(struct memory *memory, uint64_t address, void *value, size_t size) {
  if (memory) return memory_read(memory, address, value, size);
  memcpy(value, (const void *)address, size);
  return true;
}

DEFINE_READER(vm_u64, uint64_t, vm_read)
DEFINE_READER(vm_u32, uint32_t, vm_read)

static inline uint64_t reference_size(void) {
  return layout.is_narrow ? sizeof(uint32_t) : sizeof(uint64_t);
}

static inline uint64_t vm_reference(struct memory *memory, uint64_t address) {
  return layout.is_narrow ? vm_u32(memory, address) : vm_u64(memory, address);
}

/* An item of an array of references. */
static inline uint64_t vm_item(struct memory *memory, uint64_t array, int64_t index) {
  return vm_reference(memory, array + (uint64_t)index * reference_size());
}

/* ---- Values ---- */

enum object_type {
  TYPE_LIGHT_USERDATA = 3,
  TYPE_STRING,
  TYPE_THREAD = 6,
  TYPE_PROTOTYPE,
  TYPE_FUNCTION,
  TYPE_CDATA = 10,
  TYPE_TABLE,
  TYPE_USERDATA,
  TYPE_INTEGER /* only in a build with two kinds of number */
};
#define VALUE_NIL UINT64_MAX
#define VALUE_FALSE (~(UINT64_C(1) << TAG_SHIFT))
enum { SLOT = 8, TAG_SHIFT = 47 };

static inline uint64_t value_object(uint64_t value) { return value & ~(UINT64_MAX << TAG_SHIFT); }
static inline uint64_t value_tag(enum object_type type) { return ~(uint64_t)type << TAG_SHIFT; }
static inline bool value_is(uint64_t value, enum object_type type) {
  return value - value_object(value) == value_tag(type);
}

/* The value in a slot that holds these bits. A narrow build has the type in the upper half. */
static inline uint64_t value_of(uint64_t bits) {
  enum { NARROW_INTEGER = 0x10000 };
  uint32_t type = ~(uint32_t)(bits >> 32);
  if (!layout.is_narrow || type > NARROW_INTEGER) return bits;
  if (type == NARROW_INTEGER) return value_tag(TYPE_INTEGER) | (uint32_t)bits;
  if (type > TYPE_USERDATA) return value_tag(TYPE_LIGHT_USERDATA) | value_object(bits);
  return value_tag(type) | (type < TYPE_LIGHT_USERDATA ? value_object(UINT64_MAX) : (uint32_t)bits);
}

static inline uint64_t vm_value(struct memory *memory, uint64_t slot) {
  return value_of(vm_u64(memory, slot));
}

/* ---- Objects ----
 *
 * In each list of fields, R is the type of a reference, and WIDE marks what only GC64 has. */

// clang-format off
#define OBJECT_FIELDS(X, R, WIDE) X(R, next) X(uint8_t, marked) X(uint8_t, type)

#define THREAD_FIELDS(X, R, WIDE) OBJECT_FIELDS(X, R, WIDE) \
  X(R, global) X(R, gray) X(uint64_t, base) X(uint64_t, top) X(R, stack_end) X(R, stack) \
  X(R, upvalues) X(R, environment) \
  X(uint64_t, c_frame) /* the innermost, with two flag bits */

/* After a function come the references to its upvalues, or the address of its C code. */
#define CLOSURE_FIELDS(X, R, WIDE) OBJECT_FIELDS(X, R, WIDE) \
  X(uint8_t, builtin) X(uint8_t, upvalue_count) X(R, environment) X(R, gray) \
  X(R, bytecode) /* follows the prototype */

#define UPVALUE_FIELDS(X, R, WIDE) OBJECT_FIELDS(X, R, WIDE) \
  X(R, before) X(R, after) X(R, place) /* of its value */

#define PROTOTYPE_FIELDS(X, R, WIDE) OBJECT_FIELDS(X, R, WIDE) \
  X(uint8_t, parameter_count) X(uint32_t, bytecode_count) WIDE(uint64_t unused;) X(R, gray) \
  X(R, constants) /* numbers from here on, objects below */ \
  X(R, upvalues) X(uint32_t, object_count) X(uint32_t, number_count) X(uint32_t, size) \
  X(uint8_t, upvalue_count) X(R, chunk_name) \
  X(int32_t, first_line) /* 0 for a whole chunk and -1 for a built-in */ \
  X(int32_t, line_count) X(R, lines) X(R, upvalue_names) X(R, variable_names)

#define TABLE_FIELDS(X, R, WIDE) OBJECT_FIELDS(X, R, WIDE) \
  X(R, array) X(R, gray) \
  X(R, metatable) /* a userdata has its own in the same place */ \
  X(R, nodes) X(uint32_t, array_size) X(uint32_t, node_mask)

#define TRACE_FIELDS(X, R, WIDE) OBJECT_FIELDS(X, R, WIDE) \
  X(uint16_t, snapshot_count) X(uint32_t, ir_end) WIDE(uint64_t unused;) X(R, gray) \
  X(const struct lj_ir *, ir) /* indexed by biased references */ \
  X(uint32_t, ir_start) X(uint32_t, map_size) \
  X(const struct lj_snapshot *, snapshots) /* for trace_snapshot to read */ \
  X(const uint32_t *, map) X(R, start_prototype) X(R, start_pc) \
  X(uint32_t, start_bytecode) X(uint32_t, code_size) X(uint64_t, code) X(uint32_t, loop_offset) \
  X(uint16_t, child_count) X(uint16_t, stack_adjustment) X(uint16_t, number)

#define DECLARE_FIELD(type, name) type name;
#define WIDEN_FIELD(type, name) .name = narrow.name,
#define KEEP(field) field
#define OMIT(field)

/* Defines `struct lj_NAME`, its narrow form, and NAME_read. */
#define DEFINE_OBJECT(name, FIELDS) \
  struct lj_##name { FIELDS(DECLARE_FIELD, uint64_t, KEEP) }; \
  struct narrow_##name { FIELDS(DECLARE_FIELD, uint32_t, OMIT) }; \
  static inline bool name##_read(struct memory *memory, uint64_t address, struct lj_##name *to) { \
    if (!layout.is_narrow) return vm_read(memory, address, to, sizeof *to); \
    struct narrow_##name narrow; \
    bool is_read = vm_read(memory, address, &narrow, sizeof narrow); \
    *to = (struct lj_##name){FIELDS(WIDEN_FIELD, , OMIT)}; \
    return is_read; \
  }
// clang-format on

DEFINE_OBJECT(object, OBJECT_FIELDS)
DEFINE_OBJECT(thread, THREAD_FIELDS)
DEFINE_OBJECT(closure, CLOSURE_FIELDS)
DEFINE_OBJECT(upvalue, UPVALUE_FIELDS)
DEFINE_OBJECT(prototype, PROTOTYPE_FIELDS)
DEFINE_OBJECT(table, TABLE_FIELDS)
DEFINE_OBJECT(trace, TRACE_FIELDS)

/* As the VM at hand has them. */
#define SIZE_OF(name) (layout.is_narrow ? sizeof(struct narrow_##name) : sizeof(struct lj_##name))
#define OFFSET_OF(name, field)                                                                     \
  (layout.is_narrow ? offsetof(struct narrow_##name, field) : offsetof(struct lj_##name, field))

static inline unsigned object_type(struct memory *memory, uint64_t address) {
  struct lj_object object;
  object_read(memory, address, &object);
  return object.type;
}

enum { BUILTIN_LUA, BUILTIN_C }; /* higher numbers are built-ins */

static inline uint64_t closure_code(struct memory *memory, uint64_t closure) {
  return vm_u64(memory, closure + (SIZE_OF(closure) + SLOT - 1) / SLOT * SLOT);
}

/* A string, table or prototype among the constants. */
static inline uint64_t prototype_object(struct memory *memory, const struct lj_prototype *prototype,
                                        uint64_t index) {
  return vm_item(memory, prototype->constants, -1 - (int64_t)index);
}

/* What a table hashes a string by. */
static inline uint32_t string_serial(struct memory *memory, uint64_t string) {
  return vm_u32(memory, string + reference_size() + sizeof(uint32_t));
}

/* The characters lie in the VM's memory. */
static inline struct text string_text(struct memory *memory, uint64_t string) {
  return (struct text){(const char *)(string + layout.string_characters),
                       vm_u32(memory, string + layout.string_size)};
}

struct lj_node {
  uint64_t value, key, next;
};

/* Both builds give a node the same size. */
static inline struct lj_node node_of(struct lj_node bits) {
  return (struct lj_node){value_of(bits.value), value_of(bits.key),
                          layout.is_narrow ? (uint32_t)bits.next : bits.next};
}

static inline bool node_read(struct memory *memory, uint64_t address, struct lj_node *node) {
  bool is_read = vm_read(memory, address, node, sizeof *node);
  *node = node_of(*node);
  return is_read;
}

/* Before 2021 a snapshot had no `code_offset`, which is then 0. Reads directly. */
static inline struct lj_snapshot trace_snapshot(const struct lj_trace *trace, unsigned index) {
  struct lj_snapshot snapshot = trace->snapshots[index];
  if (layout.has_code_offsets) return snapshot;
  memcpy(&snapshot.slot_count, &trace->snapshots[index].code_offset, sizeof(uint32_t));
  snapshot.code_offset = 0;
  return snapshot;
}

/* What the recorder is at, inside the compiler's state. */
struct lj_recorder {
  uint64_t thread, pc, function, prototype;
};

/* ---- Lua frames ----
 *
 * Under a frame's base lie its link and then its function, each the size of a reference. A link is
 * the caller's PC, or a distance and a kind. A continuation's frame has two more under those. */

enum { FRAME_LINK = -1, FRAME_FUNCTION = -2, CONTINUATION_PC = -3, CONTINUATION = -4 };
enum { LINK_C = 1, LINK_CONTINUATION = 2, LINK_VARARG = 3, LINK_KIND = 7 };
enum { CONTINUATION_OF_CALLBACK = 1 };

/* From a function's slot to its first argument's. */
static inline unsigned frame_header_slots(void) { return layout.is_narrow ? 1 : 2; }

/* The frame's function as a value. A narrow frame has no type, so it may prove to be no function.
 */
static inline uint64_t frame_value(struct memory *memory, uint64_t base) {
  uint64_t value = vm_item(memory, base, FRAME_FUNCTION);
  return layout.is_narrow ? value | value_tag(TYPE_FUNCTION) : value;
}

/* ---- C frames: each entry into the interpreter makes one on the C stack ---- */

struct lj_c_frame {
  uint64_t unused;
  int32_t results; /* negative if it runs C code only and has no Lua frames */
  int32_t error_function;
  uint64_t thread, pc;
  uint64_t previous; /* the same thread's, with two flag bits */
};

struct narrow_c_frame {
  uint64_t unused[2];
  int32_t results, error_function;
  uint32_t thread, pc;
  uint64_t previous;
};
enum { C_FRAME_RESUMED = 1, C_FRAME_FLAGS = 3, C_FRAME_RETURN_AT = 72 };

/* push rbp; push rbx; push r15; push r14; sub rsp, 40; and the reverse. */
#define PROLOG_CODE "\x55\x53\x41\x57\x41\x56\x48\x83\xec\x28"
#define EPILOG_CODE "\x48\x83\xc4\x28\x41\x5e\x41\x5f\x5b\x5d"

/* ---- The global state ---- */

enum { HOOK_IS_RUNNING = 0x10 }; /* also an event handler or a finalizer */
enum { DISPATCH_RECORDING = 0x20 };
enum { VM_STATE_GC = -3 }; /* a positive state is the number of the running trace */

/* The base of the running trace, or 0, lies here from the global state. */
static inline uint64_t trace_base_offset(void) { return layout.running_thread + reference_size(); }

static inline uint64_t global_trace_base(struct memory *memory, uint64_t global) {
  return vm_reference(memory, global + trace_base_offset());
}

static inline uint64_t global_trace(struct memory *memory, uint64_t global, unsigned number) {
  return vm_item(memory, vm_u64(memory, global + layout.traces), number);
}

/* The number of the trace that is being compiled, or 0. */
static inline uint16_t global_current_number(struct memory *memory, uint64_t global) {
  return (uint16_t)vm_u32(memory, global + layout.current_trace + OFFSET_OF(trace, number));
}
