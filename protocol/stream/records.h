/* The stream of records: all that the recorder learns about one process.
 *
 * A record is one of the structs below, then the tail that its comment lists, then zeros up to a
 * multiple of 8 bytes. In a tail, `text` is a 32-bit length and that many bytes, and nothing is
 * aligned. A stream never leaves its machine or release, so it has no byte order and no versions.
 *
 * A stream starts with RECORD_PROCESS and stands alone: when one begins in a forked child or after
 * a clear, whatever is still alive is reported again, with its original time. Records come roughly
 * in time order. One that describes code, a function or a label may come after the samples that
 * need it, and may come twice. Whoever reads a stream from another process must not trust it.
 */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"
#include "protocol/vmscope.h"

enum {
  RECORD_MAX_SIZE = 16 << 20, /* a larger record is never written */
  CODE_MAX_SIZE = 8 << 20,    /* the most bytes that one piece of code may have */
  SAMPLE_MAX_FRAMES = 512,
  RATE_LEAST = 1,
  RATE_DEFAULT = 1000,
  RATE_MOST = 10000
};

/* A recorder announces a thread or function again before it uses one that it announced longer ago
 * than this, in nanoseconds, so a reader may forget those that nothing refers to. */
#define ANNOUNCEMENT_LIFE UINT64_C(10000000000)

enum category {
  CATEGORY_NONE, /* in a record: no opinion */
  CATEGORY_JIT,
  CATEGORY_INTERPRETER,
  CATEGORY_GC,
  CATEGORY_COMPILER,
  CATEGORY_RUNTIME,
  CATEGORY_NATIVE,
  CATEGORY_SYSTEM,
  CATEGORY_UNKNOWN,
  CATEGORY_COUNT
};

/* NULL for CATEGORY_NONE and for a number that is no category. */
const char *category_name(unsigned category);

enum record_kind {
  RECORD_PROCESS = 1,
  RECORD_TOTALS,
  RECORD_PROPERTY,
  RECORD_NOTE,
  RECORD_THREAD,
  RECORD_LIBRARY,
  RECORD_LIBRARY_GONE,
  RECORD_SYMBOL,
  RECORD_SOURCE,
  RECORD_FUNCTION,
  RECORD_CODE,
  RECORD_CODE_MOVE,
  RECORD_CODE_CHANGE,
  RECORD_CODE_REMOVE,
  RECORD_EVENT,
  RECORD_LABELS,
  RECORD_SAMPLE,
  RECORD_SNIPPET, /* see snippet.h */
  RECORD_CLEAR    /* a bare header: discard this process's samples from before its time */
};

struct record {
  uint32_t size; /* of the whole record */
  uint32_t kind;
  uint64_t time;
};

/* Tail: text name, text command line. */
struct record_process {
  struct record header;
  uint32_t pid, parent_pid;
  uint64_t real_time; /* CLOCK_REALTIME at the header's time */
  /* As the reader numbers them, if it is in another pid namespace; else 0. Tids stay as they are.
   */
  uint32_t outer_pid, outer_parent_pid;
};

enum mode { MODE_CPU, MODE_WALL };
enum trigger { TRIGGER_THREAD = 1, TRIGGER_PERF = 2, TRIGGER_TIMER = 4 };

/* The names of a set of them, or NULL for none. */
static inline const char *trigger_names(uint64_t triggers) {
  static const char *const names[] = {
      NULL,    "thread",        "perf",        "thread, perf",
      "timer", "thread, timer", "perf, timer", "thread, perf, timer"};
  return names[triggers % (sizeof names / sizeof *names)];
}

/* Running totals since the stream began. RECORD_CLEAR does not reset them. */
struct totals {
  uint64_t rate;         /* asked for, in Hz; 0 if sampling never started */
  uint64_t mode;         /* an enum mode */
  uint64_t triggers;     /* the enum trigger bits of those that ran */
  uint64_t taken;        /* samples, including those lost */
  uint64_t lost;         /* samples for which there was no room */
  uint64_t lost_records; /* other records for which there was no room */
  uint64_t discarded;    /* samples dropped on request before they reached the reader */
  uint64_t elapsed;      /* wall time with sampling on */
  uint64_t cpu;          /* the program's CPU time in that time, without the viewer's and ours */
  uint64_t seen;         /* the part of `cpu` that the samples taken stand for */
  uint64_t cost;         /* our CPU time inside the process */
};

/* Replaces the earlier totals. */
struct record_totals {
  struct record header;
  struct totals totals;
};

/* RECORD_PROPERTY, a fact for `info` such as vm or exact_lines, and RECORD_NOTE, a sentence that
 * every report must show, are a bare header with the tail: text key, text value. A later one with
 * the same key replaces the earlier, and an empty value withdraws it. */

/* Tail: text name. */
struct record_thread {
  struct record header;
  uint32_t tid;
  uint32_t renamed; /* 0: a new thread, even if the tid was used before */
};

enum { LIBRARY_CHECKSUM_SPAN = 256 << 10 };

/* A loaded library, the program or the vDSO. From its time on it replaces whatever it overlaps,
 * unless that is the same file at the same address. A library is reported before its first sample.
 * Tail: text path, text build id, text ELF image (only of the vDSO). */
struct record_library {
  struct record header;
  uint64_t start, end;
  uint64_t bias; /* the address in memory less the address in the file */
  /* Without a build id: hash_bytes(0, ...) of the first executable segment's bytes in the file, at
   * most LIBRARY_CHECKSUM_SPAN of them. */
  uint64_t checksum;
};

struct record_library_gone {
  struct record header;
  uint64_t start;
};

enum {
  /* Unnamed code may follow within `size`: the symbol ends at the first jump or return after which
   * no branch of its own leads to the next instruction. */
  SYMBOL_TRIM = 1,
  SYMBOL_ALLOCATES = 2, /* time in it, or in what it calls, is time spent allocating */
  SYMBOL_PURPOSE = 4,   /* the name is not its own, but says what it is for, as "parser" does */
  /* The guest's name for a function that it calls. The unnamed code that this calls in its own
   * library is then its machinery. */
  SYMBOL_GUEST_NAME = 8
};

/* What a host knows about a part of a loaded library, for as long as that stays loaded. A name from
 * a symbol table for the very same address wins. Without a name it only gives the range a category;
 * the narrowest range wins, and the default is CATEGORY_NATIVE. Tail: text name. */
struct record_symbol {
  struct record header;
  uint64_t address;
  uint64_t size; /* 0: up to the end of its unwind entry */
  uint32_t category, flags;
};

/* Source text that the host has checked against the running code. Tail: text content; then, if the
 * host knows it, text path: the absolute path of the file that has this text, or empty if none has.
 */
struct record_source {
  struct record header;
  uint64_t id;
};

/* A guest function or built-in. One with the same id fills in what was unknown: an empty name or a
 * source of 0 erases nothing. Tail: text name, text file (empty for a built-in). */
struct record_function {
  struct record header;
  uint64_t id;
  uint64_t source;          /* 0 if missing */
  uint32_t line, last_line; /* of its definition; 0 if not known */
  /* 0, or the id of the function that this is. It lets a signal handler use an id of its own before
   * the host has read what the function is. Samples that were already stored stay apart. */
  uint64_t same_as;
};

/* A place in a guest function: one line, or a range where that is all we know; 0 if not even that.
 */
struct position {
  uint64_t function;
  uint32_t line, last_line;
};

enum {
  CODE_MACHINERY = 1,    /* every frame in it is FRAME_MACHINERY */
  CODE_HAS_EVIDENCE = 2, /* its spans are to be worked out: see span_decoder.h */
  /* Code that it overlaps only in part keeps the rest, until a RECORD_CODE_REMOVE. */
  CODE_OVERLAYS = 8,
  /* It moves, and not every move is reported. So a call to its address may be one to other code. */
  CODE_MOVES_UNREPORTED = 16
};

/* More kinds of region, beside those of vmscope_region_kind. */
enum {
  /* No instructions. In code that has such a region, a trap may be followed by data too. */
  REGION_DATA = 5,
  REGION_UNDIVIDED = 6 /* its loops and epilogs are to be found from the instructions */
};

/* Generated code. From its time on it replaces whatever it overlaps. Tail: text name, text bytes,
 * then `region_count` times {u32 offset, u32 vmscope_region_kind, text name}, then `span_count`
 * spans. Regions and spans ascend, and each ends where the next begins. With CODE_HAS_EVIDENCE
 * there follow: text the name of a decoder, text the 64-bit ids of the functions that the spans may
 * name, text the evidence. */
struct record_code {
  struct record header;
  uint64_t id, parent; /* `parent` is 0 if it has none */
  uint64_t address;
  struct position begins; /* in the source; function 0 if not known */
  uint32_t category;
  uint32_t region_count, span_count;
  uint32_t flags;
  /* If the header's time is only an estimate, as for a perf map: when the bytes were copied. */
  uint64_t copied;
};

/* In the bytes of code, stands for each that could not or may not be copied. It starts no
 * instruction. */
enum { BYTE_NOT_COPIED = 0xd6 };

/* A run of instructions that the JIT cannot split further. Tail: `depth` positions, the guest
 * stack that is certain for all of it, innermost first; `step_count` times {struct position, text
 * bytecode}, what it was compiled from, which may lie in functions inlined deeper than the certain
 * stack; text IR, one operation a line. */
struct span {
  uint32_t offset;
  uint16_t depth, step_count;
};

/* RECORD_CODE_MOVE; RECORD_CODE_REMOVE, which ignores `address`; and RECORD_CODE_CHANGE, whose tail
 * is text: all the new bytes, as many as before. */
struct record_code_update {
  struct record header;
  uint64_t id, address;
};

enum event_kind {
  EVENT_FLUSH = 1,    /* all generated code of one VM state was thrown away */
  EVENT_ABORT = 2,    /* the JIT gave up at `where` on code that begins at `begins` */
  EVENT_BLACKLIST = 3 /* and will not try the code at `begins` again */
};

/* Tail: text reason. */
struct record_event {
  struct record header;
  struct position begins, where;
  uint32_t kind, unused;
};

/* A set of labels. Tail: `count` times {text key, text value}. */
struct record_labels {
  struct record header;
  uint64_t id;
  uint32_t count, unused;
};

enum frame_kind {
  /* `value` is an address, to be looked up at the sample's time. `detail` is for snippet.h. */
  FRAME_ADDRESS = 1,
  FRAME_CODE,  /* `value` is the id of generated code, `detail` an offset in it */
  FRAME_GUEST, /* `value` is the id of a function, `detail` a line or 0 */
  FRAME_CUT    /* frames are missing here; `detail` is an enum cut */
};

enum cut {
  CUT_UNREADABLE = 1,
  CUT_TOO_DEEP = 2,
  CUT_NO_RULE = 3 /* the code has no unwind entry at hand; stored as CUT_UNREADABLE */
};

enum {
  FRAME_RETURN = 1,    /* a return address: the call is the instruction before it */
  FRAME_MACHINERY = 2, /* the VM at work for the guest frames: not a function of the program */
  /* A guest frame to drop if the frame before it is generated code whose span gives a stack. */
  FRAME_STAND_IN = 4,
  /* Of a first frame: the time was spent in the kernel, on a system call or a fault. A sample of
   * CATEGORY_SYSTEM need not say so. */
  FRAME_IN_KERNEL = 8,
  /* Of generated code: the innermost call of its span goes on in the frame before, which has it. */
  FRAME_CONTINUED = 16,
  /* The start of a native function that a guest has called, which may have jumped to another. It is
   * kept only if the function has a SYMBOL_GUEST_NAME and no frame of its own. */
  FRAME_CALLED_BY_GUEST = 64
};
/* The top bits of a guest frame's flags: how many lines after its own it may also be at. */
enum { FRAME_MORE_LINES_SHIFT = 7, FRAME_MORE_LINES_MAX = UINT16_MAX >> FRAME_MORE_LINES_SHIFT };

struct frame {
  uint64_t value;
  uint32_t detail;
  uint16_t kind, flags;
};

/* Tail: `frame_count` frames, innermost first. The first is where the thread was. */
struct record_sample {
  struct record header;
  uint64_t weight; /* the nanoseconds that it stands for */
  uint64_t labels; /* 0 if none */
  uint32_t tid;
  uint16_t category; /* CATEGORY_NONE: that of the code at the first frame, else unknown */
  uint16_t frame_count;
};

/* Receives one record, aligned and at least a header long, that is valid only during the call. */
typedef vmscope_status record_visitor(void *context, const struct record *record);

/* Passes a whole stream to `visit`, stopping at the first failure. */
typedef vmscope_status record_supplier(void *context, record_visitor *visit, void *visit_context);

/* Points `record` at each of the whole records in `size` bytes that we wrote or have checked.
 * Nothing may be added meanwhile: for (EACH_RECORD(record, data, size)) use(record); */
#define EACH_RECORD(item, data, bytes)                                                             \
  struct record *(item) = (struct record *)(data);                                                 \
  (size_t)((uintptr_t)(item) - (uintptr_t)(data)) < (bytes);                                       \
  (item) = (struct record *)((char *)(item) + (item)->size)

/* Copies a record's struct to `fixed` and returns a cursor over its tail. */
static inline struct cursor record_open(const struct record *record, void *fixed, size_t size) {
  struct cursor cursor = cursor_over(record, record->size);
  cursor_read(&cursor, fixed, size);
  return cursor;
}

/* Appending a record to a buffer: record_begin with its struct, whose header needs only kind and
 * time; the tail, by record_add_text and buffer_add; record_end with what record_begin returned. */
size_t record_begin(struct buffer *buffer, const void *fixed, size_t size);
static inline void record_add_text(struct buffer *buffer, struct text text) {
  uint32_t size = (uint32_t)text.size;
  buffer_add(buffer, &size, sizeof size);
  buffer_add(buffer, text.data, size);
}
void record_end(struct buffer *buffer, size_t begin);

/* Each appends a whole record, dated now. `kind` is RECORD_PROPERTY or RECORD_NOTE. */
void record_add_function(struct buffer *buffer, struct record_function function, struct text name,
                         struct text file);
void record_add_source(struct buffer *buffer, uint64_t id, struct text text, const char *path);
void record_add_pair(struct buffer *buffer, enum record_kind kind, const char *key,
                     const char *value);
