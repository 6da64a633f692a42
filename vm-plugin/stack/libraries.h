/* The loaded libraries, the program and the vDSO among them.
 *
 * The signal handler asks the loader which library holds an address at that very instant, and
 * announces it if the streams do not have it yet. So a library that lives for a millisecond, or two
 * that take turns at one address, still get their own samples. A scan now and then adds those that
 * no sample touches, and notices those that have gone. */
#pragma once

#include "protocol/stream/records.h"

#include <limits.h>
#include <stdatomic.h>

struct library {
  uint64_t start, end;
  const uint8_t *unwind_index; /* its .eh_frame_hdr, or NULL */
  uint64_t identity;           /* differs between files, also at one address */
};

/* Room to write a record in, which the handler's stack may not have. */
struct library_scratch {
  _Alignas(struct record) char bytes[PATH_MAX * 2 + 8000];
};

/* _dl_find_object, but always with the bounds of the whole file. Safe in the signal handler. */
struct dl_find_object;
bool library_find_object(uint64_t address, struct dl_find_object *object);

/* Finds the library at `address`, and announces it as of `now`. Safe in the signal handler. */
bool library_find(uint64_t address, uint64_t now, struct library *library,
                  struct library_scratch *scratch);

/* The record of the library at `address`, in `scratch`; or NULL. Safe in the signal handler. */
const struct record_library *library_describe(uint64_t address, struct library_scratch *scratch);

/* Brings the streams up to date. It takes the loader's lock, so hold one of ours against fork. */
void libraries_scan(void);

/* dl_iterate_phdr, except in a process where the loader's lock may be held for ever: there it calls
 * nothing and returns 0. That is a child that was forked while another thread may have held it. */
struct dl_phdr_info;
int libraries_each(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);
void libraries_distrust_lock(void);

/* What has been announced, shared by the two above. */
enum { LIBRARY_SLOTS = 2048 };
struct library_slot {
  _Atomic uint64_t start, end;
  _Atomic uint64_t announced; /* the identity, mixed with the epoch */
  _Atomic uint32_t build_id;  /* where in the first page it is, or 0 */
};
extern struct library_slot library_slots[LIBRARY_SLOTS];
