/* Carries messages from the signal handler to a host's `upkeep`, which may allocate and take locks.
 *
 * Define a queue at file level with QUEUE. Any number of threads and handlers may send at once, and
 * none of them waits. One thread at a time drains it, under LOCK_UPKEEP. One thread's messages
 * arrive in order. A message is a struct that begins with a `struct record`, whose kind and time
 * are the host's to use; it never leaves the process. Memory is touched only as messages reach it.
 * A forked child inherits the messages that are waiting. In a young process a message brings the
 * next `upkeep` forward, and under `vmscope run`, `_exit` and `exec` wait for it.
 */
#pragma once

#include "protocol/stream/ring.h"
#include "vm-plugin/stack/host.h"

struct queue {
  struct ring_reader reader;
};

/* `bytes` is a power of two, at least 64 KB. */
#define QUEUE(name, bytes)                                                                         \
  struct queue name = {                                                                            \
      {.ring = {&(struct ring_positions){0}, (char *)(uint64_t[(bytes) / 8]){0}, (bytes)}}};       \
  __attribute__((section("vmscope_queues"), used)) static struct queue *const name##_listed =      \
      &(name)

/* Sends the first `size` bytes of the message, rounded up to a multiple of 8 and at most 16 KB, and
 * sets its size. Returns false if the queue is full. Safe in the signal handler. */
static inline bool queue_send(const struct queue *queue, struct record *message, size_t size) {
  message->size = (uint32_t)((size + 7) / 8 * 8);
  bool is_sent = ring_write(&queue->reader.ring, message, message->size, false, 0);
  host_messages += is_sent;
  return is_sent;
}

/* Passes the messages sent so far to `receive`. Each is valid only during that call. */
typedef void queue_receiver(const struct record *message);
void queue_drain(struct queue *queue, queue_receiver *receive);
