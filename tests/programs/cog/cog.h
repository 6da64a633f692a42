/* A stand-in for a 64-bit Cog, which no package has. It runs no Smalltalk. It has the exports, the
 * objects, the method zone and the stack frames that were seen on real VMs, and spends known shares
 * of its time in them. It shares no header with the plugin, whose own check must accept it.
 *
 * RELEASE chooses whose layout it has: */
#pragma once

#define COG_2019 1 /* VMMaker.oscog-eem.2521: V3 bytecodes, with blocks inside their methods */
#define COG_2023 2 /* VMMaker.oscog-eem.3305: Sista bytecodes, with blocks of their own */
#define PHARO 3    /* as COG_2023, with the exports and the table in the source of Pharo's VM 10 */
#ifndef RELEASE
#define RELEASE COG_2023
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint64_t oop;

#define SLOTS(object) ((oop *)(object) + 1)
#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

static inline oop small_integer(int64_t value) { return (oop)value << 3 | 1; }

/* ---- heap.c ---- */

enum {
  FORMAT_FIXED = 1,
  FORMAT_ARRAY = 2,
  FORMAT_WORDS = 10,
  FORMAT_BYTES = 16,
  FORMAT_METHOD = 24
};
enum { CLASS_CONTEXT = 36, CLASS_BYTE_ARRAY = 50, CLASS_ARRAY = 51, CLASS_STRING = 52 };

extern oop nil;

void heap_begin(void);
oop heap_new(unsigned class_index, unsigned format, size_t bytes);
oop heap_symbol(const char *text);
oop heap_class(const char *name);
oop heap_metaclass(oop class);

/* `literals` end with 0. The last two are a selector and a class, or else the last is a method. */
oop heap_method(unsigned arguments, const oop *literals, const uint8_t *bytecodes, size_t size);

/* Copies the object, and leaves a forwarder in its place. */
oop heap_forward(oop object);

/* ---- zone.c ---- */

/* Generated code reaches them through rbx. */
extern struct variables {
  uint64_t stack_limit, stack_pointer, frame_pointer, instruction_pointer, new_method;
} variables;
extern uint64_t CStackPointer;

enum { SPIN_COUNT = 400000 }; /* turns of a loop in one unit of time */

struct methods {
  oop heavy, block, plus, size, hash;
};

/* With `is_reversed`, the methods lie in the other order. `shift` moves a field of their headers.
 */
void zone_fill(const struct methods *methods, void (*primitive)(void), bool is_reversed, int shift);

/* Runs `heavy` as if the interpreter had sent it. */
void zone_enter(void);

/* ---- table.c ---- */

/* Loads the plugin, and prints what it makes of the table. `is_doubtful` swaps an entry of it. */
int try_plugin(const char *path, bool is_doubtful);
