#include "vm-plugin/hosts/luajit/texts.h"

#include "protocol/base/embed.h"
#include "vm-plugin/kit/sources.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- What is kept ---- */

enum { KEPT_MAX = 2048, TRIED_MAX = 32 };

enum kept_kind { KEPT_TEXT, KEPT_FOLDER, KEPT_SEARCH_PATH };

struct kept {
  uint64_t key; /* of the chunk's name, and of its kind */
  char *text;
  size_t size;
};

/* A circular list, from which the oldest are dropped. Under LOCK_HOSTS. */
struct kept_list {
  size_t first, end, bytes;
  struct kept entries[KEPT_MAX];
};

/* Apart, so that a program that makes code all the time does not push its files out. */
static struct kept_list files, strings;
enum { FILE_BYTES = 16 << 20, STRING_BYTES = SOURCE_MAX_SIZE };

static bool is_file(struct text name) { return name.size > 1 && *name.data == '@'; }
static bool is_relative_file(struct text name) { return is_file(name) && name.data[1] != '/'; }

static struct kept_list *list_of(enum kept_kind kind, struct text name) {
  return kind != KEPT_TEXT || is_file(name) ? &files : &strings;
}

static bool holds(const struct kept_list *list, uint64_t key, struct text text) {
  for (size_t i = list->end, tried = 0; i-- > list->first && tried < TRIED_MAX;) {
    const struct kept *entry = &list->entries[i % KEPT_MAX];
    if (entry->key != key) continue;
    if (text_equals((struct text){entry->text, entry->size}, text)) return true;
    tried++;
  }
  return false;
}

static void keep(enum kept_kind kind, struct text name, struct text text) {
  struct kept_list *list = list_of(kind, name);
  uint64_t key = hash_bytes(kind, name.data, name.size);
  size_t room = list == &files ? FILE_BYTES : STRING_BYTES;
  if (!text.size || text.size > SOURCE_MAX_SIZE) return;
  lock(LOCK_HOSTS);
  char *copy = list == &files && holds(list, key, text) ? NULL : malloc(text.size);
  for (; copy && (list->end - list->first == KEPT_MAX || list->bytes + text.size > room);
       list->first++) {
    list->bytes -= list->entries[list->first % KEPT_MAX].size;
    free(list->entries[list->first % KEPT_MAX].text);
  }
  if (copy) {
    list->entries[list->end++ % KEPT_MAX] =
        (struct kept){key, memcpy(copy, text.data, text.size), text.size};
    list->bytes += text.size;
  }
  unlock(LOCK_HOSTS);
}

/* Copies the newest entry of that kind and name before `*position`, and moves there. */
static bool find_earlier(enum kept_kind kind, struct text name, size_t *position,
                         struct buffer *copy) {
  const struct kept_list *list = list_of(kind, name);
  uint64_t key = hash_bytes(kind, name.data, name.size);
  buffer_reset(copy);
  lock(LOCK_HOSTS);
  if (*position > list->end) *position = list->end;
  while (*position > list->first && !copy->size) {
    const struct kept *entry = &list->entries[--*position % KEPT_MAX];
    if (entry->key == key) buffer_add(copy, entry->text, entry->size);
  }
  unlock(LOCK_HOSTS);
  return copy->size > 0;
}

/* ---- The text that is being parsed ---- */

/* Two parts of the lexer's state, which lies on the C stack while a chunk is reported. It is
 * recognised by its contents, and what it leads to counts only once it has been compiled again. */
struct lj_lexer_input {
  uint64_t at, end; /* of the piece of text that was read last */
  int32_t character;
};

struct lj_lexer {
  uint64_t reader, reader_data;
  int32_t line, last_line;
  uint64_t chunk_name;
};

/* The data of luaL_loadbuffer's reader. */
struct lj_buffer_reader {
  uint64_t start, unread;
};

/* Where the text ends that the lexer has read to its end, or 0. Between the two parts lies a
 * buffer, which is smaller in an old build without GC64. */
static uint64_t end_of_input(struct memory *memory, uint64_t lexer) {
  enum { END_OF_TEXT = -1, DISTANCE = 64, SHORT_DISTANCE = 48 };
  struct lj_lexer_input input;
  for (uint64_t at = lexer - DISTANCE; at <= lexer - SHORT_DISTANCE;
       at += DISTANCE - SHORT_DISTANCE)
    if (memory_read(memory, at, &input, sizeof input) && input.character == END_OF_TEXT &&
        input.at == input.end)
      return input.end;
  return 0;
}

/* Empty unless the chunk came from luaL_loadbuffer. */
static struct text parsed_buffer(const struct vm_function *chunk) {
  enum { SEARCHED_BYTES = 4096 };
  struct memory memory;
  memory_begin(&memory, NULL);
  uint64_t bottom = (uintptr_t)__builtin_frame_address(0);
  for (uint64_t at = bottom; at < bottom + SEARCHED_BYTES; at += SLOT) {
    struct lj_lexer lexer;
    struct lj_buffer_reader reader;
    if (memory_u64(&memory, at + offsetof(struct lj_lexer, chunk_name)) !=
            chunk->prototype.chunk_name ||
        !memory_read(&memory, at, &lexer, sizeof lexer) ||
        lexer.line != chunk->prototype.line_count)
      continue;
    uint64_t end = end_of_input(&memory, at);
    bool is_buffer = end && lexer.reader >= lua.library.start && lexer.reader < lua.library.end &&
                     memory_read(&memory, lexer.reader_data, &reader, sizeof reader) &&
                     !reader.unread && end - reader.start <= SOURCE_MAX_SIZE &&
                     memory_is_readable(reader.start, end - reader.start);
    if (is_buffer) return (struct text){(const char *)reader.start, end - reader.start};
  }
  return text_of("");
}

static void keep_folder(struct text name) {
  char path[PATH_MAX];
  if (name.size > sizeof path) return;
  *(char *)mempcpy(path, name.data + 1, name.size - 1) = '\0';
  if (access(path, F_OK) == 0 && getcwd(path, sizeof path)) keep(KEPT_FOLDER, name, text_of(path));
}

void texts_note_chunk(struct text name, const struct vm_function *chunk, uint64_t source) {
  int saved_errno = errno;
  struct text text = source ? string_text(NULL, source) : parsed_buffer(chunk);
  if (!text.size && is_relative_file(name)) keep_folder(name);
  if (!text_equals(text, name)) keep(KEPT_TEXT, name, text);
  errno = saved_errno;
}

/* ---- Where the VM looks for modules ---- */

/* Pushes a field of the value on top, or nil, and runs none of the program's code. Pushing the name
 * for lua_rawget would run the collector, and so finalizers. */
static int push_raw_field(lua_State *L, const char *name) {
  bool is_table = lua.type(L, -1) == LUA_TABLE;
  for (lua.pushnil(L); is_table && lua.next(L, -2); lua.settop(L, -2)) {
    if (lua.type(L, -2) != LUA_STRING || strcmp(lua.tolstring(L, -2, NULL), name) != 0) continue;
    lua.replace(L, -2);
    return lua.type(L, -1);
  }
  if (is_table) lua.pushnil(L);
  return LUA_NIL;
}

/* Neovim's own modules are built into it, from the files of its runtime. PWD is where the program
 * began, if it changed its folder before we came. */
void texts_note_search_path(lua_State *L) {
  static const char *const homes[][2] = {{"VIMRUNTIME", "lua/"}, {"PWD", ""}};
  int top = lua.gettop(L), saved_errno = errno;
  struct buffer templates = {0};
  lua.getfield(L, LUA_REGISTRY, "_LOADED");
  push_raw_field(L, "package");
  if (push_raw_field(L, "path") == LUA_STRING)
    buffer_add_string(&templates, lua.tolstring(L, -1, NULL));
  lua.settop(L, top);
  for (size_t i = 0; i < sizeof homes / sizeof *homes; i++) {
    const char *home = getenv(homes[i][0]);
    if (home) buffer_format(&templates, ";%s/%s?.lua", home, homes[i][1]);
  }
  keep(KEPT_SEARCH_PATH, text_of(""), buffer_text(&templates));
  buffer_free(&templates);
  errno = saved_errno;
}

EMBED(luajit_texts_source, "vm-plugin/hosts/luajit/texts.lua");

static int keep_from_lua(lua_State *L) {
  struct text name, text;
  name.data = lua.tolstring(L, 1, &name.size);
  text.data = lua.tolstring(L, 2, &text.size);
  if (name.data && text.data) keep(KEPT_TEXT, name, text);
  return 0;
}

static int ask_love(lua_State *L) {
  enum { JIT_OFF_FOR_FUNCTION = 2 };
  lua.getfield(L, LUA_REGISTRY, "_LOADED");
  if (push_raw_field(L, "love.filesystem") != LUA_TABLE) return 0;
  api_load(L, luajit_texts_source, "=vmscope");
  lua.setmode(L, -1, JIT_OFF_FOR_FUNCTION);
  lua.pushvalue(L, -3);
  lua.pushvalue(L, -3);
  lua.pushcclosure(L, keep_from_lua, 0);
  lua.call(L, 3, 0);
  return 0;
}

void texts_note_entry(lua_State *L) {
  texts_note_search_path(L);
  if (lua.cpcall(L, ask_love, NULL) != 0) lua.settop(L, -2);
}

/* ---- Searching ---- */

struct text_search {
  struct text name; /* the chunk's */
  struct text file; /* that name without its mark */
  text_check *accept;
  void *context;
  struct buffer *path; /* of the file that was read last */
};

static bool try_file(const struct text_search *search, const char *folder, struct text path) {
  struct buffer text = {0};
  bool is_found = source_read(folder, path, &text, search->path, &(struct stat){0}) &&
                  search->accept(search->context, buffer_text(&text), buffer_string(search->path));
  buffer_free(&text);
  return is_found;
}

/* The chunk's name as a module's path: a/b, for a/b.lua or a.b. */
static void add_module(struct buffer *path, struct text file) {
  size_t extension = strlen(".lua");
  if (file.size > extension && memcmp(file.data + file.size - extension, ".lua", extension) == 0)
    file.size -= extension;
  for (size_t i = 0; i < file.size; i++)
    buffer_add(path, file.data[i] == '.' ? "/" : &file.data[i], 1);
}

static bool try_templates(const struct text_search *search, struct buffer *templates) {
  struct buffer path = {0};
  bool is_found = false;
  for (const char *at = buffer_string(templates); *at && !is_found; at += *at == ';') {
    for (buffer_reset(&path); *at && *at != ';'; at++)
      if (*at == '?')
        add_module(&path, search->file);
      else
        buffer_add(&path, at, 1);
    is_found = path.size && try_file(search, NULL, buffer_text(&path));
  }
  buffer_free(&path);
  return is_found;
}

static bool try_folder(const struct text_search *search, struct buffer *folder) {
  return try_file(search, buffer_string(folder), search->file);
}

/* Tries what was kept, newest first. `exists` is set if there was any. */
static bool try_kept(const struct text_search *search, enum kept_kind kind,
                     bool (*try_one)(const struct text_search *, struct buffer *), bool *exists) {
  struct text name = kind == KEPT_SEARCH_PATH ? text_of("") : search->name;
  struct buffer copy = {0};
  bool is_found = false;
  for (size_t position = SIZE_MAX, tried = 0;
       !is_found && tried < TRIED_MAX && find_earlier(kind, name, &position, &copy); tried++) {
    *exists = true;
    is_found = try_one(search, &copy);
  }
  buffer_free(&copy);
  return is_found;
}

static bool can_name_file(const struct text_search *search) {
  struct text file = search->file;
  return file.size && file.size <= PATH_MAX && !memchr(file.data, '\n', file.size);
}

static bool is_same_text(void *context, struct text text, const char *path) {
  (void)path;
  return text_equals(text, buffer_text(context));
}

/* A program that loads a string has often read it from the file that it names it after. */
static bool try_string(const struct text_search *search, struct buffer *string) {
  struct text_search copies = {search->name, search->file, is_same_text, string, search->path};
  bool is_in_file =
      can_name_file(search) && (try_file(&copies, NULL, search->file) ||
                                (*search->file.data != '/' &&
                                 (try_file(&copies, ".", search->file) ||
                                  try_kept(&copies, KEPT_SEARCH_PATH, try_templates, &(bool){0}))));
  return search->accept(search->context, buffer_text(string),
                        is_in_file ? buffer_string(search->path) : "");
}

static bool check_found(const void *context, struct text text, const struct stat *facts) {
  (void)facts;
  const struct text_search *search = context;
  return search->accept(search->context, text, buffer_string(search->path));
}

static bool try_source_path(const struct text_search *search) {
  struct buffer text = {0}, module = {0};
  add_module(&module, search->file);
  buffer_add_string(&module, ".lua");
  bool is_found = source_search(search->file, check_found, search, &text, search->path) ||
                  (!text_equals(buffer_text(&module), search->file) &&
                   source_search(buffer_text(&module), check_found, search, &text, search->path));
  buffer_free(&text);
  buffer_free(&module);
  return is_found;
}

/* A file whose loading we saw is not looked for elsewhere, unless the user says where: a namesake
 * could compile to the same function, and still have other comments. */
static bool try_files(const struct text_search *search) {
  bool was_seen = false;
  if (try_kept(search, KEPT_FOLDER, try_folder, &was_seen)) return true;
  if (!was_seen && is_file(search->name) &&
      (try_file(search, NULL, search->file) ||
       (is_relative_file(search->name) && try_file(search, ".", search->file))))
    return true;
  if (!was_seen && *search->file.data != '/' &&
      try_kept(search, KEPT_SEARCH_PATH, try_templates, &was_seen))
    return true;
  return try_source_path(search);
}

bool texts_search(struct text name, text_check *accept, void *context) {
  size_t mark = name.size && (*name.data == '@' || *name.data == '=');
  struct buffer path = {0};
  struct text_search search = {name, {name.data + mark, name.size - mark}, accept, context, &path};
  bool is_found = try_kept(&search, KEPT_TEXT, try_string, &(bool){0}) ||
                  (!mark && accept(context, name, "")) ||
                  (can_name_file(&search) && try_files(&search));
  buffer_free(&path);
  return is_found;
}
