/* The one error channel: a status is returned, and its message waits in the calling thread. */
#pragma once

#include "protocol/vmscope.h"

/* Sets what vmscope_error returns. The old message may be one of the arguments. */
void error_describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and gives `status`: `return error_set(VMSCOPE_INVALID, "...")`. */
#define error_set(status, ...) (error_describe(__VA_ARGS__), (status))
#define error_no_memory() error_set(VMSCOPE_NO_MEMORY, "out of memory")
