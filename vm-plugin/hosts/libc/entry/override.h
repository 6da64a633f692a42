/* For the files that override functions of the C library. */
#ifndef HOSTS_LIBC_ENTRY_OVERRIDE_H
#define HOSTS_LIBC_ENTRY_OVERRIDE_H

#include "protocol/vmscope.h"
#include "vm-plugin/hosts/libc/entry.h"

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* The function that is overridden. It is looked up at its first use, which locks. */
#define NEXT(name)                                                                                 \
  __extension__({                                                                                  \
    static __typeof__(name) *_Atomic next;                                                         \
    if (!next) next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                 \
    next;                                                                                          \
  })

static inline const struct libc_entry *recorder(void) {
  static const struct libc_entry *_Atomic entry;
  if (!entry) entry = vmscope_host("libc");
  return entry;
}

#endif
