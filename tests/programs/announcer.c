/* A few loops in a page, announced in the standard ways, tidily or not. Each argument is a step:
 *
 *   WAY,SLOT,NAME   writes a loop of its own into the slot, and announces it by map, dump or ijit
 *   run,SLOT,MS     runs it for so much CPU time      call,SLOT,MS   through a caller in slot 7
 *
 * and the others in `steps`. %0 to %7 in a name or text stand for the address of a slot. */
#include "scenario.h"

#include "protocol/code_maps/ijit_format.h"
#include "protocol/code_maps/jitdump_format.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { SLOT_SIZE = 64, LOOP_AT = 9, LOOP_END = 14, CODE_SIZE = 16, CALLER_SLOT = 7 };

static unsigned char *memory;
static FILE *map, *dump;
static char map_path[64], dump_path[64];
static uint32_t claimed_pid, serial, miscount;
static uint64_t clock_shift;
static bool keeps_frames = true, flushes = true;

static unsigned char *slot_at(const char *slot) {
  return memory + strtol(slot, NULL, 10) * SLOT_SIZE;
}

/* The number that it loads into eax tells one loop from another in a listing. */
static unsigned char *write_loop(const char *slot) {
  unsigned char code[CODE_SIZE] = {0x55, 0x48, 0x89, 0xe5,       /* push rbp; mov rbp, rsp */
                                   0xb8, 0,    0,    0,    0,    /* mov eax, serial */
                                   0x48, 0xff, 0xcf, 0x75, 0xfb, /* loop: dec rdi; jnz loop */
                                   0x5d, 0xc3};                  /* pop rbp; ret */
  serial++;
  memcpy(code + 5, &serial, sizeof serial);
  if (!keeps_frames) {
    memset(code, 0x90, 4);
    code[LOOP_END] = 0x90;
  }
  return memcpy(slot_at(slot), code, sizeof code);
}

SEPARATE static void run_loop(void *code, const char *milliseconds, void *inner) {
  for (double end = cpu_seconds() + strtod(milliseconds, NULL) / 1000; cpu_seconds() < end;)
    ((void (*)(long, void *))code)(1000000, inner);
}

static void run(char **words) { run_loop(slot_at(words[0]), words[1], NULL); }

static void flush(FILE *file) {
  if (flushes) EXPECT(fflush(file) == 0);
}

static void open_map(char **unused) {
  (void)unused;
  (void)snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
  if (map) fclose(map);
  EXPECT((map = fopen(map_path, unused ? "w" : "a")));
}

static void map_text(char **words) {
  if (!map) open_map(NULL);
  for (const char *at = words[0]; *at; at++)
    if (*at == '%')
      fprintf(map, "%lx", (unsigned long)slot_at((char[]){*++at, 0}));
    else
      fputc(*at, map);
  flush(map);
}

static void map_load(char **words) {
  if (!map) open_map(NULL);
  fprintf(map, "%lx %x %s\n", (unsigned long)write_loop(words[0]), CODE_SIZE, words[1]);
  flush(map);
}

static void write_only(char **words) { write_loop(words[0]); }

static struct dump_prefix prefix(uint32_t kind, size_t size) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (struct dump_prefix){kind, (uint32_t)size,
                              (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec + clock_shift};
}

static uint32_t pid(void) { return claimed_pid ? claimed_pid : (uint32_t)getpid(); }

/* With any argument, it is not mapped. */
static void open_dump(char **words) {
  (void)snprintf(dump_path, sizeof dump_path, "jit-%u.dump", pid());
  EXPECT((dump = fopen(dump_path, "w+")));
  struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header, DUMP_MACHINE, .pid = pid()};
  fwrite(&header, sizeof header, 1, dump);
  flush(dump);
  if (!words) EXPECT(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
}

static void dump_part(const unsigned char *code, size_t size, const char *name) {
  if (!dump) open_dump(NULL);
  struct dump_load load = {prefix(DUMP_LOAD, sizeof load + strlen(name) + 1 + size), pid(),
                           .address = (uintptr_t)code, .size = size, .index = serial};
  fwrite(&load, sizeof load, 1, dump);
  fwrite(name, strlen(name) + 1, 1, dump);
  fwrite(code, size, 1, dump);
  flush(dump);
}

static void dump_code(const unsigned char *code, const char *name) {
  dump_part(code, CODE_SIZE, name);
}

static void dump_load(char **words) { dump_code(write_loop(words[0]), words[1]); }

/* lines,SLOT,FILE[,SHIFT]: the next load in the slot has its loop on line 2. After set,miscount,N
 * the record's size is wrong by N. */
static void dump_lines(char **words) {
  if (!dump) open_dump(NULL);
  uint64_t address = (uintptr_t)slot_at(words[0]);
  uint64_t first = address + (words[2] ? strtoul(words[2], NULL, 10) : 0);
  struct dump_line lines[] = {{first, 1, 0}, {first + LOOP_AT, 2, 0}, {first + LOOP_END, 3, 0}};
  size_t name_size = strlen(words[1]) + 1;
  struct dump_lines fixed = {
      prefix(DUMP_LINES, sizeof fixed + sizeof lines + 3 * name_size + miscount), address, 3};
  fwrite(&fixed, sizeof fixed, 1, dump);
  for (size_t i = 0; i < 3; i++) {
    fwrite(&lines[i], sizeof *lines, 1, dump);
    fwrite(words[1], name_size, 1, dump);
  }
}

static void dump_move(char **words) {
  memcpy(slot_at(words[1]), slot_at(words[0]), CODE_SIZE);
  struct dump_move move = {prefix(DUMP_MOVE, sizeof move), pid(),
                           .old_address = (uintptr_t)slot_at(words[0]),
                           .address = (uintptr_t)slot_at(words[1]), .size = CODE_SIZE};
  fwrite(&move, sizeof move, 1, dump);
  flush(dump);
}

/* record,KIND,SIZE: only the prefix of one. */
static void dump_record(char **words) {
  struct dump_prefix record = prefix(strtoul(words[0], NULL, 10), strtoul(words[1], NULL, 10));
  fwrite(&record, sizeof record, 1, dump);
  flush(dump);
}

static void call(char **words) {
  static const unsigned char code[CODE_SIZE] = {0x55, 0x48, 0x89, 0xe5,  /* a frame */
                                                0xff, 0xd6, 0x5d, 0xc3}; /* call rsi; pop; ret */
  unsigned char *caller = memcpy(memory + CALLER_SLOT * SLOT_SIZE, code, sizeof code);
  if (words[2]) memset(caller + 1, 0x90, 3); /* with any third word, it leaves rbp as it is */
  dump_code(caller, "caller");
  run_loop(caller, words[1], slot_at(words[0]));
}

static int notify(int event, void *data) {
  static int (*function)(int, void *);
  if (!function) {
    void *library = dlopen(getenv("INTEL_JIT_PROFILER64"), RTLD_LAZY);
    EXPECT(library && ((int (*)(void))dlsym(library, "Initialize"))() == IJIT_SAMPLING_ON);
    function = (int (*)(int, void *))dlsym(library, "NotifyEvent");
  }
  return function(event, data);
}

static uint32_t id_of(const char *slot) { return 1000 + strtoul(slot, NULL, 10); }

/* ijit,SLOT,NAME[,EVENT]. What it passed is overwritten at once, as a JIT may. */
static void ijit_load(char **words) {
  struct ijit_line lines[] = {{LOOP_AT, 1}, {LOOP_END, 2}, {CODE_SIZE, 3}};
  void *code = write_loop(words[0]);
  struct ijit_load old = {id_of(words[0]), words[1], code, CODE_SIZE,  3,
                          lines,           0,        NULL, "loops.txt"};
  struct ijit_load_v2 newer = {old.id, words[1], code, CODE_SIZE, 3, lines, "Class", "loops.txt"};
  EXPECT(words[2] ? notify((int)strtol(words[2], NULL, 10), &newer) : notify(IJIT_LOAD, &old));
  memset(words[1], '?', strlen(words[1]));
}

/* The loop of a slot is `inner`, inlined in `middle`, inlined in the slot's method. */
static void ijit_inline(char **words) {
  struct ijit_line line = {LOOP_END - LOOP_AT, 7};
  unsigned char *code = slot_at(words[0]);
  struct ijit_inline inner = {2, 1, "inner", code + LOOP_AT, line.end, 1, &line, NULL, "inner.txt"};
  struct ijit_inline middle = {1, id_of(words[0]), "middle", code + 4, .size = LOOP_END - 4};
  EXPECT(notify(IJIT_INLINE, &inner) && notify(IJIT_INLINE, &middle));
}

static void ijit_update(char **words) {
  EXPECT(
      notify(IJIT_UPDATE, &(struct ijit_load){id_of(words[0]), .address = write_loop(words[0])}));
}

static void ijit_unload(char **words) {
  EXPECT(notify(IJIT_UNLOAD, &(struct ijit_load){.id = id_of(words[0])}));
}

static void ijit_nonsense(char **unused) {
  (void)unused;
  EXPECT(!notify(IJIT_LOAD, NULL) && !notify(99, memory));
  EXPECT(!notify(IJIT_LOAD, &(struct ijit_load){1, "nowhere", (void *)8, .size = 8}));
  EXPECT(!notify(IJIT_UNLOAD, &(struct ijit_load){.id = 12345}) && notify(IJIT_SHUTDOWN, NULL));
}

/* claim,WAY,OFFSET,SIZE: announces what lies that far from slot 1 as `later`. */
static void claim(char **words) {
  unsigned char *code = slot_at("1") + strtol(words[1], NULL, 10);
  uint32_t size = strtoul(words[2], NULL, 10);
  if (*words[0] == 'd') {
    dump_part(code, size, "later");
  } else if (*words[0] == 'm') {
    fprintf(map, "%lx %x later\n", (unsigned long)code, size);
    flush(map);
  } else {
    EXPECT(notify(IJIT_LOAD, &(struct ijit_load){id_of("99"), "later", code, .size = size}));
  }
}

/* many,WAY,COUNT,SLOTS: loads that take turns in so many slots, from slot 8 on. */
static void many(char **words) {
  void (*load)(char **) = *words[0] == 'm' ? map_load : *words[0] == 'd' ? dump_load : ijit_load;
  for (long i = 0, slots = strtol(words[2], NULL, 10); i < strtol(words[1], NULL, 10); i++) {
    char slot[24], name[40];
    (void)snprintf(slot, sizeof slot, "%ld", CALLER_SLOT + 1 + i % slots);
    (void)snprintf(name, sizeof name, "function_%ld", i);
    load((char *[]){slot, name, NULL});
  }
}

static void set(char **words) {
  if (strcmp(words[0], "pid") == 0) claimed_pid = strtoul(words[1], NULL, 10);
  if (strcmp(words[0], "clock") == 0) clock_shift = strtoull(words[1], NULL, 10);
  if (strcmp(words[0], "miscount") == 0) miscount = (uint32_t)strtol(words[1], NULL, 10);
  if (strcmp(words[0], "frames") == 0) keeps_frames = false;
  if (strcmp(words[0], "buffered") == 0) flushes = false;
}

/* The child does the steps that are left. */
static void split(char **unused) {
  (void)unused;
  int status;
  if (fork() == 0) {
    map = NULL;
    return;
  }
  EXPECT(wait(&status) > 0 && status == 0);
  exit(0);
}

static void pause_for(char **words) { usleep(1000 * strtoul(words[0], NULL, 10)); }

static void shell(char **words) {
  EXPECT(system(words[0]) == 0); // NOLINT(cert-env33-c)
}

static void show(char **unused) {
  (void)unused;
  printf("%d\n", getpid());
  EXPECT(fflush(stdout) == 0);
}

static const struct {
  const char *name;
  void (*take)(char **words);
} steps[] = {{"run", run},
             {"call", call},
             {"write", write_only},
             {"map", map_load},
             {"text", map_text},
             {"empty", open_map},
             {"dump", dump_load},
             {"unmapped", open_dump},
             {"lines", dump_lines},
             {"move", dump_move},
             {"record", dump_record},
             {"ijit", ijit_load},
             {"inline", ijit_inline},
             {"update", ijit_update},
             {"unload", ijit_unload},
             {"nonsense", ijit_nonsense},
             {"claim", claim},
             {"many", many},
             {"set", set},
             {"fork", split},
             {"sleep", pause_for},
             {"shell", shell},
             {"pid", show}};

int main(int count, char **arguments) {
  memory =
      mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED);
  for (int i = 1; i < count; i++) {
    char *words[5] = {0};
    for (size_t j = 0; j < 4; j++) words[j] = strsep(&arguments[i], ",");
    size_t step = 0;
    while (strcmp(steps[step].name, words[0]) != 0) EXPECT(++step < sizeof steps / sizeof *steps);
    steps[step].take(words + 1);
  }
  return 0;
}
