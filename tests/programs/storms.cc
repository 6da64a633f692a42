// Threads that keep hold of the locks that a careless signal handler would need.
#include "scenario.h"

#include <dlfcn.h>
#include <link.h>
#include <stdexcept>

static int count_object(dl_phdr_info *, size_t, void *count) {
  ++*static_cast<int *>(count);
  return 0;
}

static void allocate() {
  void *volatile block = malloc(static_cast<size_t>(random() % 100000));
  free(block);
}

static void load() {
  void *library = dlopen("libz.so.1", RTLD_NOW);
  EXPECT(library && dlsym(library, "crc32") && dlclose(library) == 0);
}

static void list_libraries() {
  int count = 0;
  dl_iterate_phdr(count_object, &count);
  EXPECT(count > 2);
}

static void throw_and_catch() {
  try {
    throw std::runtime_error("storm");
  } catch (const std::exception &error) {
    EXPECT(strcmp(error.what(), "storm") == 0);
  }
}

static void *repeat(void *action) {
  while (cpu_seconds() < 0.3) reinterpret_cast<void (*)()>(action)();
  return nullptr;
}

int main() {
  void (*actions[])() = {allocate, load, list_libraries, throw_and_catch};
  pthread_t threads[4];
  for (int i = 0; i < 4; i++)
    threads[i] = start_thread(repeat, reinterpret_cast<void *>(actions[i]));
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
}
