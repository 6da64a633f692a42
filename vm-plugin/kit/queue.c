#include "vm-plugin/kit/queue.h"

struct delivery {
  queue_receiver *receive;
  void *context;
};

static vmscope_status deliver(void *context, const struct record *message) {
  const struct delivery *delivery = context;
  delivery->receive(delivery->context, message);
  return VMSCOPE_OK;
}

void queue_drain(struct queue *queue, queue_receiver *receive, void *context) {
  ring_read(&queue->reader, deliver, &(struct delivery){receive, context});
}
