/* Cog's code zone, as the image last reported it from primitive 253.
 *
 * Between two reports Cog adds code at the free end, and may compact, which slides the methods that
 * it keeps towards the start. Nothing tells us when. So the signal handler trusts an entry only
 * while the header at its address is still the one that was reported, and then names the code by
 * its id, which no later move can change. A sample beyond the reported code keeps its address, and
 * the next report dates new code back to cover it only if there was no compaction in between. */
#pragma once

#include "vm-plugin/kit/frames.h"

/* What every method and inline cache begins with in a 64-bit Cog. A report checks `size` against
 * the next entry's address and, in Spur, `method` against the method that the image gave. */
struct cog_header {
  uint64_t object_header;
  uint32_t flags; /* the lowest 8 bits count the arguments; the highest 12 are the prolog's size */
  uint16_t size, blocks_offset;
  uint64_t method, method_header, selector;
};

enum zone_kind { ZONE_TRAMPOLINE, ZONE_METHOD, ZONE_CACHE };

struct zone_entry {
  uint64_t start, code, end; /* of its header, if it has one, and of its instructions */
  uint64_t id, function;
  uint64_t key; /* what a move leaves unchanged */
  enum zone_kind kind;
  struct cog_header header;
  _Atomic bool was_sampled; /* since the last report */
};

struct zone {
  uint64_t time;
  int64_t compactions; /* the VM's count of them */
  size_t count;
  struct zone_entry entries[]; /* by address */
};

/* Both change only on the VM's thread, so its handler sees them whole. Other threads may read the
 * bounds, but not the zone, which may be freed. */
extern struct zone *_Atomic zone_reported;
extern struct zone_bounds { _Atomic uint64_t start, methods, free, end; } zone_bounds;

/* One entry of primitive 253's answer. */
struct constituent {
  struct text name;
  uint64_t address;
  bool is_method;
  uint64_t method;         /* its address if the heap is Spur, else 0 */
  const struct zone_mark { /* at `address` the bytecode at `offset`, from 0, has been done */
    uint64_t address, offset;
  } * marks;
  size_t mark_count;
};

/* Reports what has changed since the last call. On the VM's thread. */
vmscope_status zone_report(const struct constituent *constituents, size_t count,
                           int64_t compactions);

/* These are safe in the signal handler. zone_place turns a frame's address in the zone into
 * code and offset, or into code that does not exist if no later report can place it. */
bool zone_holds(uint64_t address);
bool zone_is_trampoline(uint64_t address);
void zone_place(struct walk *walk, struct frame *frame);
