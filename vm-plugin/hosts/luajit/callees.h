/* Works out what a call called, by evaluating the bytecode that loaded the function once more, with
 * the values that variables and tables have now. Safe in a signal handler.
 *
 * It follows locals, parameters, upvalues, globals, fields and methods. It runs no code, so the
 * result of a call or of arithmetic is not known. */
#pragma once

#include "vm-plugin/hosts/luajit/frames.h"

struct evaluator {
  struct memory *memory;
  uint64_t global;
  uint32_t fuel; /* how many more bytecodes and nodes may be read; at 0 nothing more is known */
  /* Stands for the object of a method call that is not known, and `is_assumed` says that it did. */
  uint64_t receiver;
  bool is_assumed;
};

struct lua_value {
  uint64_t value;       /* 0 if not known */
  uint64_t place;       /* the address that it was loaded from, or 0 */
  uint64_t key;         /* if that is a table's field, its key */
  bool is_key_computed; /* and so is the program's data */
};

/* A Lua function at one of its calls. */
struct call_site {
  uint64_t closure;
  struct vm_function function;
  uint32_t index; /* of the bytecode */
  uint64_t base;  /* 0 if its frame is gone, and then its parameters are the arguments of: */
  const struct call_site *caller; /* or NULL */
};

/* Gives 0 past the end, and without fuel. */
uint32_t site_bytecode(struct evaluator *evaluator, const struct call_site *site, uint32_t index);

/* The value that a call instruction called, or else the metamethod of the instruction. */
struct lua_value site_callee(struct evaluator *evaluator, const struct call_site *site);

/* An argument of a call instruction, counted from 0. */
struct lua_value site_argument(struct evaluator *evaluator, const struct call_site *site,
                               unsigned number);

/* The table from which a call instruction took its function, by whatever key; else 0. */
uint64_t site_callee_table(struct evaluator *evaluator, const struct call_site *site);

/* Whether a bytecode of the site's function stores to where `value` was loaded from. */
bool site_overwrites(struct evaluator *evaluator, const struct call_site *site, uint32_t bytecode,
                     struct lua_value value);

/* A value's metamethod, by its number in the VM. */
struct lua_value metamethod_of(struct evaluator *evaluator, uint64_t value, unsigned number);

/* Empty for any other value. */
const char *builtin_name(struct memory *memory, uint64_t value);

static inline bool is_builtin_named(struct memory *memory, uint64_t value, const char *name) {
  return strcmp(builtin_name(memory, value), name) == 0;
}

static inline unsigned metamethod_of_opcode(unsigned opcode) {
  return layout.bytecode_modes[opcode] >> 11;
}
