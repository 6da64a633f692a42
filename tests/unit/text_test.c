/* Users' text on its way out of the command. */
#include "protocol/base/hash.h"
#include "protocol/base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>
#include <jansson.h>

static void assert_becomes(void (*add)(struct buffer *, struct text), const char *given,
                           const char *expected) {
  struct buffer out = {0};
  add(&out, text_of(given));
  assert_string_equal(buffer_string(&out), expected);
  buffer_free(&out);
}

/* Mostly bytes that lead, continue or quote, and never NUL. */
static void make_awkward(char *text, size_t size, uint64_t seed) {
  static const char bytes[] = "a '\\\"$\n\x1b\x80\x9b\xa0\xae\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xff";
  for (size_t i = 0; i + 1 < size; i++) text[i] = bytes[hash_word(seed, i) % (sizeof bytes - 1)];
  text[size - 1] = '\0';
}

static void spells_out_what_a_terminal_would_obey(void **state) {
  (void)state;
  assert_becomes(text_add_visible, "é漢😀", "é漢😀");
  assert_becomes(text_add_visible, "\x1b[m\n\xc2\x9b\xe2\x80\xa8", "\\x1b[m\\n\\u009b\\u2028");
  assert_becomes(text_add_visible, "a\tb", "a   b");
  assert_becomes(text_add_visible, "\xc0\x9b\xed\xa0\x80\xe2\x80",
                 "\\xc0\\x9b\\xed\\xa0\\x80\\xe2\\x80");
  assert_becomes(text_add_valid, "a\xff\x1b", "a\uFFFD\x1b");
}

static void agrees_with_jansson_on_what_is_valid(void **state) {
  (void)state;
  for (uint64_t seed = 0; seed < 200000; seed++) {
    char text[5];
    struct buffer out = {0};
    make_awkward(text, sizeof text, seed << 8);
    text_add_valid(&out, text_of(text));
    json_t *given = json_string(text), *made = json_string(buffer_string(&out));
    assert_non_null(made);
    assert_int_equal(given != NULL, strcmp(text, out.data) == 0);
    json_decref(given);
    json_decref(made);
    buffer_free(&out);
  }
}

static void a_shell_reads_quoted_words_back(void **state) {
  (void)state;
  for (uint64_t seed = 0; seed < 100; seed++) {
    char word[8], read_back[16] = "";
    struct buffer script = {0}, command = {0};
    make_awkward(word, 1 + seed % sizeof word, seed << 8);
    buffer_add_string(&script, "printf %s ");
    text_add_quoted(&script, word);
    buffer_add_string(&command, "bash -c ");
    text_add_quoted(&command, buffer_string(&script));
    FILE *shell = popen(buffer_string(&command), "r");
    assert_int_equal(fread(read_back, 1, sizeof read_back - 1, shell), strlen(word));
    assert_int_equal(pclose(shell), 0);
    assert_string_equal(read_back, word);
    buffer_free(&script);
    buffer_free(&command);
  }
}

static void cuts_by_columns(void **state) {
  (void)state;
  struct text text = text_of("e\u0301漢字x");
  assert_int_equal(text_width(text), 6);
  assert_int_equal(text_head(text, 4).size, strlen("e\u0301漢"));
  assert_string_equal(text_tail(text, 4).data, "字x");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(spells_out_what_a_terminal_would_obey),
                                     cmocka_unit_test(agrees_with_jansson_on_what_is_valid),
                                     cmocka_unit_test(a_shell_reads_quoted_words_back),
                                     cmocka_unit_test(cuts_by_columns)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
