/* Keeps a process and its descendants, present and future, recording into one collector's arena.
 *
 * It holds a connection to each of them that listens. A forked child records from its first moment
 * by inheritance, and others are found by scanning /proc a few times a second. When the connections
 * close, also by our death, the processes stop. It never waits, and is not thread-safe.
 *
 * To change anything, change the arena, call attachment_tell, and poll while it is waiting. */
#pragma once

#include "analysis/profile/builder.h"

#include <sys/types.h>

struct attachment;

vmscope_status attachment_create(int64_t pid, struct attachment **attachment);

/* Has every process follow the arena in `descriptor`, which stays open until the next call. With -1
 * they are only greeted. */
void attachment_tell(struct attachment *attachment, int descriptor);

void attachment_poll(struct attachment *attachment);
uint64_t attachment_due(const struct attachment *attachment);

/* Whether an answer to attachment_tell may still come. It gives up after three seconds. */
bool attachment_is_waiting(const struct attachment *attachment);

/* Once it is not waiting: fails if the process itself refused, or none agreed. If none listens, and
 * only then, the status is VMSCOPE_NOT_FOUND. */
vmscope_status attachment_outcome(const struct attachment *attachment);

/* How many processes are connected, and whether the first is among them. */
size_t attachment_count(const struct attachment *attachment);
bool attachment_has_root(const struct attachment *attachment);

/* Whether the process and all those that were connected have gone. */
bool attachment_has_ended(const struct attachment *attachment);

/* Notes in a profile which processes it lacks. */
vmscope_status attachment_describe(const struct attachment *attachment, struct builder *builder);

/* Accepts NULL. */
void attachment_destroy(struct attachment *attachment);
