#include "recording/collector/store.h"

#include "protocol/base/error.h"
#include "protocol/stream/history.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  STREAM_LIMIT = 64 << 20,  /* of memory, for one process */
  CLOSED_LIMIT = 256 << 20, /* for all that have ended */
  STREAM_OVERHEAD = 16 << 10
};

struct recent_stream {
  struct history *history;
  size_t size;     /* the bytes that it was given, up to the limit: at least what it keeps */
  uint64_t closed; /* when */
  struct recent_stream *next;
};

vmscope_status store_open_stream(const struct store *store, void **stream) {
  if (!store->window) {
    struct builder_stream *direct;
    vmscope_status status = builder_open_stream(store->builder, &direct);
    if (!status) *stream = direct;
    return status;
  }
  struct recent_stream *recent = malloc(sizeof *recent);
  if (recent)
    *recent = (struct recent_stream){history_create(STREAM_LIMIT, store->window),
                                     .size = STREAM_OVERHEAD};
  if (!recent || !recent->history) {
    free(recent);
    return error_no_memory();
  }
  *stream = recent;
  return VMSCOPE_OK;
}

vmscope_status store_add(const struct store *store, void *stream, const struct record *record) {
  if (!store->window) return builder_add(stream, record);
  struct recent_stream *recent = stream;
  if (recent->size < STREAM_LIMIT) recent->size += record->size;
  return history_add(recent->history, record);
}

static void forget_earliest(struct store *store) {
  struct recent_stream *stream = store->earliest;
  store->earliest = stream->next;
  if (!store->earliest) store->latest = NULL;
  store->size -= stream->size;
  history_destroy(stream->history);
  free(stream);
}

static uint64_t window_start(const struct store *store, uint64_t now) {
  return now > store->window ? now - store->window : 0;
}

vmscope_status store_close_stream(struct store *store, void *stream, uint64_t now) {
  if (!store->window) return builder_close_stream(stream);
  struct recent_stream *recent = stream;
  while (store->earliest && store->earliest->closed < window_start(store, now))
    forget_earliest(store);
  while (store->earliest && store->size + recent->size > CLOSED_LIMIT) {
    store->crowded_out = store->earliest->closed;
    forget_earliest(store);
  }
  recent->closed = now;
  *(store->latest ? &store->latest->next : &store->earliest) = recent;
  store->latest = recent;
  store->size += recent->size;
  return VMSCOPE_OK;
}

/* A history's window ends at its own last record, which for an idle process is long ago. */
vmscope_status store_copy_stream(const struct store *store, const struct recent_stream *stream,
                                 struct builder *builder, uint64_t now) {
  struct builder_stream *copy;
  vmscope_status status = builder_open_stream(builder, &copy);
  if (status) return status;
  struct record clear = {sizeof clear, RECORD_CLEAR, window_start(store, now)};
  status = history_supply(stream->history, builder_add, copy);
  if (!status) status = builder_add(copy, &clear);
  vmscope_status closing = builder_close_stream(copy);
  return status ? status : closing;
}

vmscope_status store_copy(const struct store *store, struct builder *builder, uint64_t now) {
  vmscope_status status = VMSCOPE_OK;
  uint64_t since = window_start(store, now);
  if (store->crowded_out > since)
    status = builder_set_note(builder, "crowded_out",
                              "So many processes ended in the last moments that the earliest of "
                              "them were not kept.");
  for (const struct recent_stream *at = store->earliest; at && !status; at = at->next)
    if (at->closed >= since) status = store_copy_stream(store, at, builder, now);
  return status;
}

vmscope_status store_describe_cost(const struct store *store, struct builder *builder) {
  char text[32];
  (void)snprintf(text, sizeof text, "%" PRIu64, store->cost - store->earlier_cost);
  return builder_set_property(builder, "collector_cost", text);
}

void store_free(struct store *store) {
  while (store->earliest) forget_earliest(store);
}
