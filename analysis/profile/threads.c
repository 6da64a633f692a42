/* The threads of one process, and the names that they had over time. A thread has a row for each
 * name under which it was sampled.
 *
 * A new thread bears its creator's name until it sets its own. So all the samples of its first
 * moments share one row, which takes the last name that the thread had in those moments. */
#include "analysis/profile/building.h"

#include "protocol/base/hash.h"

#include <stdlib.h>

#define FIRST_MOMENTS (10 * MILLISECOND) /* of a thread's samples' weights */

enum { MOST_TITLES = 1 << 16 };

struct name {
  uint64_t from;
  char *text;
};

struct thread {
  struct thread *earlier; /* the one that had its tid before */
  uint32_t tid;
  uint64_t key;             /* of its first row; the keys of the others derive from it */
  uint64_t born, announced; /* the times of its first and latest record */
  struct buffer names;      /* in time order; empty if so far it has only been sampled */
  char *first_name;         /* of its first row, or NULL */
  uint64_t first_weight;    /* of the samples in its first moments */
  uint64_t first_until;     /* the time of the last of those */
  bool is_settled;          /* its first moments are over */
  bool is_in_file;          /* it has a row in the present one */
};

static struct name *names_of(const struct thread *thread, size_t *count) {
  *count = thread->names.size / sizeof(struct name);
  return (struct name *)thread->names.data;
}

static size_t count_names_until(const struct thread *thread, uint64_t time) {
  size_t high, low = 0;
  for (const struct name *names = names_of(thread, &high); low < high;) {
    size_t middle = low + (high - low) / 2;
    if (names[middle].from <= time)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* The earliest name also stands for the time before it. NULL if there is none. */
static const struct name *name_at(const struct thread *thread, uint64_t time) {
  size_t count, until = count_names_until(thread, time);
  const struct name *names = names_of(thread, &count);
  return count ? &names[until ? until - 1 : 0] : NULL;
}

static void write_row(struct builder_stream *stream, uint32_t row, uint32_t tid, const char *name) {
  TABLES_RUN(stream->builder->tables, PUT_THREAD, sql_integer(row), sql_integer(stream->row),
             sql_integer(tid), sql_known_text(text_of(name)));
}

static uint64_t hash_of(uint64_t seed, const char *name) {
  return hash_bytes(seed, name, strlen(name));
}

static uint32_t row_of(struct builder_stream *stream, uint64_t key, uint32_t tid,
                       const char *name) {
  bool fresh;
  uint32_t row = tables_row(stream->builder->tables, ROW_THREAD, key, &fresh);
  if (fresh) write_row(stream, row, tid, name);
  return row;
}

/* A name of the main thread is a title of the process, which exports leave out of the names of all
 * threads. So if another thread bears one, the main thread has a row under it, sampled or not. */
static void mark_if_title(struct builder_stream *stream, const struct thread *thread,
                          const char *name) {
  if (!name || thread->tid == stream->pid || !map_get(&stream->titles, hash_of(0, name))) return;
  const struct thread *leader = map_get_pointer(&stream->threads, stream->pid);
  if (!leader) return;
  bool is_first = leader->is_settled && leader->first_name && strcmp(leader->first_name, name) == 0;
  row_of(stream, is_first ? leader->key : hash_of(leader->key, name), leader->tid, name);
}

/* A thread that has set a name may never be sampled under it, and is still known by it. */
static void name_first_row(struct builder_stream *stream, struct thread *thread) {
  struct tables *tables = stream->builder->tables;
  size_t count;
  const struct name *names = names_of(thread, &count), *name = name_at(thread, thread->first_until);
  if (!thread->is_settled && name == names && count > 1) name++;
  if (!name || (thread->first_name && strcmp(thread->first_name, name->text) == 0)) return;
  free(thread->first_name);
  thread->first_name = strdup(name->text);
  tables_memory(tables, thread->first_name != NULL);
  uint32_t row = tables_find_row(tables, ROW_THREAD, thread->key);
  if (!row) return;
  write_row(stream, row, thread->tid, thread->first_name);
  mark_if_title(stream, thread, thread->first_name);
}

static struct thread *begin_thread(struct builder_stream *stream, uint32_t tid) {
  struct thread *thread = malloc(sizeof *thread);
  struct thread *earlier = map_get_pointer(&stream->threads, tid);
  if (!tables_memory(stream->builder->tables,
                     thread && map_put_pointer(&stream->threads, tid, thread))) {
    free(thread);
    return NULL;
  }
  *thread = (struct thread){earlier, tid, .key = hash_word(0, ++stream->builder->serial)};
  return thread;
}

static struct thread *thread_at(struct builder_stream *stream, uint32_t tid, uint64_t time) {
  struct thread *thread = map_get_pointer(&stream->threads, tid);
  while (thread && thread->earlier && thread->born > time) thread = thread->earlier;
  return thread ? thread : begin_thread(stream, tid);
}

static void add_name(struct builder_stream *stream, struct thread *thread, uint64_t time,
                     struct text text) {
  const struct name *known = name_at(thread, time);
  if (known && strlen(known->text) == text.size && memcmp(known->text, text.data, text.size) == 0)
    return;
  size_t count, place = count_names_until(thread, time);
  char *copy = strndup(text.data, text.size);
  if (!tables_memory(stream->builder->tables,
                     copy && buffer_extend(&thread->names, sizeof(struct name)))) {
    free(copy);
    return;
  }
  struct name *names = names_of(thread, &count);
  memmove(names + place + 1, names + place, (count - 1 - place) * sizeof *names);
  names[place] = (struct name){time, copy};
  stream->additions++;
  if (thread->tid == stream->pid && stream->titles.count < MOST_TITLES)
    tables_memory(stream->builder->tables, map_put(&stream->titles, hash_of(0, copy), true));
  if (!thread->is_settled || !thread->first_name) name_first_row(stream, thread);
}

bool threads_add(struct builder_stream *stream, const struct record *record) {
  struct record_thread fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  struct text name = cursor_text(&tail);
  if (tail.failed) return false;
  struct thread *thread = thread_at(stream, fixed.tid, FOREVER);
  if (thread && thread->names.size && !fixed.renamed) {
    if (record->time <= thread->born) return true;
    thread = begin_thread(stream, fixed.tid);
  }
  if (!thread) return true;
  if (!thread->names.size) {
    thread->born = record->time;
    thread->is_settled |= fixed.renamed != 0; /* it is older than this stream */
  }
  if (record->time > thread->announced) thread->announced = record->time;
  /* A change that is dated before the thread's first record still comes after that. */
  add_name(stream, thread, record->time > thread->born ? record->time : thread->born, name);
  return true;
}

static uint32_t row_at(struct builder_stream *stream, struct thread *thread, uint64_t time) {
  const struct name *name = name_at(thread, time);
  bool is_first = time <= thread->first_until || !name || !thread->first_name ||
                  strcmp(name->text, thread->first_name) == 0;
  const char *text = is_first ? thread->first_name : name->text;
  uint32_t row =
      row_of(stream, is_first ? thread->key : hash_of(thread->key, text), thread->tid, text);
  mark_if_title(stream, thread, text);
  thread->is_in_file = true;
  return row;
}

uint32_t thread_row(struct builder_stream *stream, const struct record_sample *sample) {
  uint64_t time = sample->header.time;
  struct thread *thread = thread_at(stream, sample->tid, time);
  if (!thread) return 0;
  if (!thread->is_settled) {
    if (time > thread->first_until) thread->first_until = time;
    thread->first_weight += sample->weight;
    thread->is_settled = thread->first_weight > FIRST_MOMENTS;
    name_first_row(stream, thread);
  }
  uint32_t row = row_at(stream, thread, time);
  /* The main thread has a row even without samples, since its name is the process's title. */
  struct thread *leader = map_get_pointer(&stream->threads, stream->pid);
  if (leader && !leader->is_in_file) row_at(stream, leader, time);
  return row;
}

static void drop_names(struct thread *thread, size_t dropped) {
  size_t count;
  struct name *names = names_of(thread, &count);
  if (!dropped) return;
  for (size_t i = 0; i < dropped; i++) free(names[i].text);
  thread->names.size -= dropped * sizeof *names;
  memmove(names, names + dropped, thread->names.size);
}

static void free_with_earlier(struct thread *thread) {
  for (struct thread *earlier; thread; thread = earlier) {
    earlier = thread->earlier;
    drop_names(thread, thread->names.size / sizeof(struct name));
    buffer_free(&thread->names);
    free(thread->first_name);
    free(thread);
  }
}

/* Of a thread and those that had its tid before. Returns how many names are left. */
static size_t forget_names(struct thread *thread, uint64_t time) {
  size_t left = 0;
  for (; thread; thread = thread->earlier) {
    size_t past = count_names_until(thread, time);
    if (past > 1) {
      thread->is_settled = true;
      drop_names(thread, past - 1);
    }
    left += thread->names.size / sizeof(struct name);
    if (thread->born > time) continue;
    free_with_earlier(thread->earlier);
    thread->earlier = NULL;
  }
  return left;
}

static struct thread *entry_at(const struct builder_stream *stream, size_t index) {
  const struct map_entry *entry = &stream->threads.entries[index];
  return entry->value ? map_get_pointer(&stream->threads, entry->key) : NULL;
}

size_t threads_forget(struct builder_stream *stream, uint64_t time) {
  size_t left = 0;
  for (size_t i = 0; i < stream->threads.capacity;) {
    struct thread *thread = entry_at(stream, i);
    if (!thread || thread->is_in_file || thread->tid == stream->pid ||
        thread->announced + ANNOUNCEMENT_LIFE > time) {
      left += forget_names(thread, time);
      i++;
      continue;
    }
    map_remove(&stream->threads, thread->tid); /* which may move another entry here */
    free_with_earlier(thread);
  }
  return left;
}

void threads_carry_over(struct builder_stream *stream) {
  for (size_t i = 0; i < stream->threads.capacity; i++)
    for (struct thread *thread = entry_at(stream, i); thread; thread = thread->earlier)
      thread->is_in_file = false;
}

void threads_free(struct builder_stream *stream) {
  for (size_t i = 0; i < stream->threads.capacity; i++) free_with_earlier(entry_at(stream, i));
  map_free(&stream->threads);
  map_free(&stream->titles);
}
