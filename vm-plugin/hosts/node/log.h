/* Reads V8's log as V8 writes it, and stores none of it. With --logfile=+ each isolate asks the C
 * library for a temporary file, and is given one of these streams. */
#pragma once

#include <stdio.h>

/* Returns NULL when out of memory. V8 closes it. */
FILE *log_open(void);
