-- The stable interface of a profile, as docs/file-format.md describes it. Columns may be added here, but
-- never removed or given another meaning.

CREATE VIEW vmscope_processes AS
SELECT id AS process, pid, parent_pid, name, command, rate,
  CASE mode WHEN 0 THEN 'cpu' WHEN 1 THEN 'wall' END AS mode,
  taken, stored AS samples, lost, discarded, cpu / 1e9 AS cpu_seconds
FROM process;

CREATE VIEW vmscope_samples AS
SELECT tally.stack, thread.process, thread.tid, thread.name AS thread, tally.labels,
  CASE tally.category WHEN 1 THEN 'jit' WHEN 2 THEN 'interpreter' WHEN 3 THEN 'gc'
    WHEN 4 THEN 'compiler' WHEN 5 THEN 'runtime' WHEN 6 THEN 'native' WHEN 7 THEN 'system'
    ELSE 'unknown' END AS category,
  tally.samples, tally.weight / 1e9 AS seconds, tally.landed, tally.uncertain
FROM tally JOIN thread ON thread.id = tally.thread;

CREATE VIEW vmscope_stacks AS
SELECT stack.id AS stack, stack.caller, function.name AS function, function.file, frame.line,
  frame.last_line, code.name AS code, frame.offset, library.name AS library, frame.inlined,
  frame.machinery, frame.cut IS NOT NULL AS cut
FROM stack JOIN frame ON frame.id = stack.frame
  LEFT JOIN function ON function.id = frame.function
  LEFT JOIN code ON code.id = frame.code
  LEFT JOIN library ON library.id = code.library;

CREATE VIEW vmscope_labels AS SELECT labels, key, value FROM label;

CREATE VIEW vmscope_notes AS SELECT nullif(process, 0) AS process, text FROM note;
