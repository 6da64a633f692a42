/* What reading a process's generated code has shown. Each answer takes system calls and decoding,
 * and is needed for most frames of most samples, so it is kept for a short time. */
#pragma once

#include "analysis/machine/way_out.h"

enum { KNOWN_WAYS = 512, KNOWN_ADDRESSES = 2048 };

enum address_kind { ADDRESS_UNREADABLE, ADDRESS_AFTER_CALL, ADDRESS_OTHER };

/* Start from zeros. */
struct known_code {
  struct known_way {
    uint64_t read_key, bytes_key;
    struct way_out way;
  } ways[KNOWN_WAYS];
  struct known_address {
    uint64_t key;
    enum address_kind kind;
  } addresses[KNOWN_ADDRESSES];
};

/* As way_out_ahead. `time` is the sample's. */
struct way_out known_code_way_out(struct known_code *known, const struct code_reader *code,
                                  uint64_t time, uint64_t pc, bool is_interrupted);

enum address_kind known_code_address_kind(struct known_code *known, const struct code_reader *code,
                                          uint64_t time, uint64_t address);
