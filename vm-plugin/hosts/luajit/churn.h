/* Mapping a trace to its lines adds about half to the time that compiling it takes. That is nothing
 * while traces last, but some programs compile and drop thousands a second, for ever. While a
 * process does, its traces are reported briefly: bytes, regions, parent and first line. */
#ifndef HOSTS_LUAJIT_CHURN_H
#define HOSTS_LUAJIT_CHURN_H

#include <stdbool.h>
#include <stdint.h>

void churn_count_dropped(unsigned traces);

/* Whether to be brief. The profile gets a note the first time. */
bool churn_is_high(uint64_t now);

#endif
