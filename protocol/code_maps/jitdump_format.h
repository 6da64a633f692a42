/* The layout of a jitdump, as Linux's tools/perf/Documentation/jitdump-specification.txt has it. */
#pragma once

#include <elf.h>
#include <stdint.h>

enum { DUMP_MAGIC = 0x4A695444, DUMP_VERSION = 1, DUMP_MACHINE = EM_X86_64, DUMP_OWN_CLOCK = 1 };
enum { DUMP_LOAD, DUMP_MOVE, DUMP_LINES, DUMP_CLOSE, DUMP_UNWINDING };

/* V8 and LLVM add this to the address of each line: the size that the header of perf's ELF files
 * once had. Nothing in a dump says so. */
enum { DUMP_LINE_BIAS = 0x40 };

struct dump_header {
  uint32_t magic, version, size, machine, unused, pid;
  uint64_t time, flags;
};

struct dump_prefix {
  uint32_t kind, size;
  uint64_t time;
};

/* Followed by the name, a NUL, and the code. */
struct dump_load {
  struct dump_prefix prefix;
  uint32_t pid, tid;
  uint64_t mapped_at, address, size, index;
};

struct dump_move {
  struct dump_prefix prefix;
  uint32_t pid, tid;
  uint64_t mapped_at, old_address, address, size, index;
};

/* Comes before its load. Followed by `count` times a dump_line, a file's name and a NUL. */
struct dump_lines {
  struct dump_prefix prefix;
  uint64_t address, count;
};

/* Comes before its load. Followed by `size` bytes: an .eh_frame, and its index. They are written as
 * if they followed the code, at the next multiple of DUMP_UNWINDING_ALIGNMENT bytes. */
struct dump_unwinding {
  struct dump_prefix prefix;
  uint64_t size, index_size, mapped_size;
};

enum { DUMP_UNWINDING_ALIGNMENT = 8 };

struct dump_line {
  uint64_t address;
  uint32_t line, column;
};
