/* Decodes SBCL's debug information, in its older and its newer form. Neither says which version it
 * is of, so the result counts only if it uses up its bytes exactly and fits the code. */
#include "vm-plugin/hosts/sbcl/component.h"

#include "vm-plugin/hosts/sbcl/snapshot.h"

/* A location's first byte. */
enum {
  KIND_BITS = 7,
  HAS_STEP = 1 << 3,
  HAS_CONTEXT = 1 << 4,
  HAS_LIVE_SET = 1 << 5,
  IS_FORM_ZERO = 1 << 6,
  IS_AS_BEFORE = 1 << 7
};

/* In the newer form: the two bytes before a lambda, a variable's first byte, and an argument. */
enum { RETURNS_SHIFT = 5, RETURNS_ARE_LISTED = 1 };
enum {
  HAS_VARIABLES = 1,
  HAS_BLOCKS = 2,
  HAS_ARGUMENTS = 4,
  HAS_TOP_FORM = 8,
  HAS_CLOSURE = 16,
  HAS_BINDINGS = 32,
  HAS_SAME_NAME = 64
};
enum {
  IS_PACKAGED = 2,
  IS_SAVED = 8,
  IS_NAMED_ALIKE = 16,
  IS_MINIMAL = 32,
  IS_DELETED = 64,
  IS_INDIRECT = 128
};
enum { ARGUMENT_KEYWORD = 5, ARGUMENT_PACKAGED, ARGUMENT_UNINTERNED };

/* From this version on, locations come block by block, each after a list of its successors. */
enum { FIRST_WITH_SUCCESSORS = 20503 };

struct decoder {
  struct component *component;
  struct buffer contexts; /* of texts */
  uint64_t variable_count;
  struct location last;
  bool failed;
};

static uint32_t next_number(struct cursor *cursor) {
  uint64_t number = cursor_varint(cursor);
  return number < UINT32_MAX ? (uint32_t)number : UINT32_MAX;
}

/* A count and that many numbers; a string is such a list of characters. */
static void skip_list(struct cursor *cursor) {
  for (uint32_t left = next_number(cursor); left && !cursor->failed; left--) next_number(cursor);
}

static struct cursor next_vector(struct cursor *cursor) {
  struct text bytes = cursor_take(cursor, next_number(cursor));
  return cursor_over(bytes.data, bytes.size);
}

static struct lambda *last_lambda(const struct decoder *decoder) {
  const struct buffer *lambdas = &decoder->component->lambdas;
  return lambdas->size ? (struct lambda *)(lambdas->data + lambdas->size) - 1 : NULL;
}

static void begin_lambda(struct decoder *decoder, struct lambda lambda) {
  struct buffer *lambdas = &decoder->component->lambdas;
  decoder->last = (struct location){.lambda = (uint32_t)ITEM_COUNT(*lambdas, struct lambda)};
  buffer_add(lambdas, &lambda, sizeof lambda);
}

static void read_location(struct decoder *decoder, struct cursor *cursor, uint32_t top_form) {
  static const enum location_kind kinds[] = {LOCATION_RETURN, LOCATION_RETURN, LOCATION_ERROR,
                                             LOCATION_OTHER,  LOCATION_BLOCK,  LOCATION_OTHER,
                                             LOCATION_RETURN, LOCATION_BLOCK};
  struct location *last = &decoder->last;
  uint8_t flags = cursor_u8(cursor);
  last->kind = kinds[flags & KIND_BITS];
  last->offset += next_number(cursor);
  last->top_form = top_form == NO_FORM ? next_number(cursor) : top_form;
  bool has_same_form = flags & IS_AS_BEFORE && flags & HAS_LIVE_SET;
  if (!(flags & IS_FORM_ZERO) && !has_same_form) last->form = next_number(cursor);
  if (flags & HAS_LIVE_SET && !(flags & IS_AS_BEFORE))
    cursor_take(cursor, (decoder->variable_count + 7) / 8);
  if (flags & HAS_STEP) skip_list(cursor);
  if (flags & HAS_CONTEXT) next_number(cursor);
  struct location location = *last;
  if (flags & IS_FORM_ZERO) location.form = 0;
  decoder->failed |= cursor->failed || location.offset > decoder->component->bytes.size;
  buffer_add(&decoder->component->locations, &location, sizeof location);
}

/* ---- Decompressing: each appends to `plain`, and returns false for damaged bytes ---- */

enum {
  /* Followed by 0, each stands for itself. Else a distance follows, and for the first a length. */
  COPY_ANY = 210,
  COPY_THREE = 218,
  LONGEST_COMPRESSED = 64 << 10, /* a longer vector is stored as it is */
  PLAIN_MOST = 16 << 20
};

/* Older versions have a scheme of their own for a function's locations. */
static bool inflate_locations(struct text bytes, struct buffer *plain) {
  if (bytes.size > LONGEST_COMPRESSED) {
    buffer_add(plain, bytes.data, bytes.size);
    return !plain->failed;
  }
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  while (cursor.left) {
    uint8_t byte, near = 0;
    cursor_read(&cursor, &byte, 1);
    if (byte == COPY_THREE) cursor_read(&cursor, &near, 1);
    uint64_t distance = byte == COPY_ANY ? cursor_varint(&cursor) : near;
    if (!distance) {
      buffer_add(plain, &byte, 1);
      continue;
    }
    uint64_t length = byte == COPY_ANY ? cursor_varint(&cursor) : 3;
    if (distance > plain->size || length > PLAIN_MOST || plain->size > PLAIN_MOST ||
        !buffer_reserve(plain, length))
      return false;
    for (; length; length--, plain->size++)
      plain->data[plain->size] = plain->data[plain->size - distance];
  }
  return !cursor.failed && !plain->failed;
}

/* Newer ones use Zstandard for a component's map, and so have that library loaded. */
static bool inflate_map(struct text bytes, struct buffer *plain) {
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  uint64_t size = cursor_varint(&cursor);
  void *room = sbcl.decompress && size <= PLAIN_MOST ? buffer_extend(plain, size) : NULL;
  return room && sbcl.decompress(room, size, cursor.at, cursor.left) == size;
}

/* ---- The older form ---- */

static void read_offsets(struct decoder *decoder, struct text bytes) {
  char padded[64] = {0}; /* they are the bytes of an integer, which has no leading zeros */
  memcpy(padded, bytes.data, bytes.size < sizeof padded ? bytes.size : sizeof padded);
  struct cursor cursor = cursor_over(padded, sizeof padded);
  struct lambda *lambda = last_lambda(decoder);
  if (!lambda) return;
  lambda->offset = next_number(&cursor);
  lambda->elsewhere = next_number(&cursor);
  next_number(&cursor); /* its form */
  lambda->start = lambda->offset + next_number(&cursor);
}

static void read_locations(struct decoder *decoder, struct text bytes, bool is_compressed) {
  struct buffer plain = {0};
  if (is_compressed) {
    decoder->failed |= !inflate_locations(bytes, &plain);
    bytes = (struct text){plain.data, plain.size};
  }
  const struct lambda *lambda = last_lambda(decoder);
  for (struct cursor cursor = cursor_over(bytes.data, bytes.size); lambda && cursor.left;)
    read_location(decoder, &cursor, lambda->top_form);
  buffer_free(&plain);
}

/* ---- The newer form ---- */

static uint64_t count_variables(struct cursor cursor) {
  uint64_t count = 0;
  for (; cursor.left; count++) {
    uint8_t flags = cursor_u8(&cursor);
    if (!(flags & (IS_MINIMAL | IS_NAMED_ALIKE))) skip_list(&cursor);
    if (flags & IS_PACKAGED && !(flags & IS_MINIMAL)) skip_list(&cursor);
    for (int places = !(flags & IS_DELETED) + !!(flags & IS_SAVED) + !!(flags & IS_INDIRECT);
         places; places--)
      next_number(&cursor);
  }
  return count;
}

static void skip_arguments(struct cursor *cursor) {
  for (uint32_t left = next_number(cursor); left && !cursor->failed; left--) {
    uint32_t argument = next_number(cursor);
    if (argument >= ARGUMENT_KEYWORD && argument <= ARGUMENT_UNINTERNED) skip_list(cursor);
    if (argument == ARGUMENT_PACKAGED) skip_list(cursor);
  }
}

static void read_blocks(struct decoder *decoder, struct cursor cursor, uint32_t top_form) {
  bool is_flat = sbcl.release < FIRST_WITH_SUCCESSORS;
  while (cursor.left && is_flat) read_location(decoder, &cursor, top_form);
  while (cursor.left) {
    for (uint32_t successors = next_number(&cursor) >> 1; successors && cursor.left; successors--)
      next_number(&cursor);
    for (uint32_t left = next_number(&cursor); left && !cursor.failed; left--)
      read_location(decoder, &cursor, top_form);
  }
  decoder->failed |= cursor.failed;
}

/* `lambda` is the one before, to which its name and offsets may refer. */
static void read_lambda(struct decoder *decoder, struct cursor *cursor, struct lambda *lambda) {
  uint8_t options = cursor_u8(cursor), flags = cursor_u8(cursor);
  if (!(flags & HAS_SAME_NAME)) {
    uint32_t index = next_number(cursor);
    decoder->failed |= index >= ITEM_COUNT(decoder->contexts, struct text);
    if (!decoder->failed) lambda->name = ((const struct text *)decoder->contexts.data)[index];
  }
  decoder->variable_count = flags & HAS_VARIABLES ? count_variables(next_vector(cursor)) : 0;
  struct cursor blocks = flags & HAS_BLOCKS ? next_vector(cursor) : cursor_over("", 0);
  lambda->top_form = flags & HAS_TOP_FORM ? next_number(cursor) : NO_FORM;
  if (flags & HAS_VARIABLES && flags & HAS_ARGUMENTS) skip_arguments(cursor);
  if ((options >> RETURNS_SHIFT & 3) == RETURNS_ARE_LISTED) skip_list(cursor);
  if (flags & HAS_CLOSURE) next_number(cursor);
  if (flags & HAS_BINDINGS) next_number(cursor);
  lambda->offset += next_number(cursor);
  lambda->start = lambda->offset + next_number(cursor);
  lambda->elsewhere += next_number(cursor);
  begin_lambda(decoder, *lambda);
  read_blocks(decoder, blocks, lambda->top_form);
}

static void read_map(struct decoder *decoder, struct text bytes, bool is_compressed) {
  struct buffer plain = {0};
  if (is_compressed) {
    decoder->failed |= !inflate_map(bytes, &plain);
    bytes = (struct text){plain.data, plain.size};
  }
  struct lambda lambda = {.name = decoder->component->name};
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  while (cursor.left && !decoder->failed) read_lambda(decoder, &cursor, &lambda);
  decoder->failed |= cursor.failed;
  buffer_free(&plain);
}

/* ---- The snapshot ---- */

static bool lambdas_fit(const struct component *component) {
  const struct lambda *lambdas = (const struct lambda *)component->lambdas.data;
  size_t count = ITEM_COUNT(component->lambdas, struct lambda);
  for (size_t i = 0; i < count; i++) {
    const struct lambda *lambda = &lambdas[i], *before = i ? lambda - 1 : lambda;
    if (lambda->offset < before->offset || lambda->elsewhere < before->elsewhere ||
        lambda->start < lambda->offset || lambda->start > lambdas->elsewhere ||
        lambda->elsewhere > component->bytes.size)
      return false;
  }
  return count > 0;
}

static void read_part(struct decoder *decoder, const struct snapshot_part *part,
                      struct text bytes) {
  struct component *component = decoder->component;
  switch (part->header.kind) {
  case PART_CODE:
  case PART_STUB:
    component->is_stub = part->header.kind == PART_STUB;
    component->id = part->numbers[0];
    component->address = part->numbers[1];
    component->time = part->header.time;
    component->bytes = bytes;
    break;
  case PART_NAME: component->name = bytes; break;
  case PART_ENTRY:
    buffer_add(&component->entries, &(uint32_t){(uint32_t)part->numbers[0]}, sizeof(uint32_t));
    break;
  case PART_FILE:
    component->file = bytes;
    component->date = part->numbers[0];
    break;
  case PART_POSITIONS:
    component->positions = bytes;
    component->position_size = part->numbers[0];
    break;
  case PART_TRANSLATED: component->translated = bytes; break;
  case PART_FORM: component->form = bytes; break;
  case PART_SELECTION: component->selection = bytes; break;
  case PART_FUNCTION:
    begin_lambda(decoder, (struct lambda){bytes, .top_form = (uint32_t)part->numbers[0] - 1});
    decoder->variable_count = part->numbers[1];
    break;
  case PART_OFFSETS: read_offsets(decoder, bytes); break;
  case PART_LOCATIONS: read_locations(decoder, bytes, part->numbers[0]); break;
  case PART_CONTEXT: buffer_add(&decoder->contexts, &bytes, sizeof bytes); break;
  case PART_MAP: read_map(decoder, bytes, part->numbers[0]); break;
  default: break;
  }
}

bool component_read(struct component *component, struct text parts) {
  *component = (struct component){0};
  struct decoder decoder = {component, .failed = false};
  struct snapshot_part part;
  struct text bytes;
  struct cursor rest = cursor_over(parts.data, parts.size);
  while (snapshot_next_part(&rest, &part, &bytes)) read_part(&decoder, &part, bytes);
  buffer_free(&decoder.contexts);
  if (decoder.failed || !lambdas_fit(component)) {
    component->lacks_debug_info = !component->is_stub;
    component->lambdas.size = component->locations.size = 0;
    begin_lambda(&decoder, (struct lambda){component->name, .top_form = NO_FORM,
                                           .elsewhere = (uint32_t)component->bytes.size});
  }
  return !component->entries.failed && !component->lambdas.failed && !component->locations.failed;
}

void component_free(struct component *component) {
  buffer_free(&component->entries);
  buffer_free(&component->lambdas);
  buffer_free(&component->locations);
}

bool component_position(const struct component *component, uint32_t top_form, size_t *position) {
  size_t size = component->position_size;
  *position = 0;
  if (!size || size > sizeof(uint32_t) || top_form >= component->positions.size / size)
    return false;
  memcpy(position, component->positions.data + top_form * size, size);
  return true;
}
