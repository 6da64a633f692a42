/* Bytecode and IR as text, much as jit.dump shows them. This runs for every trace that is compiled,
 * so it writes its own digits. */
#ifndef HOSTS_LUAJIT_LISTING_H
#define HOSTS_LUAJIT_LISTING_H

#include "protocol/base/map.h"
#include "vm-plugin/hosts/luajit/trace_log.h"

/* Once, after the layout is known. */
void listing_prepare(void);

enum { LISTING_LINE_MAX = 256 };

/* The bytecode at `pc`, written into `line`. `pc` is 0 for a built-in. */
struct text listing_bytecode(char line[LISTING_LINE_MAX], const struct vm_function *function,
                             uint64_t pc);

/* The strings and numbers that are written in the source of a trace; its other constants come from
 * the heap, and must stay out of the profile. It searches each bytecode of the log, and all of each
 * short function in it. What it misses is only not shown. Free the result with map_free. */
struct map listing_find_literals(const struct trace_log *log);

/* Appends the operations, one a line. A constant that is not among the `literals` is shown by its
 * type, as <str>. */
void listing_add_ir(struct buffer *text, const struct map *literals, const struct lj_trace *trace,
                    uint32_t from, uint32_t to);

/* False for what the compiler adds by itself, and for what it has removed. */
bool ir_is_from_bytecode(const struct lj_ir *ir);
bool ir_is_loop(const struct lj_ir *ir);
bool ir_is_line_mark(const struct lj_ir *ir);

#endif
