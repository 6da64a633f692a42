/* vmscope: a sampling profiler that lives inside a VM.
 *
 * This is the whole public C interface. A VM's author needs the first two parts: start and stop
 * sampling, and report generated code. A guest-language binding needs the third: call any primitive
 * by name and read the rows it returns. docs/hosting.md and docs/protocol.md are the manual.
 *
 * Every function may be called from any thread, but not from a signal handler. None exits, prints
 * or aborts. Pointers passed in are only read during the call.
 */
#ifndef VMSCOPE_H
#define VMSCOPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define VMSCOPE_VERSION "0.1.0"

typedef enum {
  VMSCOPE_OK = 0,
  VMSCOPE_INVALID = 1,   /* a wrong argument or option */
  VMSCOPE_NOT_FOUND = 2, /* a name, key or handle that matches nothing */
  VMSCOPE_AMBIGUOUS = 3, /* a name that matches several things */
  VMSCOPE_BAD_FILE = 4,  /* not a profile, a damaged one, or one from a newer version */
  VMSCOPE_NO_MEMORY = 5,
  VMSCOPE_SYSTEM = 6 /* the operating system refused */
} vmscope_status;

/* Why this thread's latest failed call failed. Valid until its next call. Never NULL. */
const char *vmscope_error(void);

/* ---- Sampling ---- */

/* Starts sampling all threads, or goes on after vmscope_stop, and returns at once. `options` is
 * NULL or a query such as "rate=2000&mode=wall". */
vmscope_status vmscope_start(const char *options);

/* Pauses sampling and keeps the samples. Calling it before the process ends is optional. */
vmscope_status vmscope_stop(void);

/* Discards the samples taken so far. */
vmscope_status vmscope_clear(void);

/* Writes what has been sampled to a profile file. Replaces a profile, unless that is read-only or
 * being recorded, and no other kind of file. */
vmscope_status vmscope_save(const char *path);

/* ---- Reporting generated code ---- */

typedef enum {
  VMSCOPE_REGION_PROLOG = 1, /* runs once per entry: a prolog, a trace head */
  VMSCOPE_REGION_BODY = 2,
  VMSCOPE_REGION_LOOP = 3,
  VMSCOPE_REGION_EXIT = 4 /* an epilog, exit stubs */
} vmscope_region_kind;

/* A part of some code that gets its own subtotal. It ends where the next begins. */
typedef struct {
  uint32_t offset;
  uint32_t kind; /* a vmscope_region_kind */
} vmscope_region;

/* The source line of the instructions from `offset` up to the next entry's. */
typedef struct {
  uint32_t offset;
  uint32_t line;
} vmscope_line;

/* The frame from `offset` up to the next entry's, in code that keeps no frame pointer. */
typedef struct {
  uint32_t offset;
  uint32_t size; /* the bytes from the stack pointer up to the return address: 0 on entry */
  uint32_t
      saved_fp; /* how far below that address the caller's rbp is saved; 0 while it is in rbp */
} vmscope_frame;

enum {
  /* Between its prolog and its epilogs, rbp points to the caller's rbp and the return address. */
  VMSCOPE_KEEPS_FRAME_POINTER = 1
};

/* One piece of generated code. Only the first four fields are required; leave the rest zero. */
typedef struct {
  size_t struct_size; /* sizeof(vmscope_code) */
  const char *name;
  const void *address; /* the bytes are copied from here */
  size_t size;
  const char *file;              /* where in the source it begins */
  uint32_t line;                 /* counted from 1 */
  uint64_t parent;               /* the id of the code that it branches off */
  uint64_t time;                 /* for a late report: CLOCK_MONOTONIC ns when it became runnable */
  const vmscope_region *regions; /* by ascending offset */
  size_t region_count;
  const vmscope_line *lines; /* by ascending offset, all in `file` */
  size_t line_count;

  /* How its frames unwind. Say it in one of these three ways, or leave it to be worked out. */
  uint64_t flags;              /* VMSCOPE_KEEPS_FRAME_POINTER */
  const vmscope_frame *frames; /* by ascending offset */
  size_t frame_count;
  const void *eh_frame; /* CIEs and FDEs, as for __register_frame */
  size_t eh_frame_size;
} vmscope_code;

/* Reports code before it first runs, whether or not sampling is on. It replaces any code that it
 * overlaps. `id`, which may be NULL, receives a nonzero number that is never used again. */
vmscope_status vmscope_code_add(const vmscope_code *code, uint64_t *id);

/* The code now starts at `address`. It stays one piece of code in every view. */
vmscope_status vmscope_code_move(uint64_t id, const void *address);

/* The code was patched in place: its bytes are copied again. */
vmscope_status vmscope_code_change(uint64_t id);

/* The code will not run again. Its memory may already be gone. */
vmscope_status vmscope_code_remove(uint64_t id);

/* ---- Primitives ---- */

/* A table that a primitive returned. It is a copy: it outlives the profile that it came from. */
typedef struct vmscope_rows vmscope_rows;

typedef enum {
  VMSCOPE_NOTHING = 0, /* no result, or a cell whose value is not known */
  VMSCOPE_INTEGER = 1,
  VMSCOPE_DOUBLE = 2,
  VMSCOPE_STRING = 3, /* ends in NUL; users' text, so maybe invalid UTF-8 or control characters */
  VMSCOPE_BYTES = 4,
  VMSCOPE_ROWS = 5
} vmscope_type;

typedef struct {
  vmscope_type type;
  size_t size; /* of a string or bytes */
  union {
    int64_t integer;
    double real;
    const char *data; /* a string or bytes */
    vmscope_rows *rows;
  } as;
} vmscope_value;

/* Calls the primitive `name`; the primitive "primitives" lists them all. If `result` comes back
 * holding rows, the caller frees them. */
vmscope_status vmscope_call(const char *name, const vmscope_value *arguments, size_t count,
                            vmscope_value *result);

/* Whatever these return belongs to `rows`. An index out of range gives NULL or VMSCOPE_NOTHING. */
size_t vmscope_rows_count(const vmscope_rows *rows);
vmscope_value vmscope_rows_value(const vmscope_rows *rows, size_t row, size_t column);
const char *vmscope_rows_column_name(const vmscope_rows *rows, size_t column);
const char *vmscope_rows_column_style(const vmscope_rows *rows, size_t column);
const char *vmscope_rows_title(const vmscope_rows *rows);
const char *vmscope_rows_note(const vmscope_rows *rows, size_t index);
void vmscope_rows_free(vmscope_rows *rows);

/* For the entry modules that ship with vmscope: the private entry points of the built-in host
 * `name`, or NULL. */
const void *vmscope_host(const char *name);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
