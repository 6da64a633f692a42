/* cpython_embedder LIBRARY CODE: loads a libpython for itself alone, runs the code in it, and
 * unloads it. Built with CLAIMED, it makes the library seem to be of that release. Built with
 * SUCCESSOR, it then loads that. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#ifdef CLAIMED
const unsigned long Py_Version = CLAIMED;
#endif

__attribute__((noinline)) static int run_script(void *library, const char *code) {
  int (*run)(const char *, void *) = dlsym(library, "PyRun_SimpleStringFlags");
  return run(code, NULL) != 0;
}

int main(int count, char **arguments) {
  void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) return 2;
  void (*start)(void) = dlsym(library, "Py_Initialize"),
       (*end)(void) = dlsym(library, "Py_Finalize");
  start();
  int status = run_script(library, arguments[2]);
  end();
  dlclose(library);
#ifdef SUCCESSOR
  if (!dlopen(SUCCESSOR, RTLD_NOW)) return 2;
#endif
  for (clock_t until = clock() + CLOCKS_PER_SEC / 20; clock() < until;) continue;
  puts("ended");
  return status;
}
