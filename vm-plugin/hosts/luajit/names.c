#include "vm-plugin/hosts/luajit/names.h"

#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/luajit/api.h"
#include "vm-plugin/hosts/luajit/declarations.h"
#include "vm-plugin/hosts/luajit/functions.h"
#include "vm-plugin/hosts/luajit/sources.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/sources.h"

enum { DECLARED_BYTES = 1 << 20, BYTECODE_MARK = 0x1b };

/* What is known of the functions of the chunks seen lately, in two generations, of which the older
 * is dropped when the newer is full. Under LOCK_HOSTS. */
struct declaration {
  uint64_t source; /* 0 if only the name is known */
  char name[];
};
static struct generation {
  struct map by_id; /* 1 + an offset into `declarations` */
  struct buffer declarations;
} newer, older;

struct chunk {
  struct text name;
  uint64_t source;
  uint64_t wanted; /* the id of a function */
  bool has_wanted;
};

static void declare(void *context, const struct vm_function *function, const char *name) {
  const struct chunk *chunk = context;
  uint64_t id = function_id_in(NULL, function, chunk->name);
  lock(LOCK_HOSTS);
  if (!chunk->source && map_get(&newer.by_id, id)) { /* loaded again, which tells nothing new */
    unlock(LOCK_HOSTS);
    return;
  }
  if (newer.declarations.size > DECLARED_BYTES || newer.declarations.failed) {
    map_free(&older.by_id);
    buffer_free(&older.declarations);
    older = newer;
    newer = (struct generation){0};
  }
  size_t offset = newer.declarations.size, size = (strlen(name) + SLOT) / SLOT * SLOT;
  struct declaration *declaration = buffer_extend(&newer.declarations, sizeof *declaration + size);
  if (declaration && map_put(&newer.by_id, id, offset + 1)) {
    declaration->source = chunk->source;
    memcpy(declaration->name, name, strlen(name));
  }
  unlock(LOCK_HOSTS);
}

/* Sets `name`, and returns the source's id or 0. */
static uint64_t look_up(uint64_t id, struct buffer *name) {
  lock(LOCK_HOSTS);
  const struct generation *generation = map_get(&newer.by_id, id) ? &newer : &older;
  uint64_t offset = map_get(&generation->by_id, id), source = 0;
  buffer_reset(name);
  if (offset) {
    const struct declaration *found =
        (const struct declaration *)(generation->declarations.data + offset - 1);
    buffer_add_string(name, found->name);
    source = found->source;
  }
  unlock(LOCK_HOSTS);
  return source;
}

static struct text text_of_string(const struct lj_string *string, size_t most) {
  return (struct text){(const char *)(string + 1), string->size < most ? string->size : most};
}

void names_note_chunk(const struct vm_function *function, const struct lj_string *source) {
  const struct lj_string *name = (const struct lj_string *)function->prototype.chunk_name;
  struct chunk chunk = {.name = text_of_string(name, CHUNK_NAME_MAX)};
  if (source == name && name->size <= CHUNK_NAME_MAX) return; /* a request carries all of it */
  if (source)
    sources_keep(chunk.name, text_of_string(source, SIZE_MAX));
  else if (*chunk.name.data == '@')
    sources_note_folder(chunk.name);
  /* A file may be changed, gone or in an archive by the time that its names are wanted. */
  if (!source) declarations_each(function, declare, &chunk);
}

static void check_for_wanted(void *context, const struct vm_function *function, const char *name) {
  (void)name;
  struct chunk *chunk = context;
  chunk->has_wanted |= function_id_in(NULL, function, chunk->name) == chunk->wanted;
}

/* One state parses all the texts of a batch. Making and closing one maps memory, which holds up the
 * program's threads. */
static lua_State *parser;

/* Returns whether `text` is the source of the function wanted. */
static bool try_source(void *context, struct text text) {
  struct chunk *chunk = context;
  if (!text.size || *text.data == BYTECODE_MARK) return false;
  if (!parser) parser = lua.newstate();
  lua_State *L = parser;
  if (!L) return false;
  struct vm_function top;
  if (lua.loadbuffer(L, text.data, text.size, "=") == 0 &&
      function_read(NULL, (uintptr_t)lua.topointer(L, -1), &top)) {
    check_for_wanted(chunk, &top, "");
    declarations_each(&top, check_for_wanted, chunk);
  }
  if (chunk->has_wanted) {
    chunk->source = source_id(text);
    source_report(chunk->source, text);
    declare(chunk, &top, "");
    declarations_each(&top, declare, chunk);
  }
  lua.settop(L, 0);
  return chunk->has_wanted;
}

static void answer(void *unused, const struct record *message) {
  (void)unused;
  const struct name_request *request = (const struct name_request *)message;
  struct record_function function = request->function;
  struct chunk chunk = {{request->chunk_name, request->name_size}, .wanted = function.id};
  struct buffer name = {0}, records = {0};
  uint64_t source = look_up(chunk.wanted, &name), key = hash_word(RECORD_FUNCTION, chunk.wanted);
  bool has_source = source && source_refresh(source);
  /* What is known to have no source is not searched for again. */
  if (!report_refresh(key) || (source && !has_source)) {
    if (!has_source)
      source = sources_try(chunk.name, try_source, &chunk) ? look_up(chunk.wanted, &name) : 0;
    char file[FUNCTION_TEXT_MAX];
    function.source = source;
    record_add_function(&records, function, buffer_text(&name), chunk_file(chunk.name, file));
    report_retained(key, RETAIN_WHILE_ROOM, &records);
  }
  buffer_free(&name);
  buffer_free(&records);
}

void names_answer(void) {
  queue_drain(&name_requests, answer, NULL);
  if (parser) lua.close(parser);
  parser = NULL;
}
