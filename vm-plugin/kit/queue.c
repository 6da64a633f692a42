#include "vm-plugin/kit/queue.h"

#include <pthread.h>

/* The linker gathers every QUEUE and defines the bounds. */
extern struct queue *const queues_start[] __asm__("__start_vmscope_queues")
    __attribute__((weak, visibility("hidden")));
extern struct queue *const queues_end[] __asm__("__stop_vmscope_queues")
    __attribute__((weak, visibility("hidden")));

static void in_child(void) {
  for (struct queue *const *at = queues_start; at < queues_end; at++)
    ring_drop_unfinished(&(*at)->reader.ring);
}

/* Before the recorder's own fork handler, which starts sampling in the child. */
__attribute__((constructor(102))) static void on_load(void) {
  pthread_atfork(NULL, NULL, in_child);
}

static vmscope_status deliver(void *receive, const struct record *message) {
  (*(queue_receiver **)receive)(message);
  return VMSCOPE_OK;
}

void queue_drain(struct queue *queue, queue_receiver *receive) {
  ring_read(&queue->reader, deliver, (void *)&receive);
}
