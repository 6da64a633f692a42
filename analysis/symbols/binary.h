/* One library, program or vDSO, as every process that loaded it sees it: which function lies at an
 * address, its bytes and its source. Addresses are those in the file. Not thread-safe.
 *
 * Only a file with the recorded build id or checksum is read, and each part of it only when it is
 * first needed. The file stays open from binary_locate to binary_destroy. */
#pragma once

#include "analysis/symbols/downloads.h"
#include "analysis/symbols/lines.h"
#include "protocol/stream/records.h"

enum { BINARY_MAX_SOURCE_SIZE = 16 << 20 };

struct binary;

/* What a `struct record_library` says. Everything is copied. */
struct binary_identity {
  struct text path, build_id, image;
  uint64_t checksum;
};

/* A function, or code that nothing names. The pieces of one binary do not overlap. */
struct native_piece {
  uint64_t start, end;
  const char *name; /* valid until the next call that finds a name */
  enum category category;
  bool allocates;
  bool named;          /* else its name is that of the binary, plus its start */
  bool has_guest_name; /* its name is a SYMBOL_GUEST_NAME */
  bool demangled;      /* its name is of C++ or Rust */
  bool executable;     /* it is known to be code */
  const char *purpose; /* of unnamed code, as its host gave it; or NULL */
  const char *import;  /* of a PLT entry, the function that it leads to; else NULL */
};

/* Returns NULL when out of memory. */
struct binary *binary_create(const struct binary_identity *identity);
void binary_destroy(struct binary *binary);

/* Looks for the file, unless it has been found: at its path, then through process `pid`, which has
 * it mapped at `address`. */
void binary_locate(struct binary *binary, uint32_t pid, uint64_t address);

const char *binary_name(const struct binary *binary); /* the last part of its path */
const char *binary_path(const struct binary *binary);
struct text binary_build_id(const struct binary *binary);

/* The package of this machine that has its debug symbols, or "". The first call is slow. */
const char *binary_debug_package(struct binary *binary);

/* Why there are no names or bytes; NULL if there are, or before binary_locate. */
const char *binary_problem(const struct binary *binary);

/* Of its debug information, the first thing that was needed and could not be read; or empty. */
struct text binary_debug_problem(const struct binary *binary);

/* Memory ran out at some point, so answers since then may have gaps. */
bool binary_failed(const struct binary *binary);

/* Adds a RECORD_SYMBOL whose address is that in the file. */
void binary_add_symbol(struct binary *binary, const struct record_symbol *symbol, struct text name);

/* Changes whenever binary_piece may give other answers than before. */
uint64_t binary_revision(const struct binary *binary);

/* Without a file or a host's symbol, every address is a piece of its own. */
struct native_piece binary_piece(struct binary *binary, uint64_t address);

/* The name of the variable or GOT slot at `address`, valid as a piece's is, or NULL. For a slot,
 * `import` receives the name of what it points to, and else NULL. */
const char *binary_data_name(struct binary *binary, uint64_t address, const char **import);

/* Whether only its .debug_frame tells how to get from `address` to the caller. */
bool binary_needs_debug_frame(struct binary *binary, uint64_t address);

/* Whether it exports the function `name`. `address` receives 0 if that is chosen at load time. */
bool binary_exports(struct binary *binary, const char *name, uint64_t *address);

/* Appends a piece's bytes, if they can be read. */
bool binary_read(struct binary *binary, const struct native_piece *piece, struct buffer *bytes);

/* Appends the bytes of code or data at an address, if the file has them all. */
bool binary_read_at(const struct binary *binary, uint64_t address, uint64_t size,
                    struct buffer *bytes);

/* NULL if the file has not been found. */
struct debug_info *binary_debug_info(struct binary *binary);

/* Asks for the debug files that this machine lacks, and takes in those that have come. Returns true
 * while one is on its way. */
bool binary_awaits(struct binary *binary, struct downloads *downloads);

/* Its DWARF, or NULL. DWARF that takes long to open is opened only `at_any_cost`. */
struct lines *binary_lines(struct binary *binary, bool at_any_cost);

/* Reads the source file at `path`, unless it is newer than the binary or too large. */
bool binary_read_source(const struct binary *binary, const char *path, struct buffer *content);
