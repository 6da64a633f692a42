/* Bytecode and IR as text, much as jit.dump shows them. This runs for every trace that is compiled,
 * so it writes its own digits. */
#ifndef HOSTS_LUAJIT_LISTING_H
#define HOSTS_LUAJIT_LISTING_H

#include "protocol/base/buffer.h"
#include "vm-plugin/hosts/luajit/frames.h"
#include "vm-plugin/hosts/luajit/literals.h"

/* Once, after the layout is known. */
void listing_prepare(void);

enum { LISTING_LINE_MAX = 256 };

/* The bytecode at `pc`, written into `line`. `pc` is 0 for a built-in. */
struct text listing_bytecode(char line[LISTING_LINE_MAX], const struct function *function,
                             uint64_t pc);

/* Appends the operations, one a line. A constant that is not among the `literals` is shown by its
 * type, as <str>. */
void listing_add_ir(struct buffer *text, const struct literals *literals,
                    const struct lj_trace *trace, uint32_t from, uint32_t to);

/* False for what the compiler adds by itself, and for what it has removed. */
bool ir_is_from_bytecode(const struct lj_ir *ir);
bool ir_is_loop(const struct lj_ir *ir);
bool ir_is_line_mark(const struct lj_ir *ir);

#endif
