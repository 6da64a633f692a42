/* How the program's threads get the sampler thread to do its chores at once. Safe in a signal
 * handler. */
#ifndef VM_PLUGIN_SAMPLER_WAKEUP_H
#define VM_PLUGIN_SAMPLER_WAKEUP_H

#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/thread.h"

extern struct own_thread sampler_thread;

void summons_send(void);

static inline void summons_send_for(struct thread *thread) {
  thread->needs_tending = true;
  summons_send();
}

/* Also waits for the chores, though only briefly: they may need a lock that the caller holds. */
void summons_send_and_wait(void);

/* For the sampler thread: the number of the latest summons if one is out, else 0; and that it has
 * been dealt with. */
uint32_t summons_latest(void);
void summons_answer(uint32_t number);

#endif
