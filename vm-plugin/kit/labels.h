/* Labels, such as route=/login, on samples.
 *
 * A set of labels is known by a small number, 0 for the empty one, and lasts as long as the
 * process. A sample gets the labels of its thread and those of its task; where both have a key, the
 * task's value counts.
 *
 * A thread's labels are set by the primitives `label` and `remove_label`, and need nothing of a
 * host. A forked child keeps those of the thread that forked.
 *
 * A task is whatever a guest runs in turns on one thread: a coroutine, a greenlet. A host that has
 * them keeps a set for each, made by labels_with. If it can find the running task in the signal
 * handler, it stores that set in walk->sample.labels. Otherwise it calls labels_use_for_task at
 * every switch.
 *
 * These functions are for any thread, whether or not sampling is on, but not for the handler. */
#pragma once

#include "protocol/base/cursor.h"

enum { LABEL_SETS_MAX = 16384, LABELS_PER_SET = 16, LABEL_MAX_SIZE = 256 };

/* The set that is `set` with `key` set to `value`, or without `key` if value.data is NULL. Past a
 * limit, the profile gets a note and the label is left out. Takes LOCK_HOSTS; a change that was
 * made before costs one look-up in a hash table. */
uint64_t labels_with(uint64_t set, struct text key, struct text value);

/* Says that the calling thread now runs a task with this set. After a thread's first set, it takes
 * no lock and makes no system call. */
void labels_use_for_task(uint64_t set);
