/* A program that exports functions named as those of SQLite, zlib and libffi, and then opens a
 * view. None of its functions may be called by us, and it must go on finding its own. */
#include "scenario.h"

#include <dlfcn.h>
#include <vmscope.h>

#define OWN(name)                                                                                  \
  int name(void);                                                                                  \
  int name(void) { abort(); }                                                                      \
  int name(void)
OWN(sqlite3_open_v2);
OWN(sqlite3_prepare_v2);
OWN(sqlite3_initialize);
OWN(inflate);
OWN(inflateInit_);
OWN(crc32);
OWN(ffi_prep_cif);
OWN(ffi_call);

static void *view_in_another_thread(void *unused) {
  vmscope_value arguments[2] = {{0}, {VMSCOPE_STRING, 9, {.data = "functions"}}}, rows;
  EXPECT(vmscope_call("profile", NULL, 0, &arguments[0]) == VMSCOPE_OK);
  EXPECT(vmscope_call("view", arguments, 2, &rows) == VMSCOPE_OK);
  for (size_t column = 0; vmscope_rows_column_name(rows.as.rows, column); column++)
    if (strcmp(vmscope_rows_column_name(rows.as.rows, column), "name") == 0)
      puts(vmscope_rows_value(rows.as.rows, 0, column).as.data);
  vmscope_rows_free(rows.as.rows);
  return unused;
}

int main(void) {
  EXPECT(vmscope_start(NULL) == VMSCOPE_OK);
  work(0.2);
  EXPECT(vmscope_stop() == VMSCOPE_OK);
  pthread_join(start_thread(view_in_another_thread, NULL), NULL);
  pthread_join(start_thread(view_in_another_thread, NULL), NULL);

  EXPECT(!dlsym(RTLD_DEFAULT, "sqlite3_step") &&
         !dlopen("libsqlite3.so.0", RTLD_NOW | RTLD_NOLOAD));
  /* SQLite refuses to be configured once it is in use. */
  void *sqlite = dlopen("libsqlite3.so.0", RTLD_NOW | RTLD_DEEPBIND);
  enum { SINGLE_THREAD = 1 };
  EXPECT(sqlite && ((int (*)(int, ...))dlsym(sqlite, "sqlite3_config"))(SINGLE_THREAD) == 0);
  return 0;
}
