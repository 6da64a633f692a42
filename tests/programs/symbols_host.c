/* Does what its arguments say, in order:
 *
 *   load PATH    opens a symbols_library.c, and prints where     unload        closes it
 *   work MS      spends that much CPU time in it                 move FROM TO  renames a file
 *   copy FROM TO overwrites a file in place                      chdir PATH
 *   generate NAME FILLER MS   writes a loop at one address, runs it, moves it and runs it again */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <vmscope.h>

enum { PAGE = 4096 };

static void check(int success, const char *what) {
  if (success) return;
  perror(what);
  exit(1);
}

static void spend(double (*work)(long), const char *milliseconds) {
  check(work != NULL, "work");
  clock_t end = clock() + strtol(milliseconds, NULL, 10) * (CLOCKS_PER_SEC / 1000);
  while (clock() < end) work(20000);
}

static void generate(const char *name, const char *filler, const char *milliseconds) {
  static unsigned char *page;
  if (!page)
    page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(page != MAP_FAILED, "mmap");
  /* shl rdi, 6; again: mov al, FILLER; dec rdi; jnz again; ret */
  unsigned char loop[] = {0x48, 0xc1, 0xe7, 6, 0xb0, filler[0], 0x48, 0xff, 0xcf, 0x75, 0xf9, 0xc3};
  vmscope_code code = {.struct_size = sizeof code, .name = name, .size = sizeof loop};
  code.address = memcpy(page, loop, sizeof loop);
  uint64_t id;
  check(vmscope_code_add(&code, &id) == VMSCOPE_OK, "vmscope_code_add");
  spend((double (*)(long))page, milliseconds);
  check(vmscope_code_move(id, memcpy(page + 64, loop, sizeof loop)) == VMSCOPE_OK, "move");
  spend((double (*)(long))(page + 64), milliseconds);
}

static void copy(const char *from, const char *to) {
  FILE *in = fopen(from, "re"), *out = fopen(to, "we");
  check(in && out, "copy");
  for (int byte; (byte = getc(in)) != EOF;) (void)putc(byte, out);
  check(fclose(in) == 0 && fclose(out) == 0, "copy");
}

int main(int count, char **words) {
  void *library = NULL;
  for (int i = 1; i < count; i++) {
    const char *word = words[i];
    if (strcmp(word, "load") == 0) {
      library = dlopen(words[++i], RTLD_NOW);
      check(library != NULL, words[i]);
      printf("%p\n", dlsym(library, "work"));
    } else if (strcmp(word, "unload") == 0) {
      check(library && dlclose(library) == 0, word);
    } else if (strcmp(word, "work") == 0) {
      spend((double (*)(long))dlsym(library, "work"), words[++i]);
    } else if (strcmp(word, "chdir") == 0) {
      check(chdir(words[++i]) == 0, word);
    } else if (strcmp(word, "move") == 0) {
      check(rename(words[i + 1], words[i + 2]) == 0, word);
      i += 2;
    } else if (strcmp(word, "copy") == 0) {
      copy(words[i + 1], words[i + 2]);
      i += 2;
    } else {
      generate(words[i + 1], words[i + 2], words[i + 3]);
      i += 3;
    }
  }
  return 0;
}
