/* Private to the kit: the labels and names that threads have been given. The sampler's own list of
 * threads exists only while it samples, and these must be there whenever it starts. */
#pragma once

#include "vm-plugin/kit/labels.h"
#include "vm-plugin/sampler/thread.h"

/* Entries are taken, and names written, under LOCK_HOSTS. thread_tags_apply reads without it. */
struct thread_tags {
  _Atomic uint32_t labels, task_labels; /* sets; only the thread itself writes them */
  /* Goes up before and after `name` is written. thread_tags_apply uses its copy of the name only if
   * this was even, and stayed the same. */
  _Atomic uint32_t name_version;
  char name[THREAD_NAME_SIZE];
  /* An entry that another thread has made may outlast its thread, whose id may then be reused. So
   * with a name from another thread goes the time at which the named one started; otherwise this is
   * 0. It becomes THREAD_ENDED, which hides the name, once a later thread is found to have the id.
   */
  _Atomic uint64_t started;
};
#define THREAD_ENDED UINT64_MAX

/* A thread's entry lies fewer than `thread_tags_reach` places after tid % THREADS_MAX. The owners,
 * 0 for a free entry, are kept apart so that searching them touches few pages. */
extern struct thread_tags thread_tags[THREADS_MAX];
extern _Atomic pid_t thread_tags_owners[THREADS_MAX];
extern _Atomic size_t thread_tags_reach;

/* NULL if it has none. Safe in the signal handler. */
struct thread_tags *thread_tags_find(pid_t tid);

/* The sampler's thread_tag_sample, from the first entry on. */
void thread_tags_apply(struct walk *walk);

/* By set: its pairs as in a RECORD_LABELS. An entry is written once, before its number is given
 * out, and stays. */
extern struct label_set {
  struct text pairs;
  uint32_t count;
} label_sets[LABEL_SETS_MAX];
