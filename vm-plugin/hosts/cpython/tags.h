/* A thread's Python name and a task's labels, read in the signal handler. */
#pragma once

#include "vm-plugin/hosts/cpython/layout.h"

/* The viewer keeps the number of each task's set of labels in a context variable. */
extern struct label_variable {
  _Atomic uint64_t address; /* written last; 0 until the program sets a label */
  uint64_t hash;
  uint32_t context; /* where a thread's state has its context */
} cpython_labels;

/* The set in the context that is current in a thread's state. */
uint64_t cpython_read_labels(struct memory *memory, const struct label_variable *variable,
                             uint64_t state);

/* Names the thread that is being walked after its threading.Thread. */
void cpython_name_thread(struct walk *walk, uint64_t thread);
