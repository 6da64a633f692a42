/* The collector, with this test playing the recorders. */
#include "protocol/base/cells.h"
#include "protocol/base/clock.h"
#include "protocol/primitives/analysis.h"
#include "protocol/stream/arena.h"
#include "recording/collector/collector.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static char path[] = "/tmp/vmscope-collector-XXXXXX";
static struct builder *builder;
static struct collector *collector;
static struct arena *arena;

static void begin(const char *start_options, size_t capacity, uint64_t window) {
  struct collector_options options = {start_options, false, capacity, window};
  assert_int_equal(builder_create(path, true, &builder), VMSCOPE_OK);
  assert_int_equal(collector_create(builder, &options, &collector), VMSCOPE_OK);
  int descriptor = open(collector_arena_path(collector), O_RDWR);
  arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  assert_ptr_not_equal(arena, MAP_FAILED);
  close(descriptor);
}

static void poll_once(void) { assert_int_equal(collector_poll(collector), VMSCOPE_OK); }

/* Returns the view `info` of the finished profile. */
static vmscope_rows *finish(void) {
  int64_t profile;
  vmscope_rows *info;
  assert_int_equal(collector_finish(collector), VMSCOPE_OK);
  assert_true(arena->finished);
  munmap(arena, ARENA_SIZE);
  collector_destroy(collector);
  builder_destroy(builder);
  assert_int_equal(analysis_open(path, &profile), VMSCOPE_OK);
  assert_int_equal(analysis_view(profile, "info", &info), VMSCOPE_OK);
  analysis_close(profile);
  return info;
}

static void expect(int processes, int samples, int lost, int discarded) {
  vmscope_rows *info = finish();
  assert_int_equal(cell_number(info, 0, "processes"), processes);
  assert_int_equal(cell_number(info, 0, "samples"), samples);
  assert_int_equal(cell_number(info, 0, "lost"), lost);
  assert_int_equal(cell_number(info, 0, "discarded"), discarded);
  vmscope_rows_free(info);
}

static struct ring ring_of(size_t slot) {
  return (struct ring){&arena->slots[slot].positions, (char *)arena + arena_ring_offset(slot),
                       arena->ring_capacity};
}

static void claim(size_t slot, pid_t pid, uint64_t time) {
  struct {
    struct record_process fixed;
    uint32_t empty_texts[2];
  } record = {{{sizeof record, RECORD_PROCESS, time}, (uint32_t)pid, .parent_pid = 1}, {0, 0}};
  struct ring ring = ring_of(slot);
  assert_int_equal(arena->slots[slot].state, SLOT_FREE);
  if (arena->slots_used <= slot) arena->slots_used = (uint32_t)slot + 1;
  arena->slots[slot].pid = (uint32_t)pid;
  arena->slots[slot].totals.rate = RATE_LEAST;
  arena->slots[slot].state = SLOT_OPEN;
  assert_true(ring_write(&ring, &record, sizeof record, false, 0));
}

static void sample(size_t slot, uint64_t time) {
  struct {
    struct record_sample fixed;
    struct frame frame;
  } record = {{{sizeof record, RECORD_SAMPLE, time}, MILLISECOND, 0, 1, CATEGORY_NONE, 1},
              {0x1000, 0, FRAME_ADDRESS, 0}};
  struct ring ring = ring_of(slot);
  arena->slots[slot].totals.taken++;
  assert_true(ring_write(&ring, &record, sizeof record, false, 0));
}

static pid_t ended_process(void) {
  pid_t pid = fork();
  if (pid == 0) _exit(0);
  waitpid(pid, NULL, 0);
  return pid;
}

static void exec_frees_the_earlier_slot_whatever_its_number(void **state) {
  (void)state;
  for (size_t earlier = 0; earlier < 2; earlier++) {
    begin("", RING_LEAST_CAPACITY, 0);
    claim(earlier, getpid(), clock_now() - SECOND);
    sample(earlier, clock_now() - SECOND);
    claim(1 - earlier, getpid(), clock_now());
    poll_once();
    assert_int_equal(arena->slots[earlier].state, SLOT_FREE);
    assert_int_equal(arena->slots[1 - earlier].state, SLOT_OPEN);
    sample(1 - earlier, clock_now());
    expect(2, 2, 0, 0);
  }
}

static void a_death_in_the_middle_of_a_record_leaves_a_clean_slot(void **state) {
  (void)state;
  begin("", RING_LEAST_CAPACITY, 0);
  claim(0, ended_process(), clock_now());
  sample(0, clock_now());
  arena->slots[0].positions.head += 64; /* claimed, and never published */
  sample(0, clock_now());
  poll_once();
  claim(0, getpid(), clock_now());
  for (int i = 0; i < 10; i++) {
    sample(0, clock_now());
    poll_once();
  }
  expect(2, 11, 1, 0);
}

static void a_window_ends_now_also_for_an_idle_process(void **state) {
  (void)state;
  uint64_t now = clock_now();
  begin("", RING_LEAST_CAPACITY, 5 * SECOND);
  claim(0, getpid(), now - 8 * SECOND);
  sample(0, now - 7 * SECOND);
  sample(0, now - 3 * SECOND);
  expect(1, 1, 0, 1);
}

static void a_window_forgets_the_earliest_of_too_many_processes(void **state) {
  (void)state;
  enum { COUNT = 17000 };
  pid_t pid = ended_process();
  begin("", RING_LEAST_CAPACITY, 1000 * SECOND);
  for (int i = 0; i < COUNT; i++) {
    claim(0, pid, clock_now());
    poll_once();
  }
  vmscope_rows *info = finish();
  assert_in_range(cell_number(info, 0, "processes"), 1000, COUNT - 1);
  size_t note = 0;
  while (vmscope_rows_note(info, note) && !strstr(vmscope_rows_note(info, note), "not kept"))
    note++;
  assert_non_null(vmscope_rows_note(info, note));
  vmscope_rows_free(info);
}

/* Both bounds hold however slow the machine: the poll's own time is counted in their favour. */
static void wakes_seldom_unless_a_ring_could_fill(void **state) {
  (void)state;
  begin("rate=100", ARENA_RING_SPACE, 0);
  claim(0, getpid(), clock_now());
  for (int i = 0; i < 10; i++) poll_once();
  uint64_t before = clock_now();
  poll_once();
  assert_true(collector_due(collector) >= before + 200 * MILLISECOND);

  arena->slots[0].totals.rate = RATE_MOST;
  poll_once();
  assert_true(collector_due(collector) <= clock_now() + 30 * MILLISECOND);
  expect(1, 0, 0, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(exec_frees_the_earlier_slot_whatever_its_number),
      cmocka_unit_test(a_death_in_the_middle_of_a_record_leaves_a_clean_slot),
      cmocka_unit_test(a_window_ends_now_also_for_an_idle_process),
      cmocka_unit_test(a_window_forgets_the_earliest_of_too_many_processes),
      cmocka_unit_test(wakes_seldom_unless_a_ring_could_fill)};
  close(mkstemp(path));
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  unlink(path);
  return failed;
}
