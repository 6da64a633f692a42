#include "recording/observer/rings.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  RING_MOST = 4 << 20,
  RING_LEAST = 128 << 10,
  ALL_RINGS_MOST = 128 << 20,
  WAITING_MOST = 256 << 20, /* past this the rings fill up, and the kernel counts what is lost */
  READS_A_FILL = 8
};
#define INTERVAL_MOST (50 * MILLISECOND)

struct rings {
  pthread_mutex_t lock;
  pthread_cond_t must_end_changed;
  pthread_t thread;
  bool has_thread, must_end;
  struct buffer waiting;
  uint64_t interval;
  size_t mapped_size, count;
  struct perf_event_mmap_page *pages[];
};

static void unmap(struct rings *rings) {
  while (rings->count) munmap(rings->pages[--rings->count], rings->mapped_size);
}

static bool map(struct rings *rings, const int *events, size_t count, size_t size) {
  unmap(rings);
  rings->mapped_size = size + (size_t)getpagesize();
  for (; rings->count < count; rings->count++) {
    rings->pages[rings->count] =
        mmap(NULL, rings->mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, events[rings->count], 0);
    if (rings->pages[rings->count] == MAP_FAILED) return false;
  }
  return true;
}

static void drain(const struct rings *rings, struct buffer *records) {
  for (size_t i = 0; i < rings->count; i++) {
    struct perf_event_mmap_page *page = rings->pages[i];
    const char *data = (const char *)page + page->data_offset;
    /* Pairs with the kernel's release of data_head, and the store below with its load of data_tail.
     */
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    uint64_t size = head - page->data_tail, start = page->data_tail % page->data_size;
    uint64_t first = size < page->data_size - start ? size : page->data_size - start;
    if (!size || !buffer_reserve(records, size)) continue;
    buffer_add(records, data + start, first);
    buffer_add(records, data, size - first);
    __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
  }
}

static void *drain_periodically(void *argument) {
  struct rings *rings = argument;
  pthread_mutex_lock(&rings->lock);
  while (!rings->must_end) {
    if (rings->waiting.size < WAITING_MOST) drain(rings, &rings->waiting);
    uint64_t due = clock_now() + rings->interval;
    pthread_cond_clockwait(&rings->must_end_changed, &rings->lock, CLOCK_MONOTONIC,
                           &(struct timespec){(time_t)(due / SECOND), (long)(due % SECOND)});
  }
  pthread_mutex_unlock(&rings->lock);
  return NULL;
}

static vmscope_status start_thread(struct rings *rings) {
  pthread_attr_t attributes;
  sigset_t all;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  int error = pthread_attr_setsigmask_np(&attributes, &all);
  if (!error) error = pthread_create(&rings->thread, &attributes, drain_periodically, rings);
  pthread_attr_destroy(&attributes);
  rings->has_thread = !error;
  return error ? error_set(VMSCOPE_SYSTEM, "cannot start a thread: %s", strerror(error))
               : VMSCOPE_OK;
}

vmscope_status rings_create(const int *events, size_t count, uint64_t bytes_a_second,
                            struct rings **result) {
  struct rings *rings = calloc(1, sizeof *rings + count * sizeof(struct perf_event_mmap_page *));
  if (!rings) return error_no_memory();
  pthread_mutex_init(&rings->lock, NULL);
  pthread_cond_init(&rings->must_end_changed, NULL);
  size_t size = RING_MOST;
  while (size > RING_LEAST && size * count > ALL_RINGS_MOST) size /= 2;
  while (size >= RING_LEAST && !map(rings, events, count, size)) size /= 2;
  rings->interval = size * SECOND / bytes_a_second / READS_A_FILL;
  if (rings->interval > INTERVAL_MOST) rings->interval = INTERVAL_MOST;
  vmscope_status status =
      size >= RING_LEAST
          ? start_thread(rings)
          : error_set(VMSCOPE_SYSTEM,
                      "perf events need more locked memory than kernel.perf_event_mlock_kb and "
                      "ulimit -l leave: %s",
                      strerror(errno));
  if (status)
    rings_destroy(rings);
  else
    *result = rings;
  return status;
}

void rings_destroy(struct rings *rings) {
  if (!rings) return;
  pthread_mutex_lock(&rings->lock);
  rings->must_end = true;
  pthread_cond_signal(&rings->must_end_changed);
  pthread_mutex_unlock(&rings->lock);
  if (rings->has_thread) pthread_join(rings->thread, NULL);
  pthread_cond_destroy(&rings->must_end_changed);
  pthread_mutex_destroy(&rings->lock);
  unmap(rings);
  buffer_free(&rings->waiting);
  free(rings);
}

void rings_take(struct rings *rings, struct buffer *records) {
  pthread_mutex_lock(&rings->lock);
  struct buffer spare = *records;
  *records = rings->waiting;
  buffer_add(records, spare.data, spare.size);
  drain(rings, records);
  rings->waiting = spare;
  rings->waiting.size = 0;
  pthread_mutex_unlock(&rings->lock);
}
