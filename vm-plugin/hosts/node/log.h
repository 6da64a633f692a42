/* Reads V8's log as V8 writes it, and stores none of it. With --logfile=+ each isolate asks the C
 * library for a temporary file, and is given one of these streams. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Returns NULL when out of memory. V8 closes it. `adds_columns` is for a release whose jitdump does
 * not say at which column a function begins. */
FILE *log_open(bool adds_columns);
