/* The frames of a virtual thread that lie in the Java heap. When the JVM resumes such a thread, it
 * copies only the innermost back to the stack, and leaves the others in a list of "stack chunks".
 * Safe in the signal handler. */
#pragma once

#include "vm-plugin/hosts/hotspot/edges.h"

struct chunk_reader {
  uint64_t continuation, chunk;
  uint64_t sp, caller_sp,
      end; /* of the next frame: without and with its arguments; of all frames */
  bool failed;
};

/* `thread` is the JVM's own, and `entry` the stack pointer of the frame that resumed the virtual
 * thread. It fails wherever a collector might move the chunks meanwhile. */
struct chunk_reader chunks_open(struct memory *memory, uint64_t thread, uint64_t entry);

/* Gives the frames from the innermost on. Returns false after the last, or once it has failed. */
bool chunks_next(struct memory *memory, struct chunk_reader *reader, struct java_frame *frame);
