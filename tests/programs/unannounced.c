/* Runs PCRE2's JIT, which announces nothing. Each argument is a step:
 *
 *   compile LETTER   a pattern in place of the last; they differ only in that letter
 *   list NAME        gives it a line in the perf map, which is written at exit
 *   match SECONDS    of CPU time          sleep SECONDS
 *   wait             says "ready", and reads its input to the end
 *   _exit            as the last step: ends that way, right after writing the map
 *   beside TEXT      runs a loop that has this data before it, after it and behind a call */
#include "scenario.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <sys/mman.h>

enum { SUBJECT_SIZE = 1 << 14 };

static pcre2_code *pattern;
static char map[4096];

/* PCRE2 has no call for this. A pattern begins with three words for its allocator, one for its
 * tables, and a pointer to the entries of its machine code. */
static char *machine_code(void) { return *((char ***)pattern)[4]; }

static void compile(const char *letter) {
  char text[32], *before = pattern ? machine_code() : NULL;
  int error;
  PCRE2_SIZE offset;
  snprintf(text, sizeof text, "(?:[a-m]%c|[a-z])+\\d", *letter);
  pcre2_code_free(pattern);
  pattern = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
  EXPECT(pattern && pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE) == 0);
  EXPECT(!before || machine_code() == before);
}

static void list(const char *name) {
  size_t size = 0;
  EXPECT(pcre2_pattern_info(pattern, PCRE2_INFO_JITSIZE, &size) == 0);
  snprintf(map + strlen(map), sizeof map - strlen(map), "%p %zx %s\n", machine_code(), size, name);
}

SEPARATE static void match(const char *seconds) {
  static unsigned char subject[SUBJECT_SIZE];
  for (size_t i = 0; i < sizeof subject; i++) subject[i] = i % 32 ? 'a' + i * i % 26 : ' ';
  pcre2_match_data *data = pcre2_match_data_create(2, NULL);
  for (double end = cpu_seconds() + strtod(seconds, NULL); cpu_seconds() < end;)
    EXPECT(pcre2_jit_match(pattern, subject, sizeof subject, 0, 0, data, NULL) ==
           PCRE2_ERROR_NOMATCH);
  pcre2_match_data_free(data);
}

static void beside(const char *text) {
  enum { ROOM = 64 };
  static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, /* loop: dec rdi; jnz loop */
                                       0xe8, ROOM, 0,    0,    0};   /* call over the data */
  static const unsigned char leave[] = {0x58, 0xc3};                 /* pop rax; ret */
  char *page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(page != MAP_FAILED && strlen(text) < ROOM);
  char *after_call = mempcpy(page + ROOM, loop, sizeof loop);
  char *after_return = mempcpy(after_call + ROOM, leave, sizeof leave);
  memcpy(page + ROOM - strlen(text), text, strlen(text));
  memcpy(after_call, text, strlen(text) + 1);
  memcpy(after_return, text, strlen(text) + 1);
  for (double end = cpu_seconds() + 0.15; cpu_seconds() < end; page[0]++)
    ((void (*)(long))(page + ROOM))(100000);
}

static void write_map(void) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE *file = fopen(path, "w");
  EXPECT(file && fputs(map, file) >= 0 && fclose(file) == 0);
}

int main(int count, char **words) {
  for (char **word = words + 1; word < words + count; word++) {
    const char *step = *word;
    if (!strcmp(step, "compile")) compile(*++word);
    if (!strcmp(step, "list")) list(*++word);
    if (!strcmp(step, "match")) match(*++word);
    if (!strcmp(step, "beside")) beside(*++word);
    if (!strcmp(step, "sleep")) usleep((useconds_t)(strtod(*++word, NULL) * 1e6));
    if (strcmp(step, "wait") != 0) continue;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) continue;
  }
  if (*map) write_map();
  printf("%d\n", getpid());
  fflush(stdout);
  if (strcmp(words[count - 1], "_exit") == 0) _exit(0);
  return 0;
}
