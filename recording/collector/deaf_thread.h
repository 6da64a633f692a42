/* The reader's own threads leave every signal to the thread that waits for signals. */
#pragma once

#include "protocol/base/error.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

static inline vmscope_status start_deaf_thread(pthread_t *thread, void *(*work)(void *),
                                               void *argument) {
  pthread_attr_t attributes;
  sigset_t all;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  int error = pthread_attr_setsigmask_np(&attributes, &all);
  if (!error) error = pthread_create(thread, &attributes, work, argument);
  pthread_attr_destroy(&attributes);
  return error ? error_set(VMSCOPE_SYSTEM, "cannot start a thread: %s", strerror(error))
               : VMSCOPE_OK;
}
