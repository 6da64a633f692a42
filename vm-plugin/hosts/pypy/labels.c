#include "vm-plugin/hosts/pypy/labels.h"

#include <pthread.h>

struct labelled_thread pypy_labelled[THREADS_MAX + LABELLED_REACH];

static pthread_key_t own_slot;
static _Atomic bool has_key;

static void release(void *slot) {
  struct labelled_thread *thread = slot;
  thread->set = 0;
  thread->identity = 0;
}

static void make_key(void) { has_key = pthread_key_create(&own_slot, release) == 0; }

static struct labelled_thread *claim(void) {
  struct labelled_thread *slot = pypy_labels_home(pthread_self());
  for (size_t i = 0; i < LABELLED_REACH; i++, slot++) {
    uint64_t nobody = 0;
    if (!atomic_compare_exchange_strong(&slot->identity, &nobody, pthread_self())) continue;
    if (pthread_setspecific(own_slot, slot) == 0) return slot;
    release(slot);
    break;
  }
  return NULL;
}

void pypy_labels_use(uint64_t set) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_key);
  if (!has_key) return;
  struct labelled_thread *slot = pthread_getspecific(own_slot);
  if (!slot && set) slot = claim();
  if (slot) atomic_store_explicit(&slot->set, set, memory_order_relaxed);
}

void pypy_labels_after_fork(void) {
  for (size_t i = 0; has_key && i < THREADS_MAX + LABELLED_REACH; i++)
    if (pypy_labelled[i].identity && pypy_labelled[i].identity != pthread_self())
      release(&pypy_labelled[i]);
}
