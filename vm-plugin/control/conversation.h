/* One client's JSON-RPC 2.0: bytes in, calls of primitives, bytes out. It knows no socket, never
 * waits, and trusts nothing that it hears. docs/attach.md describes the messages.
 *
 * Work is done in small steps, and only while little of the answer is unsent, so a client that does
 * not read holds a bounded amount of memory. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/primitives/table.h"

enum { MESSAGE_MOST = 64 << 10 }; /* bytes in a request, without its newline */

/* The one method that is not in the table: it comes with a descriptor. */
extern const struct primitive attach_method;

typedef vmscope_status conversation_call(void *context, const struct primitive *primitive,
                                         const vmscope_value *arguments, size_t count,
                                         vmscope_value *result);

/* Start from {call, context}. */
struct conversation {
  conversation_call *call;
  void *context;
  struct buffer answer; /* the owner sends this, and takes off what has gone */

  struct buffer heard;
  size_t searched;      /* so much of `heard` has no newline */
  bool is_skipping;     /* the rest of a message that was too long */
  struct json_t *batch; /* the requests being worked through, or NULL */
  size_t next_request, answers;
  vmscope_rows *rows; /* the result being written, or NULL */
  size_t next_row;
};

/* Only while it is not busy, so that what it holds stays bounded. */
void conversation_receive(struct conversation *conversation, const char *bytes, size_t size);

/* Whether conversation_step has work to do. */
bool conversation_is_busy(const struct conversation *conversation);

/* Makes one call at most, or writes some rows. Returns false if memory ran out, after which only
 * conversation_free is left. */
bool conversation_step(struct conversation *conversation);

/* Appends an error that answers no request, for a client that is sent away. */
void conversation_refuse(struct conversation *conversation, const char *reason);

void conversation_free(struct conversation *conversation);
