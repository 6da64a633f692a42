/* luajit_embedder THREADS STATES CODE: each thread runs CODE in so many Lua states, one after
 * another, with its own number as the argument. The main thread works in C meanwhile. With -DUNSEEN
 * it opens LuaJIT's libraries one by one, and with -DOWN_ALLOCATOR it calls lua_newstate. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS_MAX = 16 };

#ifdef CONSTANTS
const char come_before_luajits[CONSTANTS] = {1};
#endif

static const char *code;
static long state_count;
static _Atomic long running;
static volatile double sink;

__attribute__((noinline)) static void work_in_c(void) {
  for (int i = 0; i < 20000; i++) sink = sink / 3 + i;
}

static int host_function(lua_State *L) {
  work_in_c();
  lua_pushnumber(L, sink);
  return 1;
}

#ifdef OWN_ALLOCATOR
static void *allocate(void *context, void *block, size_t old_size, size_t size) {
  (void)context, (void)old_size;
  if (size) return realloc(block, size);
  free(block);
  return NULL;
}
#define luaL_newstate() lua_newstate(allocate, NULL)
#endif

static void open_libraries(lua_State *L) {
#ifdef UNSEEN
  lua_cpcall(L, luaopen_base, NULL);
  lua_cpcall(L, luaopen_jit, NULL);
  lua_cpcall(L, luaopen_package, NULL);
  lua_cpcall(L, luaopen_string, NULL);
  lua_cpcall(L, luaopen_io, NULL);
  lua_cpcall(L, luaopen_os, NULL);
#else
  luaL_openlibs(L);
#endif
  lua_register(L, "host_function", host_function);
}

static void *run_states(void *number) {
  pthread_setname_np(pthread_self(), "states");
  for (long i = 0; i < state_count; i++) {
    lua_State *L = luaL_newstate();
    open_libraries(L);
    int failed = luaL_loadstring(L, code);
    if (!failed) {
      lua_pushinteger(L, (lua_Integer)(intptr_t)number);
      failed = lua_pcall(L, 1, 0, 0);
    }
    if (failed) {
      (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
      exit(1);
    }
    lua_close(L);
  }
  running--;
  return NULL;
}

int main(int count, char **arguments) {
  long thread_count = count == 4 ? strtol(arguments[1], NULL, 10) : 0;
  if (thread_count < 1 || thread_count > THREADS_MAX) return 2;
  state_count = strtol(arguments[2], NULL, 10);
  code = arguments[3];
  running = thread_count;
  pthread_t threads[THREADS_MAX];
  for (long i = 0; i < thread_count; i++) pthread_create(&threads[i], NULL, run_states, (void *)i);
  while (running) work_in_c();
  for (long i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
  puts("done");
  return 0;
}
