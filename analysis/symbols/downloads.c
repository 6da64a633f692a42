/* libdebuginfod is loaded only on demand. It brings curl and some thirty more libraries, which
 * would slow every command, and would follow analysis.so into the profiled program. */
#include "analysis/symbols/downloads.h"

#include "protocol/base/buffer.h"
#include "protocol/base/containers.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 10000 };

struct job {
  struct download download;
  struct buffer build_id, source;
  struct job *_Atomic next;
};

struct downloads {
  __typeof__(debuginfod_find_debuginfo) *find_debuginfo;
  __typeof__(debuginfod_find_source) *find_source;
  __typeof__(debuginfod_end) *end;
  debuginfod_client *client;
  bool (*is_patient)(void *context);
  void *context;
  struct map jobs;         /* by a hash of what they ask for */
  struct job first, *last; /* the queue, whose first is a dummy */
  bool is_cancelled;       /* the thread has gone, perhaps from the middle of a download */
  sem_t queued;
  pthread_t thread;
};

static int find(struct downloads *self, struct job *job) {
  const unsigned char *id = (const unsigned char *)job->build_id.data;
  int size = (int)job->build_id.size;
  char **path = &job->download.path;
  return job->source.size ? self->find_source(self->client, id, size, job->source.data, path)
                          : self->find_debuginfo(self->client, id, size, path);
}

static void *work(void *context) {
  struct downloads *self = context;
  for (struct job *job = &self->first;;) {
    while (sem_wait(&self->queued) != 0) {
    }
    job = job->next;
    if (!job) return NULL;
    int descriptor = find(self, job);
    if (descriptor >= 0) close(descriptor);
    job->download.error = descriptor < 0 ? -descriptor : 0;
    job->download.is_done = true;
  }
}

static vmscope_status load(struct downloads *self) {
  void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW | RTLD_LOCAL);
  if (!library) return error_set(VMSCOPE_SYSTEM, "--debuginfod needs libdebuginfod: %s", dlerror());
#define FUNCTION(name) ((__typeof__(name) *)dlsym(library, #name))
  self->find_debuginfo = FUNCTION(debuginfod_find_debuginfo);
  self->find_source = FUNCTION(debuginfod_find_source);
  self->end = FUNCTION(debuginfod_end);
  self->client = FUNCTION(debuginfod_begin)();
  return self->client ? VMSCOPE_OK : error_no_memory();
}

static vmscope_status start(struct downloads *self) {
  sigset_t all, before;
  sigfillset(&all);
  sem_init(&self->queued, false, 0);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  int error = pthread_create(&self->thread, NULL, work, self);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error ? error_set(VMSCOPE_SYSTEM, "--debuginfod needs a thread: %s", strerror(error))
               : VMSCOPE_OK;
}

vmscope_status downloads_create(bool (*is_patient)(void *context), void *context,
                                struct downloads **result) {
  const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
  if (!servers || !servers[strspn(servers, " ")])
    return error_set(VMSCOPE_INVALID,
                     "--debuginfod needs the address of a server in " DEBUGINFOD_URLS_ENV_VAR);
  struct downloads *self = malloc(sizeof *self);
  if (!self) return error_no_memory();
  *self = (struct downloads){.is_patient = is_patient, .context = context, .last = &self->first};
  vmscope_status status = load(self);
  if (!status) status = start(self);
  if (status && self->client) self->end(self->client);
  if (status) free(self);
  *result = status ? NULL : self;
  return status;
}

/* A progress function cannot do this: libdebuginfod 0.192 calls it only once a server has answered.
 */
static void cancel(struct downloads *self) {
  if (!self->is_cancelled) {
    pthread_cancel(self->thread);
    pthread_join(self->thread, NULL);
  }
  self->is_cancelled = true;
  for (struct job *job = self->first.next; job; job = job->next) {
    if (!job->download.is_done) job->download.error = ECANCELED;
    job->download.is_done = true;
  }
}

static bool is_busy(const struct downloads *self) {
  return self->first.next && !self->last->download.is_done;
}

static void free_job(struct job *job) {
  buffer_free(&job->build_id);
  buffer_free(&job->source);
  free(job->download.path);
  free(job);
}

void downloads_destroy(struct downloads *downloads) {
  if (!downloads) return;
  if (is_busy(downloads)) cancel(downloads);
  if (!downloads->is_cancelled) {
    sem_post(&downloads->queued);
    pthread_join(downloads->thread, NULL);
    downloads->end(downloads->client);
  }
  for (struct map_walk walk = map_walk(&downloads->jobs); map_next(&walk);) free_job(walk.value);
  map_free(&downloads->jobs);
  free(downloads);
}

const struct download *downloads_get(struct downloads *downloads, struct text build_id,
                                     const char *source) {
  if (!source) source = "";
  uint64_t key = hash_string(hash_bytes(0, build_id.data, build_id.size), source);
  struct job *job = map_get_pointer(&downloads->jobs, key);
  if (job) return &job->download;
  job = calloc(1, sizeof *job);
  if (!job) return NULL;
  buffer_add(&job->build_id, build_id.data, build_id.size);
  buffer_add_string(&job->source, source);
  job->download.source = buffer_string(&job->source);
  if (job->build_id.failed || job->source.failed || !map_put_pointer(&downloads->jobs, key, job)) {
    free_job(job);
    return NULL;
  }
  downloads->last->next = job;
  downloads->last = job;
  sem_post(&downloads->queued);
  if (downloads->is_cancelled) cancel(downloads);
  return &job->download;
}

void downloads_wait(struct downloads *downloads) {
  while (downloads && is_busy(downloads))
    if (downloads->is_patient(downloads->context))
      usleep(POLL_MICROSECONDS);
    else
      cancel(downloads);
}
