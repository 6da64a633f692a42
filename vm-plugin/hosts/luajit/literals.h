/* The strings and numbers that are written in the source of a trace. The trace's other constants
 * come from the heap, and are not for the profile. For the VM's own event handlers only. */
#ifndef HOSTS_LUAJIT_LITERALS_H
#define HOSTS_LUAJIT_LITERALS_H

#include "protocol/base/map.h"
#include "vm-plugin/hosts/luajit/trace_log.h"

/* Start from {0}. */
struct literals {
  struct map known; /* by a string's address, a number's bits, or a searched function's address */
};

/* Searches each bytecode of the log, and all of each short function in it. What is missed, as when
 * memory runs out, is only not shown. */
void literals_find(struct literals *literals, const struct trace_log *log);
void literals_free(struct literals *literals);

/* The names of metamethods count as literals, and so do the smallest integers. */
bool literals_have_string(const struct literals *literals, const struct lj_string *string);
bool literals_have_number(const struct literals *literals, double number);

#endif
