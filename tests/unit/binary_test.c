/* Reading ELF files: the names that a user expects, and no harm from a damaged file. */
#include "analysis/symbols/binary.h"

#include "tests/unit/scene.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

/* The file of the library that holds `function`, and the function's address in it. */
static struct buffer read_library(uintptr_t function, uint64_t *address) {
  Dl_info found;
  struct stat status;
  struct buffer image = {0};
  assert_true(dladdr((void *)function, &found));
  int file = regular_file_open(found.dli_fname, &status);
  assert_true(file >= 0);
  assert_non_null(buffer_extend(&image, (size_t)status.st_size));
  assert_int_equal(read(file, image.data, image.size), image.size);
  close(file);
  *address = function - (uintptr_t)found.dli_fbase;
  return image;
}

static struct binary *open_image(const struct buffer *image) {
  struct binary_identity identity = {
      text_of("lib.so"), text_of(NULL), {image->data, image->size}, 0};
  struct binary *binary = binary_create(&identity);
  assert_non_null(binary);
  return binary;
}

TEST(the_plain_public_alias_wins) {
  void *libc = dlopen("libc.so.6", RTLD_NOW);
  assert_non_null(libc);
  uint64_t address;
  uintptr_t base = (uintptr_t)dlsym(libc, "malloc");
  struct buffer image = read_library(base, &address);
  base -= address;
  struct binary *binary = open_image(&image);
  const char *names[] = {"malloc", "free", "read", "printf", "fopen", "pthread_mutex_lock"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    assert_string_equal(binary_piece(binary, (uintptr_t)dlsym(libc, names[i]) - base + 1).name,
                        names[i]);
  binary_destroy(binary);
  buffer_free(&image);
  dlclose(libc);
}

/* Walks every piece near `address`, and checks that they tile the code. Returns the stubs seen. */
static size_t walk(struct binary *binary, uint64_t address) {
  size_t stubs = 0;
  for (uint64_t at = 0; at < address + 4096;) {
    struct native_piece piece = binary_piece(binary, at);
    assert_true(piece.start <= at && at < piece.end);
    assert_int_equal(binary_piece(binary, piece.end - 1).start, piece.start);
    struct buffer bytes = {0};
    if (binary_read(binary, &piece, &bytes)) assert_int_equal(bytes.size, piece.end - piece.start);
    buffer_free(&bytes);
    stubs += piece.import != NULL;
    at = piece.executable ? piece.end : at + 512;
  }
  return stubs;
}

TEST(a_damaged_file_does_no_harm) {
  uint64_t address, seed = 1;
  struct buffer whole = read_library((uintptr_t)zlibVersion, &address), image = {0};
  for (int round = 0; round < 300; round++) {
    image.size = 0;
    buffer_add(&image, whole.data, whole.size);
    for (int i = 0; round > 0 && i < 40; i++) { /* the tables lie at both ends */
      size_t at = next_random(&seed, i % 2 ? 16384 : 2048);
      image.data[i % 4 == 1 ? at : image.size - 1 - at] = (char)next_random(&seed, 256);
    }
    struct binary *binary = open_image(&image);
    struct record_symbol symbol = {.address = address + 1, .flags = SYMBOL_TRIM};
    binary_add_symbol(binary, &symbol, text_of("host"));
    size_t stubs = walk(binary, address);
    uint64_t exported = 0;
    binary_exports(binary, "zlibVersion", &exported);
    if (round == 0) assert_true(stubs > 0 && exported == address);
    binary_destroy(binary);
  }
  buffer_free(&whole);
  buffer_free(&image);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_plain_public_alias_wins),
                                     cmocka_unit_test(a_damaged_file_does_no_harm)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
