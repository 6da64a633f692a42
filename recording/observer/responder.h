/* A thread that answers the requests of protocol/launch/requests.h. A process waits for each
 * answer, so this is not left to the main thread, which may be busy reading symbols. */
#pragma once

#include "protocol/stream/launches.h"
#include "protocol/vmscope.h"

#include <sys/types.h>

struct responder;

/* Runs on the responder's thread. `tid` is a thread of ours or of a descendant, as we number it. */
typedef vmscope_status request_handler(void *context, pid_t tid);

vmscope_status responder_create(struct requests *requests, request_handler *handle, void *context,
                                struct responder **result);

/* Accepts NULL. */
void responder_destroy(struct responder *responder);

/* Leaves vmscope_error() for the notes, as the reason why a program was not sampled. */
void responder_explain(struct requests *requests);
