/* For the files that override functions of the C library. */
#pragma once

#include "protocol/vmscope.h"
#include "vm-plugin/libc/entry.h"

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

struct next_function {
  const char *name;
  void *_Atomic address;
};

static inline void *next_address(struct next_function *function) {
  if (!function->address) function->address = dlsym(RTLD_NEXT, function->name);
  return function->address;
}

/* The function that is overridden. dlsym takes the loader's lock and may allocate, which most of
 * these must not, so entry.c finds them all as it is loaded. Only another library's constructor can
 * come before that. */
#define NEXT(function)                                                                             \
  __extension__({                                                                                  \
    __attribute__((section("next_functions"), used)) static struct next_function next = {          \
        .name = #function};                                                                        \
    (__typeof__(function) *)next_address(&next);                                                   \
  })

static inline const struct libc_entry *recorder(void) {
  static const struct libc_entry *_Atomic entry;
  if (!entry) entry = vmscope_host("libc");
  return entry;
}
