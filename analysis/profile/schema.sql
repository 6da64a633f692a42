-- The tables of a profile. They are private: the views of docs/file-format.md are the stable interface.
--
-- Times are nanoseconds on the recording machine's monotonic clock, and durations and weights are
-- nanoseconds. NULL means not known. Categories, kinds and flags are the numbers of records.h and
-- vmscope.h. In a blob, a number is an unsigned LEB128.

-- What `info` shows, and where source files were found (REAL_PATH_KEY in source_path.h). `process`
-- is 0 for a fact about the whole run, such as `streamless_cpu`: the CPU time that forked children
-- used before they had a row. Those that ended without a sample never got one.
CREATE TABLE property (
  process INTEGER NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
  PRIMARY KEY (process, key)
) WITHOUT ROWID;

-- Sentences that every report shows.
CREATE TABLE note (
  process INTEGER NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL,
  PRIMARY KEY (process, key)
) WITHOUT ROWID;

-- One row for each fork and each exec. The columns from `rate` on are those of `struct totals`, for
-- this file alone, and taken = stored + lost + discarded. `started_real` is the date from which
-- this file has the process: that of `started`, or of the rotation that began the file. The
-- property `dated_moment` is the same moment on the samples' clock.
CREATE TABLE process (
  id INTEGER PRIMARY KEY, pid INTEGER, parent_pid INTEGER, name TEXT, command TEXT,
  started INTEGER, started_real INTEGER, ended INTEGER,
  rate INTEGER, mode INTEGER, triggers INTEGER,
  taken INTEGER, stored INTEGER, lost INTEGER, lost_records INTEGER, discarded INTEGER,
  elapsed INTEGER, cpu INTEGER, seen INTEGER, cost INTEGER
);

CREATE TABLE thread (id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER, name TEXT);

-- One row for each distinct file. `problem` says why it has no names or bytes, if it has none.
CREATE TABLE library (
  id INTEGER PRIMARY KEY, name TEXT NOT NULL, path TEXT, build_id BLOB, problem TEXT
);

-- One row for each time that a library was loaded.
CREATE TABLE mapping (
  process INTEGER NOT NULL, library INTEGER NOT NULL,
  address INTEGER, size INTEGER, bias INTEGER, loaded INTEGER, unloaded INTEGER
);

CREATE TABLE source (id INTEGER PRIMARY KEY, content BLOB NOT NULL);

-- Guest functions, built-ins and native functions, inlined ones too. Equal ones of different
-- processes share a row. A guest function's `name` is NULL until and unless its host finds one.
CREATE TABLE function (
  id INTEGER PRIMARY KEY, name TEXT, file TEXT, line INTEGER, last_line INTEGER,
  source INTEGER, -- NULL: the source is missing
  library INTEGER -- NULL: a guest function or built-in
);

-- All generated code that was reported, and the native functions that occur in a stack. Native code
-- has a `library`, belongs to no process, and its `address` is the one in the library's file.
-- Sampled code that nobody reported has the category unknown, and a row for each range of addresses.
-- Its bytes are 0xd6 between the instructions that were copied.
CREATE TABLE code (
  id INTEGER PRIMARY KEY, name TEXT NOT NULL, category INTEGER NOT NULL,
  library INTEGER, process INTEGER, address INTEGER, size INTEGER,
  parent INTEGER, function INTEGER, line INTEGER, -- where it begins
  born INTEGER, died INTEGER,
  allocates INTEGER NOT NULL DEFAULT 0
);

-- The bytes of generated code and of sampled native code: a row at first, and one more whenever it
-- was patched or moved. Where a program generates much code, that which no sample is in or leads to
-- may have no versions, regions or spans.
CREATE TABLE code_version (
  code INTEGER NOT NULL, time INTEGER NOT NULL, address INTEGER NOT NULL, bytes BLOB NOT NULL
);
CREATE INDEX code_version_by_code ON code_version (code, time);

-- What an address that sampled code calls, jumps to or loads from was called at the time, in the
-- address space of its code_version. `target` is the code there, if it has a row.
CREATE TABLE reference (
  code INTEGER NOT NULL, address INTEGER NOT NULL, name TEXT NOT NULL, target INTEGER,
  PRIMARY KEY (code, address)
) WITHOUT ROWID;

-- The regions that a host reported. Each ends where the next begins. The kinds are 1 prolog, 2 body,
-- 3 loop, 4 exit, 5 data, and 6 to be divided by its instructions.
CREATE TABLE region (
  code INTEGER NOT NULL, offset INTEGER NOT NULL, kind INTEGER NOT NULL, name TEXT,
  PRIMARY KEY (code, offset)
) WITHOUT ROWID;

-- From machine code to source: a host's spans, or DWARF's line table for sampled native code. Each
-- ends where the next begins.
CREATE TABLE span (
  code INTEGER NOT NULL, offset INTEGER NOT NULL,
  positions BLOB NOT NULL, -- the certain stack, innermost first: {function, line, last line}...
  steps BLOB,              -- {function, line, size, that many bytes of bytecode as text}...
  ir TEXT,
  PRIMARY KEY (code, offset)
);

CREATE TABLE event (
  process INTEGER NOT NULL, time INTEGER NOT NULL, kind INTEGER NOT NULL,
  begins_function INTEGER, begins_line INTEGER, function INTEGER, line INTEGER, reason TEXT
);

CREATE TABLE label (
  labels INTEGER NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, -- `labels` numbers the set
  PRIMARY KEY (labels, key)
) WITHOUT ROWID;

-- A place in machine code, in a function, or in both.
--
-- An address becomes one frame for each position of its span, innermost first, all with the same
-- `code` and `offset`; all but the last are `inlined`. Without a span it becomes one frame, whose
-- `function` is that of the code: every row of `code` that occurs in a frame has one. A guest frame
-- has no `code`. An address that is in no row of `code` has only an `offset`, which is the address.
-- A cut has only `cut`. The offset of a return address is one less, so that it lies inside the call.
CREATE TABLE frame (
  id INTEGER PRIMARY KEY, code INTEGER, offset INTEGER,
  function INTEGER, line INTEGER, last_line INTEGER,
  inlined INTEGER NOT NULL, machinery INTEGER NOT NULL, cut INTEGER
);

-- Stacks form a tree. `caller` is NULL at a root, and otherwise smaller than `id`.
CREATE TABLE stack (id INTEGER PRIMARY KEY, caller INTEGER, frame INTEGER NOT NULL);

-- All that samples can have in common, with their totals. Every view without a time filter is
-- computed from these.
--
-- The innermost frames of `stack` are those of the instruction that took the time, and `landed` is
-- the offset in the same code at which the thread was found. `uncertain` says that several ways lead
-- there, so that the samples were left where they landed. Formats 1 and 2 lack both columns. Where
-- `landed` is NULL and the frame has code, the stack is still that of where the samples landed.
CREATE TABLE tally (
  id INTEGER PRIMARY KEY, stack INTEGER NOT NULL, thread INTEGER NOT NULL, labels INTEGER,
  category INTEGER NOT NULL, samples INTEGER NOT NULL, weight INTEGER NOT NULL,
  landed INTEGER, uncertain INTEGER
);

-- The samples of one process, packed in time order; batches may overlap in time. A sample is three
-- numbers: its time less that of the one before (the first: less `first_time`), its tally, and its
-- weight less that of the one before (the first: less 0), zigzag-encoded.
CREATE TABLE batch (
  id INTEGER PRIMARY KEY, process INTEGER NOT NULL, first_time INTEGER NOT NULL,
  last_time INTEGER NOT NULL, count INTEGER NOT NULL, samples BLOB NOT NULL
);
