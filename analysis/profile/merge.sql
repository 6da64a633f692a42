-- Adds the profile `part` to the profile `main`. For each kind of row that may be shared, a table
-- *_map gives every id in `part` its id in `main`: that of an equal row, or else a new one. Rows of
-- the other kinds are renumbered by adding `shift`. The functions are those of profile.c.

CREATE TEMP TABLE shift AS SELECT
  (SELECT coalesce(max(id), 0) FROM main.process) AS process,
  (SELECT coalesce(max(id), 0) FROM main.thread) AS thread,
  (SELECT coalesce(max(id), 0) FROM main.library) AS library,
  (SELECT coalesce(max(id), 0) FROM main.source) AS source,
  (SELECT coalesce(max(id), 0) FROM main.function) AS function,
  (SELECT coalesce(max(id), 0) FROM main.code) AS code,
  (SELECT coalesce(max(id), 0) FROM main.frame) AS frame,
  (SELECT coalesce(max(id), 0) FROM main.stack) AS stack,
  (SELECT coalesce(max(id), 0) FROM main.tally) AS tally,
  max((SELECT coalesce(max(labels), 0) FROM main.tally),
      (SELECT coalesce(max(labels), 0) FROM main.label)) AS labels;

CREATE TEMP TABLE known (print INTEGER PRIMARY KEY, id INTEGER);
INSERT OR IGNORE INTO known
  SELECT fingerprint('process', pid, started), id FROM main.process
    WHERE started IS NOT NULL
  UNION ALL SELECT fingerprint('thread', process, tid, name), id FROM main.thread
  UNION ALL SELECT fingerprint('library', name, coalesce(build_id, path)), id FROM main.library
  UNION ALL SELECT fingerprint('source', content), id FROM main.source
  UNION ALL SELECT fingerprint('function', name, file, line, last_line, source, library), id
    FROM main.function WHERE coalesce(name, file) IS NOT NULL
  UNION ALL SELECT fingerprint('code', name, category, library, process, address, size, born,
    (SELECT bytes FROM main.code_version WHERE code = code.id AND library IN
      (SELECT id FROM main.library WHERE build_id IS NULL))), id FROM main.code;

CREATE TEMP TABLE process_map (old INTEGER PRIMARY KEY, new INTEGER);
INSERT INTO process_map SELECT 0, 0 UNION ALL
  SELECT p.id, coalesce(known.id, p.id + shift.process) FROM shift, part.process p
  LEFT JOIN known ON print = fingerprint('process', pid, started);
INSERT INTO main.process
  SELECT new, pid, parent_pid, name, command, started, started_real, ended, rate, mode, triggers,
    taken, stored, lost, lost_records, discarded, elapsed, cpu, seen, cost
  FROM part.process JOIN process_map ON old = id WHERE true
  ON CONFLICT DO UPDATE SET ended = coalesce(max(ended, excluded.ended), ended, excluded.ended),
    started_real = min(started_real, excluded.started_real),
    rate = max(rate, excluded.rate), triggers = triggers | excluded.triggers,
    taken = taken + excluded.taken, stored = stored + excluded.stored, lost = lost + excluded.lost,
    lost_records = lost_records + excluded.lost_records,
    discarded = discarded + excluded.discarded, elapsed = elapsed + excluded.elapsed,
    cpu = cpu + excluded.cpu, seen = seen + excluded.seen, cost = cost + excluded.cost;

INSERT INTO main.property
  SELECT new, key, value FROM part.property JOIN process_map ON old = process WHERE true
  ON CONFLICT DO UPDATE SET value = CASE
    WHEN key IN ('collector_cost', 'streamless_cpu') THEN value + excluded.value
    WHEN key = 'dated_moment' THEN min(value + 0, excluded.value + 0)
    WHEN key = 'command' AND instr('; ' || value || '; ', '; ' || excluded.value || '; ') = 0
      THEN value || '; ' || excluded.value
    ELSE value END;
INSERT OR IGNORE INTO main.note
  SELECT new, iif(EXISTS (SELECT * FROM main.note
      WHERE process = new AND key = p.key AND text != p.text), key || ' ' || fingerprint(text), key),
    text
  FROM part.note p JOIN process_map ON old = process;

CREATE TEMP TABLE thread_map (old INTEGER PRIMARY KEY, new INTEGER);
INSERT INTO thread_map
  SELECT p.id, coalesce(known.id, p.id + shift.thread)
  FROM shift, part.thread p JOIN process_map ON old = p.process
  LEFT JOIN known ON print = fingerprint('thread', new, tid, name);
INSERT OR IGNORE INTO main.thread
  SELECT own.new, process_map.new, tid, name FROM part.thread
  JOIN thread_map own ON own.old = id JOIN process_map ON process_map.old = process;

CREATE TEMP TABLE library_map (old INTEGER PRIMARY KEY, new INTEGER);
INSERT INTO library_map
  SELECT p.id, coalesce(known.id, p.id + shift.library) FROM shift, part.library p
  LEFT JOIN known ON print = fingerprint('library', name, coalesce(build_id, path));
INSERT OR IGNORE INTO main.library
  SELECT new, name, path, build_id, problem FROM part.library JOIN library_map ON old = id;

CREATE TEMP TABLE all_mappings AS
  SELECT process, library, address, size, bias, loaded, min(unloaded) FROM (
    SELECT * FROM main.mapping UNION ALL
    SELECT process_map.new, library_map.new, address, size, bias, loaded, unloaded FROM part.mapping
    JOIN process_map ON process_map.old = process JOIN library_map ON library_map.old = library)
  GROUP BY process, loaded, address, library, size, bias;
DELETE FROM main.mapping;
INSERT INTO main.mapping SELECT * FROM all_mappings;

CREATE TEMP TABLE source_map (old INTEGER PRIMARY KEY, new INTEGER);
INSERT INTO source_map
  SELECT p.id, coalesce(known.id, p.id + shift.source) FROM shift, part.source p
  LEFT JOIN known ON print = fingerprint('source', content);
INSERT OR IGNORE INTO main.source SELECT new, content FROM part.source JOIN source_map ON old = id;

CREATE TEMP TABLE functions AS
  SELECT id, name, file, line, last_line, source_map.new AS source, library_map.new AS library
  FROM part.function
  LEFT JOIN source_map ON source_map.old = source
  LEFT JOIN library_map ON library_map.old = library;
CREATE TEMP TABLE function_map (old INTEGER PRIMARY KEY, new INTEGER);
INSERT INTO function_map
  SELECT p.id, coalesce(known.id, p.id + shift.function) FROM shift, functions p
  LEFT JOIN known
    ON print = fingerprint('function', name, file, line, last_line, p.source, p.library);

-- Without a file, only the address in a build of a library tells two static namesakes apart.
REPLACE INTO function_map
  SELECT own.id, own.id + shift.function
  FROM shift, part.code p JOIN functions own ON own.id = p.function
  JOIN main.library ON library.id = own.library
  WHERE own.file IS NULL AND own.name = p.name AND build_id IS NOT NULL
    AND fingerprint(own.library, p.address)
      NOT IN (SELECT fingerprint(library, address) FROM main.code);

-- `fresh` code is new to `main`, and brings its regions.
CREATE TEMP TABLE code_map (old INTEGER PRIMARY KEY, new INTEGER, fresh INTEGER);
INSERT INTO code_map
  SELECT p.id, coalesce(known.id, p.id + shift.code), known.id IS NULL FROM shift, part.code p
  LEFT JOIN library_map ON library_map.old = p.library
  LEFT JOIN process_map ON process_map.old = p.process
  LEFT JOIN known ON print = fingerprint('code', name, category, library_map.new, process_map.new,
    address, size, born,
    (SELECT bytes FROM part.code_version WHERE code = p.id AND p.library IN
      (SELECT id FROM part.library WHERE build_id IS NULL)));

-- Equal code is one function, also where only one of the profiles knows its file or name.
CREATE TEMP TABLE same_functions AS
  SELECT p.function AS old, m.function AS new
  FROM part.code p JOIN code_map ON code_map.old = p.id JOIN main.code m ON m.id = code_map.new
  WHERE p.function IS NOT NULL AND m.function IS NOT NULL;
REPLACE INTO function_map SELECT old, new FROM same_functions;
INSERT INTO main.function
  SELECT new, name, file, line, last_line, source, library
  FROM functions JOIN function_map ON old = id WHERE true
  ON CONFLICT DO UPDATE SET name = coalesce(name, excluded.name),
    file = coalesce(file, excluded.file), line = coalesce(line, excluded.line),
    source = coalesce(source, excluded.source);

INSERT INTO main.code
  SELECT own.new, name, category, library_map.new, process_map.new, address, size, parents.new,
    function_map.new, line, born, died, allocates
  FROM part.code JOIN code_map own ON own.old = id
  LEFT JOIN library_map ON library_map.old = library
  LEFT JOIN process_map ON process_map.old = process
  LEFT JOIN code_map parents ON parents.old = parent
  LEFT JOIN function_map ON function_map.old = function WHERE true
  ON CONFLICT DO UPDATE SET function = coalesce(function, excluded.function),
    line = coalesce(line, excluded.line), died = coalesce(died, excluded.died);
INSERT INTO main.code_version
  SELECT new, time, address, bytes FROM part.code_version p JOIN code_map ON old = code
  WHERE fresh OR NOT EXISTS (SELECT * FROM main.code_version WHERE code = new AND time = p.time);
INSERT OR IGNORE INTO main.reference
  SELECT own.new, address, name, targets.new FROM part.reference
  JOIN code_map own ON own.old = code LEFT JOIN code_map targets ON targets.old = target;
INSERT OR IGNORE INTO main.region
  SELECT new, offset, kind, name FROM part.region JOIN code_map ON old = code WHERE fresh;
INSERT OR IGNORE INTO main.span
  SELECT new, offset, renumber_positions(positions), renumber_steps(steps), ir
  FROM part.span JOIN code_map ON old = code;

INSERT INTO main.event
  SELECT process_map.new, time, kind, begins.new, begins_line, function_map.new, line, reason
  FROM part.event JOIN process_map ON process_map.old = process
  LEFT JOIN function_map begins ON begins.old = begins_function
  LEFT JOIN function_map ON function_map.old = function;

INSERT INTO main.label SELECT p.labels + shift.labels, key, value FROM shift, part.label p;
INSERT INTO main.frame
  SELECT id + shift.frame, code_map.new, offset, function_map.new, line, last_line, inlined,
    machinery, cut
  FROM shift, part.frame p
  LEFT JOIN code_map ON code_map.old = p.code
  LEFT JOIN function_map ON function_map.old = p.function;
INSERT INTO main.stack
  SELECT id + shift.stack, caller + shift.stack, p.frame + shift.frame FROM shift, part.stack p;
-- Where an older format lacks a column, its name finds the NULL of the enclosing query.
INSERT INTO main.tally
  SELECT id + shift.tally, p.stack + shift.stack, new, p.labels + shift.labels, category, samples,
    weight,
    (SELECT (SELECT landed FROM part.tally WHERE id = p.id) FROM (SELECT NULL AS landed)),
    (SELECT (SELECT uncertain FROM part.tally WHERE id = p.id) FROM (SELECT NULL AS uncertain))
  FROM shift, part.tally p LEFT JOIN thread_map ON old = p.thread;
INSERT INTO main.batch (process, first_time, last_time, count, samples)
  SELECT new, first_time, last_time, count, shift_tallies(samples, shift.tally)
  FROM shift, part.batch p JOIN process_map ON old = p.process;

DROP TABLE shift;
DROP TABLE known;
DROP TABLE process_map;
DROP TABLE thread_map;
DROP TABLE library_map;
DROP TABLE all_mappings;
DROP TABLE source_map;
DROP TABLE functions;
DROP TABLE function_map;
DROP TABLE code_map;
DROP TABLE same_functions;
