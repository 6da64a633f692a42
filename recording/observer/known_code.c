#include "recording/observer/known_code.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"

/* Bytes are read again after a twentieth of a second, and the same bytes followed again after a
 * second, since what they lead to may have changed. */
enum { READS_A_SECOND = 20 };

static uint64_t read_key(uint64_t place, uint64_t time) {
  return hash_word(place, time / (SECOND / READS_A_SECOND));
}

struct way_out known_code_way_out(struct known_code *known, const struct code_reader *code,
                                  uint64_t time, uint64_t pc, bool is_interrupted) {
  uint64_t place = hash_word(is_interrupted, 2 * pc), bytes[2] = {0};
  struct known_way *entry = &known->ways[place % KNOWN_WAYS];
  if (entry->read_key == read_key(place, time)) return entry->way;
  code->read(code->context, pc, bytes, sizeof bytes);
  uint64_t bytes_key = hash_bytes(hash_word(place, time / SECOND), bytes, sizeof bytes);
  if (entry->bytes_key != bytes_key) entry->way = way_out_ahead(code, pc, is_interrupted);
  entry->read_key = read_key(place, time);
  entry->bytes_key = bytes_key;
  return entry->way;
}

static enum address_kind read_kind(const struct code_reader *code, uint64_t address) {
  char byte;
  if (way_out_follows_call(code, address)) return ADDRESS_AFTER_CALL;
  return code->read(code->context, address - 1, &byte, 1) ? ADDRESS_OTHER : ADDRESS_UNREADABLE;
}

enum address_kind known_code_address_kind(struct known_code *known, const struct code_reader *code,
                                          uint64_t time, uint64_t address) {
  uint64_t place = hash_word(0, address), key = read_key(place, time);
  struct known_address *entry = &known->addresses[place % KNOWN_ADDRESSES];
  if (entry->key != key) *entry = (struct known_address){key, read_kind(code, address)};
  return entry->kind;
}
