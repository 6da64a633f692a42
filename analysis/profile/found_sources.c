#include "analysis/profile/found_sources.h"

#include "protocol/base/containers.h"
#include "protocol/base/source_file.h"
#include "protocol/base/source_path.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { FILE_MAX_SIZE = 16 << 20, DECORATOR_LINES = 64, HEADING_LINES = 64 };

struct source_search {
  sqlite3 *database;
  int result;                /* the first failure */
  const char *file;          /* as the profile names it */
  struct buffer text, lines; /* of the candidate; each line is a struct text */
  struct buffer path;        /* likewise */
  bool has_bodies_only;      /* see FIRST_LINES_KEY */
  bool has_refused;          /* a candidate for this file */
};

/* ---- Whether a function fits a text ---- */

/* The queries below use these numbers. */
enum fit { LINES_DO_NOT_FIT = -2, NAME_IS_MISSING, NOTHING_AGAINST, NAME_IS_THERE };

static struct text line_at(const struct source_search *search, int64_t line) {
  bool exists = line > 0 && (size_t)line <= ITEM_COUNT(search->lines, struct text);
  return exists ? ITEMS(search->lines, struct text)[line - 1] : text_of("");
}

static bool is_blank(struct text line) {
  for (size_t i = 0; i < line.size; i++)
    if (!isspace((unsigned char)line.data[i])) return false;
  return true;
}

static bool is_in_word(char c) { return isalnum((unsigned char)c) || c == '_' || c & 0x80; }

/* A symbol may lack the underscores that its definition begins with. */
static bool has_word(struct text line, struct text word) {
  for (size_t at = 0; at + word.size <= line.size; at++) {
    size_t end = at + word.size;
    if ((!at || !isalnum((unsigned char)line.data[at - 1])) &&
        (end == line.size || !is_in_word(line.data[end])) &&
        strncasecmp(line.data + at, word.data, word.size) == 0)
      return true;
  }
  return false;
}

/* The last word outside any template's arguments: `parse` of M.parse or of json::parse<int>. It is
 * empty if the name is more than words and separators, and so may not be in the source. */
static struct text own_word(const char *name) {
  struct text word = {name, 0};
  size_t depth = 0;
  for (const char *at = name; *at; at++) {
    if (*at == '<' || (depth && *at == '>')) depth += *at == '<' ? 1 : SIZE_MAX;
    if (depth || *at == '>') continue;
    if (strchr(".:~-", *at))
      word = (struct text){at + 1, 0};
    else if (is_in_word(*at) && at == word.data + word.size)
      word.size++;
    else
      return text_of("");
  }
  return depth ? text_of("") : word;
}

/* A decorated function begins at its first decorator, and a constructor has its class's name. */
static enum fit fit_name(const struct source_search *search, const char *name, int64_t line) {
  struct text word = own_word(name), first = line_at(search, line);
  if (!word.size || !line) return NOTHING_AGAINST;
  int64_t count = memchr(first.data, '@', first.size) ? DECORATOR_LINES : 1;
  for (int64_t i = 0; i < count; i++)
    if (has_word(line_at(search, line + i), word)) return NAME_IS_THERE;
  return has_word(first, text_of("constructor")) ? NOTHING_AGAINST : NAME_IS_MISSING;
}

static bool has_any(struct text line, const char *characters) {
  for (size_t i = 0; i < line.size; i++)
    if (is_char_in(line.data[i], characters)) return true;
  return false;
}

static bool declares_type(struct text line) {
  return has_word(line, text_of("class")) || has_word(line, text_of("enum")) ||
         has_word(line, text_of("record")) || has_word(line, text_of("object")) ||
         has_any(line, "@");
}

/* For a function whose line is that of its first statement: no other may lie between that and its
 * name. What a compiler adds to a type has the line of the type's declaration. */
static enum fit fit_heading(const struct source_search *search, const char *name, int64_t line) {
  struct text word = own_word(strrchr(name, '.') ?: name), first = line_at(search, line);
  if (!word.size || !line) return NOTHING_AGAINST;
  if (has_word(first, word) && has_any(first, ";=}")) return NAME_IS_THERE;
  for (int64_t at = line - 1; at > 0 && at > line - HEADING_LINES; at--) {
    struct text above = line_at(search, at);
    if (has_word(above, word) && has_any(above, "(")) return NAME_IS_THERE;
    if (has_any(above, ";") && has_any(above, "(=")) break;
  }
  return declares_type(first) ? NOTHING_AGAINST : NAME_IS_MISSING;
}

static const char *string_of(sqlite3_value *value) {
  const unsigned char *string = sqlite3_value_text(value);
  return string ? (const char *)string : "";
}

/* fit(name, line, last_line, the lines with samples as "1,2,3"). A file's top level may begin on a
 * blank line, and end after the last. */
static void fit(sqlite3_context *context, int count, sqlite3_value **values) {
  (void)count;
  const struct source_search *search = sqlite3_user_data(context);
  int64_t line = sqlite3_value_int(values[1]);
  int64_t end = (int64_t)ITEM_COUNT(search->lines, struct text) + 1;
  bool do_lines_fit =
      sqlite3_value_int(values[2]) <= end && (line <= 1 || !is_blank(line_at(search, line)));
  char *rest;
  for (const char *at = string_of(values[3]); *at; at = *rest ? rest + 1 : rest) {
    int64_t sampled = strtoll(at, &rest, 10);
    do_lines_fit &= sampled <= 1 || !is_blank(line_at(search, sampled));
  }
  enum fit found =
      (search->has_bodies_only ? fit_heading : fit_name)(search, string_of(values[0]), line);
  sqlite3_result_int(context, do_lines_fit ? found : LINES_DO_NOT_FIT);
}

/* ---- The search ---- */

static const char LIST_LACKING[] =
    "CREATE TEMP TABLE lacking AS"
    " SELECT id, file, name, line, last_line, lines FROM function LEFT JOIN"
    "  (SELECT function AS id, group_concat(DISTINCT line) AS lines FROM frame GROUP BY 1)"
    "  USING (id)"
    " WHERE source IS NULL AND file IS NOT NULL AND coalesce(line, lines) IS NOT NULL;"
    "CREATE INDEX temp.lacking_by_file ON lacking (file)";

/* A macro can make a name that is not on its line. So a few may be missing, but then only the
 * functions whose names are there get the text. */
#define FITTING                                                                                    \
  "WITH fits AS MATERIALIZED"                                                                      \
  " (SELECT id, fit(name, line, last_line, lines) AS fit FROM lacking WHERE file = :file),"        \
  " votes AS (SELECT min(fit) AS worst, sum(fit = 1) - 2 * sum(fit = -1) AS lead FROM fits),"      \
  " fitting AS (SELECT id FROM fits, votes WHERE worst >= 0 OR (worst = -1 AND lead > 0 AND fit "  \
  "= 1)) "

static const char IS_ACCEPTED[] =
    FITTING "SELECT 1 FROM fitting WHERE NOT EXISTS (SELECT * FROM note WHERE key = :key)";
static const char HAS_BODIES_ONLY[] =
    "SELECT 1 FROM property WHERE key = '" FIRST_LINES_KEY "' AND instr(value || ' ', ' *.' ||"
    " replace(:file, rtrim(:file, replace(:file, '.', '')), '') || ' ')";
static const char ADD_SOURCE[] = "INSERT INTO source (content) SELECT :text"
                                 " WHERE NOT EXISTS (SELECT * FROM source WHERE content = :text)";
static const char GIVE_SOURCE[] =
    FITTING "UPDATE function SET source = (SELECT id FROM source WHERE content = :text)"
            " WHERE id IN fitting";
static const char ADD_PATH[] = "REPLACE INTO property VALUES (0, :path_key, :path)";
static const char NOTE_FOUND[] =
    "REPLACE INTO note VALUES (0, 'source path', 'Source that was found under --source-path is"
    " checked only against the names and lines of its functions.')";
static const char NOTE_REFUSED[] =
    "REPLACE INTO note VALUES (0, 'wrong source', '" WRONG_SOURCE_NOTE "')";

/* Runs a statement about the file and its candidate, and returns whether it gave a row. */
static bool execute(struct source_search *search, const char *sql) {
  if (search->result != SQLITE_OK) return false;
  struct text text = buffer_text(&search->text);
  char key[64];
  (void)snprintf(key, sizeof key, WRONG_SOURCE_KEY, source_id(text));
  sqlite3_stmt *statement;
  search->result = sqlite3_prepare_v2(search->database, sql, -1, &statement, NULL);
  if (search->result != SQLITE_OK) return false;
  /* A parameter that the statement lacks has the index 0, which binds nothing. */
  sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":file"), search->file, -1,
                    SQLITE_STATIC);
  sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":key"), key, -1,
                    SQLITE_STATIC);
  struct buffer path_key = {0};
  buffer_format(&path_key, REAL_PATH_KEY, source_id(text), (int)strlen(search->file), search->file);
  sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":path_key"),
                    buffer_string(&path_key), -1, SQLITE_STATIC);
  sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":path"),
                    buffer_string(&search->path), -1, SQLITE_STATIC);
  sqlite3_bind_blob(statement, sqlite3_bind_parameter_index(statement, ":text"), text.data,
                    (int)text.size, SQLITE_STATIC);
  bool has_row = sqlite3_step(statement) == SQLITE_ROW;
  search->result = sqlite3_finalize(statement);
  if (path_key.failed || search->path.failed) search->result = SQLITE_NOMEM;
  buffer_free(&path_key);
  return has_row;
}

static bool try_path(void *context, const char *path) {
  struct source_search *search = context;
  if (!source_file_read(path, FILE_MAX_SIZE, &search->text, &(struct stat){0})) return false;
  const char *at = search->text.data, *end = at + search->text.size;
  if (memchr(at, '\0', search->text.size)) return false; /* such as bytecode */
  for (buffer_reset(&search->lines); at < end;) {
    const char *newline = memchr(at, '\n', (size_t)(end - at)), *next = newline ? newline + 1 : end;
    buffer_add(&search->lines, &(struct text){at, (size_t)(next - at)}, sizeof(struct text));
    at = next;
  }
  if (search->lines.failed) search->result = SQLITE_NOMEM;
  buffer_reset(&search->path);
  buffer_add_string(&search->path, path);
  bool is_accepted = execute(search, IS_ACCEPTED);
  search->has_refused |= !is_accepted;
  return is_accepted;
}

static void search_files(struct source_search *search, struct text folders) {
  sqlite3_stmt *files;
  search->result =
      sqlite3_prepare_v2(search->database, "SELECT DISTINCT file FROM lacking", -1, &files, NULL);
  while (search->result == SQLITE_OK && sqlite3_step(files) == SQLITE_ROW) {
    search->file = string_of(sqlite3_column_value(files, 0));
    search->has_refused = false;
    search->has_bodies_only = execute(search, HAS_BODIES_ONLY);
    if (source_path_search(folders, text_of(search->file), try_path, search)) {
      execute(search, ADD_SOURCE);
      execute(search, GIVE_SOURCE);
      execute(search, ADD_PATH);
      execute(search, NOTE_FOUND);
    } else if (search->has_refused) {
      execute(search, NOTE_REFUSED);
    }
  }
  int result = sqlite3_finalize(files);
  if (search->result == SQLITE_OK) search->result = result;
}

int sources_find(sqlite3 *database, struct text folders) {
  struct source_search search = {.database = database};
  int flags = SQLITE_UTF8 | SQLITE_DIRECTONLY;
  search.result = sqlite3_create_function(database, "fit", 4, flags, &search, fit, NULL, NULL);
  if (search.result == SQLITE_OK)
    search.result = sqlite3_exec(database, LIST_LACKING, NULL, NULL, NULL);
  if (search.result == SQLITE_OK) search_files(&search, folders);
  int dropped = sqlite3_exec(database, "DROP TABLE IF EXISTS temp.lacking", NULL, NULL, NULL);
  sqlite3_create_function(database, "fit", 4, flags, NULL, NULL, NULL, NULL);
  buffer_free(&search.text);
  buffer_free(&search.lines);
  buffer_free(&search.path);
  return search.result == SQLITE_OK ? dropped : search.result;
}
