/* Parses a jitdump, the file that a JIT writes for `perf inject`, a record at a time. Start from
 * {0}. The bytes are not trusted, and may end anywhere. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/code_maps/jitdump_format.h"
#include "protocol/code_maps/load.h"

/* LLVM keeps its dumps in folders with such a name. */
#define JITDUMP_LLVM_FOLDER "/llvm-IR-jit-"

struct jitdump {
  bool has_header, has_own_clock;
  bool shifts_lines; /* by DUMP_LINE_BIAS. The caller may set it; a line table can overrule that */
  uint32_t pid;      /* as the header has it */
  struct dump_load last_load;
  struct buffer debug_record; /* waits for the load that it describes */
  struct buffer eh_frame;     /* waits for the next load */
  struct buffer lines;
};

enum jitdump_kind {
  JITDUMP_INCOMPLETE, /* `size` bytes are needed, and fewer were given */
  JITDUMP_NOTHING,    /* the header, lines for a later load, or what we have no use for */
  JITDUMP_LOAD,
  JITDUMP_MOVE, /* from `old_address` to the address of `load`, which also has time, size and pid */
  JITDUMP_CLOSE,
  JITDUMP_DAMAGED, /* this record makes no sense, but the next may */
  JITDUMP_TOO_BIG, /* and `size` may be more than was given */
  JITDUMP_BROKEN   /* nothing more can be read, because of `problem` */
};

struct jitdump_record {
  enum jitdump_kind kind;
  size_t size;
  struct load load; /* points into the bytes and the parser, until the next call */
  uint64_t old_address;
  size_t lines_size;   /* of the record that its lines came from */
  bool has_lost_lines; /* the load's line table made no sense */
  const char *problem; /* with JITDUMP_INCOMPLETE, if not NULL: what is wrong if no more comes */
};

/* Reads the record at the start of `bytes`. The next begins `size` bytes further on. */
struct jitdump_record jitdump_next(struct jitdump *dump, struct text bytes);

/* Has the load that was read last keep its lines and its unwinding data, to be read again. */
void jitdump_unread(struct jitdump *dump, const struct jitdump_record *record);

/* Also makes it ready for another file. */
void jitdump_free(struct jitdump *dump);
