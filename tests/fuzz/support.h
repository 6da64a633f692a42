/* What the fuzz targets share. Each writes its own seeds when it starts, so no corpus is kept. */
#pragma once

#include "protocol/primitives/analysis.h"

/* libFuzzer's entry point, and what each target does once before: make its seeds. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void fuzz_prepare(void);

/* Aborts, with the last error, unless `condition` holds. */
#define REQUIRE(condition) fuzz_require(condition, #condition)
void fuzz_require(bool holds, const char *text);

/* Adds an input to the folder that FUZZ_SEEDS names, if it names one. */
void fuzz_add_seed(const void *data, size_t size);

/* A file of this process's own, which is removed at exit. */
const char *fuzz_scratch_path(void);
void fuzz_write_file(const char *path, const void *data, size_t size);

/* A record_supplier over a `struct text` of records that lie end to end. */
vmscope_status fuzz_supply(void *bytes, record_visitor *visit, void *context);

/* Shows a view as the command would, and requires that no control character comes out. Returns its
 * rows, or NULL if it was refused. */
vmscope_rows *fuzz_show(int64_t profile, const char *query);

/* Shows every view, and the views that the first keys of each lead to. */
void fuzz_explore(int64_t profile);

/* A sound stream with every kind of record, the profile built from it, and that profile's file. */
struct text example_stream(void);
int64_t example_profile(void);
struct text example_file(void);
