/* Reporting code that a VM moves or frees without notice, and so only the code that is sampled.
 *
 * The signal handler copies all that describes a piece of code, while it has that code on its
 * stack, and names it in the sample by an id and an offset. `upkeep` makes sense of the copy,
 * without touching the VM. A process has one host that does this.
 *
 *   in the handler    if cache_get(snapshot_key(...)) misses: snapshot_begin, any number of
 *                     snapshot_send and snapshot_send_memory, snapshot_end, and then cache_put
 *   in `upkeep`       snapshots_receive, whose receiver reads the parts and calls snapshot_report
 *
 * A snapshot travels through a queue as parts with one ticket, among the parts of others. One that
 * does not end is dropped. Code counts as alive until it is the least recently sampled of too many,
 * and a stream that begins later gets it from new snapshots. */
#pragma once

#include "vm-plugin/kit/code.h"
#include "vm-plugin/kit/frames.h"
#include "vm-plugin/kit/functions.h"
#include "vm-plugin/kit/queue.h"

/* Long bytes go on in PART_MORE. A host numbers its own kinds from PART_OF_HOST. */
enum { PART_MORE = 1, PART_END, PART_OF_HOST };

enum { PART_MOST_BYTES = 8 << 10 };

/* Tail: `size` bytes. The header has the part's kind, and the time of the sample. */
struct snapshot_part {
  struct record header;
  uint64_t ticket, size;
  uint64_t index; /* how many parts of the snapshot came before it */
  uint64_t numbers[2];
};

/* Too large for the handler's stack: keep it in the walk's `host_bytes`. */
struct snapshot_scratch {
  struct snapshot_part part;
  char bytes[PART_MOST_BYTES];
};

struct snapshot {
  struct memory *memory;
  struct snapshot_scratch *scratch;
  bool failed; /* nothing more is then sent */
};

extern struct queue snapshot_queue;

/* ---- In the signal handler ---- */

/* For the cache of code that has a recent snapshot. A new `version` asks for another. */
struct cache_key snapshot_key(uint64_t id, uint64_t version, uint64_t now);

/* Has the next sample in that code take a snapshot. */
void snapshot_forget(uint64_t id);

struct snapshot snapshot_begin(struct memory *memory, struct snapshot_scratch *scratch,
                               uint64_t now);

/* Sends the first `size` bytes of the scratch. */
void snapshot_send(struct snapshot *snapshot, uint32_t kind, uint64_t first, uint64_t second,
                   size_t size);

/* `read` is memory_read, or one like it that knows what needs no guard. */
typedef bool snapshot_reader(struct memory *memory, uint64_t address, void *value, size_t size);
void snapshot_send_memory(struct snapshot *snapshot, uint32_t kind, uint64_t first, uint64_t second,
                          snapshot_reader *read, uint64_t address, uint64_t size);

/* Returns whether all of it was sent. */
bool snapshot_end(struct snapshot *snapshot);

/* ---- Under LOCK_UPKEEP ---- */

/* Passes on each snapshot that has ended: its parts with their bytes, without padding, and with
 * each PART_MORE joined to the part before it. */
typedef void snapshot_receiver(struct text parts);
void snapshots_receive(snapshot_receiver *receive);

/* Takes the next of those parts. Returns false after the last. */
bool snapshot_next_part(struct cursor *parts, struct snapshot_part *part, struct text *bytes);

struct snapshot_subject {
  uint64_t id, address, time;
  struct text bytes;
};

/* Appends the code's RECORD_FUNCTIONs to the writer's records, and with `with_code` its
 * RECORD_CODE. */
typedef void snapshot_describer(const void *context, bool with_code, struct code_writer *writer);

/* Reports the code to streams that lack it, and else any change of its address or its bytes. */
void snapshot_report(struct snapshot_subject subject, snapshot_describer *describe,
                     const void *context);
