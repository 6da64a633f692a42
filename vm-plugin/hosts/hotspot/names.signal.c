#include "vm-plugin/hosts/hotspot/names.h"

#include "protocol/base/fixed_writer.h"

static bool is_hex_digit(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); }

/* A hidden class, such as a lambda's, has its address after its name. That differs in each run. */
static struct text without_address(struct text name) {
  size_t at = name.size;
  while (at > 0 && is_hex_digit(name.data[at - 1])) at--;
  bool has_address =
      at > 3 && memcmp(name.data + at - 2, "0x", 2) == 0 &&
      (name.data[at - 3] == '+' || name.data[at - 3] == '.' || name.data[at - 3] == '/') &&
      name.size - at >= 8;
  return has_address ? text_cut(name, at - 3) : name;
}

/* The JVM writes a character beyond U+FFFF as two surrogates, of three bytes each. */
static void write_text(struct fixed_writer *writer, struct text text, char slash) {
  const uint8_t *at = (const uint8_t *)text.data, *end = at + text.size;
  while (at < end) {
    if (end - at >= 6 && at[0] == 0xed && at[1] >> 4 == 0xa && at[3] == 0xed && at[4] >> 4 == 0xb) {
      uint32_t high = (at[1] & 0xf) << 6 | (at[2] & 0x3f),
               low = (at[4] & 0xf) << 6 | (at[5] & 0x3f);
      fixed_write_character(writer, 0x10000 + (high << 10 | low));
      at += 6;
    } else {
      fixed_write(writer, *at == '/' ? (const void *)&slash : at, 1);
      at++;
    }
  }
}

struct text java_text_to_utf8(struct text text, char *room) {
  struct fixed_writer writer = fixed_writer_over(room, text.size);
  write_text(&writer, text, '/');
  return fixed_written(&writer);
}

void method_name(const struct method_facts *facts, struct method_name *name) {
  struct text class_name = without_address(text_cut(facts->class_name, METHOD_TEXT_MAX));
  struct fixed_writer writer = fixed_writer_over(name->room[0], sizeof name->room[0]);
  write_text(&writer, class_name, '.');
  fixed_write_string(&writer, ".");
  write_text(&writer, text_cut(facts->name, METHOD_TEXT_MAX), '/');
  name->name = fixed_written(&writer);

  struct text package = class_name, signature = text_cut(facts->signature, METHOD_TEXT_MAX);
  while (package.size && package.data[package.size - 1] != '/') package.size--;
  writer = fixed_writer_over(name->room[1], sizeof name->room[1]);
  if (facts->file.size && facts->first_line) {
    write_text(&writer, package, '/');
    write_text(&writer, text_cut(facts->file, METHOD_TEXT_MAX), '/');
  }
  name->file = fixed_written(&writer);

  uint64_t id = hash_bytes(facts->first_line, name->name.data, name->name.size);
  /* Without lines, overloads would be rows that look alike. */
  if (facts->first_line)
    id = hash_bytes(hash_word(id, facts->last_line), signature.data, signature.size);
  name->function = (struct record_function){.id = id >> (64 - FUNCTION_ID_BITS) | 1,
                                            .line = facts->first_line,
                                            .last_line = facts->last_line};
}
