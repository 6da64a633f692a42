/* The names that a guest gives its threads.
 *
 * A profile shows the guest's name for a thread in place of the system's, which is left as it is. A
 * name is cut to 63 bytes, and an empty one gives the system's back. The process's first thread
 * always keeps the system's name, which is the title of the process.
 *
 * A host that is told of names calls thread_set_name. One that can read them from the VM calls
 * walk_name_thread. */
#pragma once

#include "vm-plugin/kit/frames.h"

#include <sys/types.h>

/* Any thread, whether or not sampling is on; not in the signal handler. Takes LOCK_HOSTS. Naming
 * another thread reads /proc, and does nothing if this process has no such thread. A thread's entry
 * is freed when it ends only if it has itself set a label or a name, even an empty one, so have it
 * do that where you can. */
void thread_set_name(pid_t tid, struct text name);

/* Copies a name, with zeros after it. A cut falls between two characters of UTF-8. */
static inline void thread_name_copy(char copy[THREAD_NAME_SIZE], struct text name) {
  size_t size = name.size < THREAD_NAME_SIZE ? name.size : THREAD_NAME_SIZE - 1;
  while (size && size < name.size && ((uint8_t)name.data[size] & 0xc0) == 0x80) size--;
  memset(copy, 0, THREAD_NAME_SIZE);
  memcpy(copy, name.data, size);
}

/* In the signal handler: names the thread that is being walked. The name lasts for its later
 * samples, so read it again only when it may have changed; `host_hint` can remember that. */
static inline void walk_name_thread(struct walk *walk, struct text name) {
  thread_name_copy(walk->thread_name, name);
}
