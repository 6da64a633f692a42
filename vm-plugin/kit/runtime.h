/* The VM's own machine code: finding the library or program that holds it, reading that file's
 * symbols, and marking parts of it so that their time counts as the interpreter's, the collector's
 * and so on.
 *
 * Get a `struct runtime_library` from runtime_at or runtime_search, mark it any number of times,
 * and call runtime_report once. None of this is for the signal handler. runtime_search and
 * runtime_load_count take the loader's lock: call them from `upkeep` or `preload`, or with one of
 * host.h's locks, so that no fork inherits it. In a child that was forked from several threads they
 * find nothing. */
#pragma once

#include "protocol/stream/records.h"

#include <elf.h>

/* It is valid for as long as the library stays loaded. */
struct runtime_library {
  uint64_t start, end;
  uint64_t bias;    /* the address in memory less the address in the file */
  const char *path; /* empty for the program */
  const Elf64_Phdr *segments;
  size_t segment_count;
  uint64_t thread_data; /* from runtime_search only: the caller's thread-local block, or 0 */
  struct buffer marks;  /* the RECORD_SYMBOLs that runtime_report will send */
};

/* Loops over the loaded segments whose permissions are exactly `flags`, such as PF_R | PF_X. */
#define FOR_SEGMENTS(library, segment, flags)                                                      \
  for (const Elf64_Phdr *(segment) = (library)->segments;                                          \
       (segment) < (library)->segments + (library)->segment_count; (segment)++)                    \
    if ((segment)->p_type == PT_LOAD && (segment)->p_flags == (flags))

/* The exported function or variable of that name, or NULL. It leaves nothing for dlerror. */
void *runtime_symbol(const char *name);

/* Finds the library that holds `address`. */
bool runtime_at(uint64_t address, struct runtime_library *library);

/* Finds the first loaded library for which `matches` returns true. */
bool runtime_search(bool (*matches)(struct runtime_library *library),
                    struct runtime_library *library);

/* Goes up whenever a library is loaded, and so tells when a search is worth repeating. */
uint64_t runtime_load_count(void);

/* For a search that is repeated: whether a library may have been loaded that the last one missed.
 * Start `counts` from zeros. */
bool runtime_has_new_libraries(uint64_t counts[static 2]);

/* An entry of the library's dynamic section, such as DT_RELASZ or DT_SYMTAB; 0 if it has none. */
uint64_t runtime_dynamic_value(const struct runtime_library *library, int64_t tag);
const void *runtime_dynamic_table(const struct runtime_library *library, int64_t tag);

/* The bounds of the function that holds `address`, from the unwind table. */
bool runtime_function_bounds(uint64_t address, uint64_t *start, uint64_t *end);

/* These visit each function or variable in the symbol table of the library's file, static ones
 * included unless it is stripped. They map the file, so they are for use once. */
typedef void runtime_visitor(void *context, const char *name, uint64_t start, uint64_t size);
void runtime_each_function(const struct runtime_library *library, runtime_visitor *visit,
                           void *context);
void runtime_each_variable(const struct runtime_library *library, runtime_visitor *visit,
                           void *context);

/* Gives a range a category, and a name unless that is empty. See `struct record_symbol`. */
void runtime_mark(struct runtime_library *library, struct record_symbol symbol, const char *name);

/* Gives the whole library CATEGORY_RUNTIME. A narrower mark wins over it. */
void runtime_mark_whole(struct runtime_library *library);

/* Sends the marks and frees them. Later streams get this library's latest report. */
void runtime_report(struct runtime_library *library);

/* Gives the whole library a category, and reports it. */
void runtime_report_whole(struct runtime_library *library, enum category category);

/* For a host that knows no more: sets the property "vm", and marks and reports the whole library
 * that holds `inside`. */
void runtime_name_vm(const char *name, const void *inside);
