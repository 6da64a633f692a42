#include "analysis/profile/threads.h"

#include <stdlib.h>

#define STARTUP_WEIGHT (10 * MILLISECOND) /* of a thread's samples' weights */

enum { MAX_TITLES = 1 << 16 };

struct dated_name {
  uint64_t from;
  char *text;
};

struct named_thread {
  struct named_thread *earlier; /* the one that had its tid before */
  uint32_t tid;
  uint64_t key;             /* of its first row; the keys of the others derive from it */
  uint64_t born, announced; /* the times of its first and latest record */
  struct buffer names;      /* in time order; empty if so far it has only been sampled */
  char *first_name;         /* of its first row, or NULL */
  uint64_t startup_weight;  /* of the samples of its startup */
  uint64_t startup_until;   /* the time of the last of those */
  bool is_past_startup;
  bool is_in_file; /* it has a row in the current file */
};

static struct dated_name *names_of(const struct named_thread *thread, size_t *count) {
  *count = thread->names.size / sizeof(struct dated_name);
  return (struct dated_name *)thread->names.data;
}

static size_t count_names_until(const struct named_thread *thread, uint64_t time) {
  size_t count;
  const struct dated_name *names = names_of(thread, &count);
  return PARTITION_POINT(i, count, names[i].from <= time);
}

/* The earliest name also stands for the time before it. NULL if there is none. */
static const struct dated_name *name_at(const struct named_thread *thread, uint64_t time) {
  size_t count, until = count_names_until(thread, time);
  const struct dated_name *names = names_of(thread, &count);
  return count ? &names[until ? until - 1 : 0] : NULL;
}

/* In the file, the main thread is the one whose id is the pid. In a process of another pid
 * namespace it trades ids with any thread that has that one. */
static uint32_t stored_tid(const struct recorded_process *process, uint32_t tid) {
  return tid == process->first_tid ? process->pid : tid == process->pid ? process->first_tid : tid;
}

static void write_row(struct thread_set *threads, uint32_t row, uint32_t tid, const char *name) {
  TABLES_RUN(threads->process->tables, PUT_THREAD, sql_integer(row),
             sql_integer(threads->process->row), sql_integer(stored_tid(threads->process, tid)),
             sql_known_text(text_of(name)));
}

static uint32_t row_of(struct thread_set *threads, uint64_t key, uint32_t tid, const char *name) {
  bool fresh;
  uint32_t row = tables_row(threads->process->tables, ROW_THREAD, key, &fresh);
  if (fresh) write_row(threads, row, tid, name);
  return row;
}

/* A name of the main thread is a title of the process, which exports leave out of the names of all
 * threads. So if another thread has one, the main thread has a row under it, sampled or not. */
static void mark_if_title(struct thread_set *threads, const struct named_thread *thread,
                          const char *name) {
  if (!name || thread->tid == threads->process->first_tid ||
      !map_get(&threads->titles, hash_string(0, name)))
    return;
  const struct named_thread *leader =
      map_get_pointer(&threads->by_tid, threads->process->first_tid);
  if (!leader) return;
  bool is_first =
      leader->is_past_startup && leader->first_name && strcmp(leader->first_name, name) == 0;
  row_of(threads, is_first ? leader->key : hash_string(leader->key, name), leader->tid, name);
}

/* During startup the row takes a name that the thread has set, even one after its last sample. */
static void name_first_row(struct thread_set *threads, struct named_thread *thread) {
  struct tables *tables = threads->process->tables;
  size_t count;
  const struct dated_name *names = names_of(thread, &count),
                          *name = name_at(thread, thread->startup_until);
  if (!thread->is_past_startup && name == names && count > 1) name++;
  if (!name || (thread->first_name && strcmp(thread->first_name, name->text) == 0)) return;
  free(thread->first_name);
  thread->first_name = strdup(name->text);
  tables_check_memory(tables, thread->first_name != NULL);
  uint32_t row = tables_find_row(tables, ROW_THREAD, thread->key);
  if (!row) return;
  write_row(threads, row, thread->tid, thread->first_name);
  mark_if_title(threads, thread, thread->first_name);
}

static struct named_thread *begin_thread(struct thread_set *threads, uint32_t tid) {
  struct named_thread *earlier = map_get_pointer(&threads->by_tid, tid);
  struct named_thread *thread =
      tables_new_entry(threads->process->tables, &threads->by_tid, tid, sizeof *thread);
  if (thread)
    *thread = (struct named_thread){earlier, tid, .key = process_new_key(threads->process)};
  return thread;
}

static struct named_thread *thread_at(struct thread_set *threads, uint32_t tid, uint64_t time) {
  struct named_thread *thread = map_get_pointer(&threads->by_tid, tid);
  while (thread && thread->earlier && thread->born > time) thread = thread->earlier;
  return thread ? thread : begin_thread(threads, tid);
}

static void add_name(struct thread_set *threads, struct named_thread *thread, uint64_t time,
                     struct text text) {
  const struct dated_name *known = name_at(thread, time);
  if (known && text_equals(text_of(known->text), text)) return;
  size_t count, place = count_names_until(thread, time);
  char *copy = strndup(text.data, text.size);
  if (!tables_check_memory(threads->process->tables,
                           copy && buffer_extend(&thread->names, sizeof(struct dated_name)))) {
    free(copy);
    return;
  }
  struct dated_name *names = names_of(thread, &count);
  memmove(names + place + 1, names + place, (count - 1 - place) * sizeof *names);
  names[place] = (struct dated_name){time, copy};
  threads->process->additions++;
  if (thread->tid == threads->process->first_tid && threads->titles.count < MAX_TITLES)
    tables_check_memory(threads->process->tables,
                        map_put(&threads->titles, hash_string(0, copy), true));
  if (!thread->is_past_startup || !thread->first_name) name_first_row(threads, thread);
}

bool threads_add(struct thread_set *threads, const struct record *record) {
  struct record_thread fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  struct text name = cursor_text(&tail);
  if (tail.failed) return false;
  struct named_thread *thread = thread_at(threads, fixed.tid, FOREVER);
  if (thread && thread->names.size && !fixed.renamed) {
    if (record->time <= thread->born) return true;
    thread = begin_thread(threads, fixed.tid);
  }
  if (!thread) return true;
  if (!thread->names.size) {
    thread->born = record->time;
    thread->is_past_startup |= fixed.renamed != 0; /* it is older than this stream */
  }
  if (record->time > thread->announced) thread->announced = record->time;
  /* A change that is dated before the thread's first record still comes after that. */
  add_name(threads, thread, record->time > thread->born ? record->time : thread->born, name);
  return true;
}

static uint32_t row_at(struct thread_set *threads, struct named_thread *thread, uint64_t time) {
  const struct dated_name *name = name_at(thread, time);
  bool is_first = time <= thread->startup_until || !name || !thread->first_name ||
                  strcmp(name->text, thread->first_name) == 0;
  const char *text = is_first ? thread->first_name : name->text;
  uint32_t row =
      row_of(threads, is_first ? thread->key : hash_string(thread->key, text), thread->tid, text);
  mark_if_title(threads, thread, text);
  thread->is_in_file = true;
  return row;
}

uint32_t thread_row(struct thread_set *threads, const struct record_sample *sample) {
  uint64_t time = sample->header.time;
  struct named_thread *thread = thread_at(threads, sample->tid, time);
  if (!thread) return 0;
  if (!thread->is_past_startup) {
    if (time > thread->startup_until) thread->startup_until = time;
    thread->startup_weight += sample->weight;
    thread->is_past_startup = thread->startup_weight > STARTUP_WEIGHT;
    name_first_row(threads, thread);
  }
  uint32_t row = row_at(threads, thread, time);
  /* The main thread has a row even without samples, since its name is the process's title. */
  struct named_thread *leader = map_get_pointer(&threads->by_tid, threads->process->first_tid);
  if (leader && !leader->is_in_file) row_at(threads, leader, time);
  return row;
}

static void drop_names(struct named_thread *thread, size_t dropped) {
  size_t count;
  struct dated_name *names = names_of(thread, &count);
  if (!dropped) return;
  for (size_t i = 0; i < dropped; i++) free(names[i].text);
  thread->names.size -= dropped * sizeof *names;
  memmove(names, names + dropped, thread->names.size);
}

static void free_with_earlier(struct named_thread *thread) {
  for (struct named_thread *earlier; thread; thread = earlier) {
    earlier = thread->earlier;
    drop_names(thread, thread->names.size / sizeof(struct dated_name));
    buffer_free(&thread->names);
    free(thread->first_name);
    free(thread);
  }
}

/* Of a thread and those that had its tid before. Returns how many names are left. */
static size_t forget_names(struct named_thread *thread, uint64_t time) {
  size_t left = 0;
  for (; thread; thread = thread->earlier) {
    size_t past = count_names_until(thread, time);
    if (past > 1) {
      thread->is_past_startup = true;
      drop_names(thread, past - 1);
    }
    left += thread->names.size / sizeof(struct dated_name);
    if (thread->born > time) continue;
    free_with_earlier(thread->earlier);
    thread->earlier = NULL;
  }
  return left;
}

size_t threads_forget(struct thread_set *threads, uint64_t time) {
  size_t left = 0;
  for (struct map_walk walk = map_walk(&threads->by_tid); map_next(&walk);) {
    struct named_thread *thread = walk.value;
    if (thread->is_in_file || thread->tid == threads->process->first_tid ||
        thread->announced + ANNOUNCEMENT_LIFE > time) {
      left += forget_names(thread, time);
    } else {
      free_with_earlier(thread);
      map_remove_visited(&walk);
    }
  }
  return left;
}

void threads_carry_over(struct thread_set *threads) {
  for (struct map_walk walk = map_walk(&threads->by_tid); map_next(&walk);)
    for (struct named_thread *thread = walk.value; thread; thread = thread->earlier)
      thread->is_in_file = false;
}

void threads_free(struct thread_set *threads) {
  for (struct map_walk walk = map_walk(&threads->by_tid); map_next(&walk);)
    free_with_earlier(walk.value);
  map_free(&threads->by_tid);
  map_free(&threads->titles);
}
