#include "vm-plugin/hosts/sbcl/source.h"

#include "protocol/base/hash.h"
#include "vm-plugin/hosts/sbcl/vm.h"
#include "vm-plugin/kit/sources.h"

#define UNIX_EPOCH INT64_C(2208988800) /* as a universal time */

enum { FIRST_TO_COUNT_ALL = 20511, FORMS_MOST = 1 << 20 };

/* NULL unless it is there exactly once. */
static const char *find_selection(struct text text, struct text selection) {
  const char *end = text.data + text.size;
  const char *found = memmem(text.data, text.size, selection.data, selection.size);
  bool is_twice =
      found && memmem(found + 1, (size_t)(end - found - 1), selection.data, selection.size);
  return is_twice ? NULL : found;
}

/* A file counts if it has the date that the compiler saw, or the text that an editor sent. */
static bool was_compiled(const void *context, struct text text, const struct stat *facts) {
  const struct component *component = context;
  if (component->selection.size) return find_selection(text, component->selection);
  return facts->st_mtime + UNIX_EPOCH == (int64_t)component->date;
}

/* A namestring has a backslash before each character that would make it a pattern. */
static void set_path(struct lisp_source *source, struct text namestring) {
  buffer_reset(&source->path);
  for (size_t i = 0; i < namestring.size; i++) {
    i += namestring.data[i] == '\\' && i + 1 < namestring.size;
    buffer_add(&source->path, &namestring.data[i], 1);
  }
}

void lisp_source_open(struct lisp_source *source, const struct component *component) {
  *source = (struct lisp_source){.component = component, .top_form = NO_FORM};
  set_path(source, component->translated.size ? component->translated : component->file);
  struct text path = buffer_text(&source->path), selection = component->selection;
  uint64_t version = hash_bytes(component->date, selection.data, selection.size);
  if (path.size && *path.data == '/')
    source->file = source_file_find(path, version, was_compiled, component);
  if (!source->file) {
    set_path(source, component->file);
    source->text = selection.size ? selection : component->form;
    return;
  }
  source->id = source->file->id;
  source->text = source->file->text;
  if (selection.size)
    source->base = (size_t)(find_selection(source->text, selection) - source->text.data);
  source_report(source->id, source->text, source->file->path);
}

void lisp_source_close(struct lisp_source *source) {
  buffer_free(&source->path);
  buffer_free(&source->forms);
  buffer_free(&source->sites);
}

/* A compiled file has its positions at its end, so they are missing while it is being loaded. Those
 * that were counted instead are kept for the latest such file. */
static bool count_to_position(const struct lisp_source *source, uint32_t top_form,
                              size_t *position) {
  static struct buffer positions;
  static uint64_t counted;
  if (counted != source->id) buffer_reset(&positions);
  counted = source->id;
  size_t count = ITEM_COUNT(positions, size_t),
         at = count ? ITEMS(positions, size_t)[count - 1] : 0;
  for (; count <= top_form && (!count || forms_skip(source->text, &at)); count++)
    buffer_add(&positions, &at, sizeof at);
  if (positions.failed || count <= top_form) return false;
  *position = ITEMS(positions, size_t)[top_form];
  return true;
}

static bool find_position(const struct lisp_source *source, uint32_t top_form, size_t *position) {
  const struct component *component = source->component;
  if (component->form.size) return true;
  if (component->positions.size) return component_position(component, top_form, position);
  return !component->selection.size && count_to_position(source, top_form, position);
}

static void read_top_form(struct lisp_source *source, uint32_t top_form) {
  const struct component *component = source->component;
  size_t position = 0;
  source->top_form = top_form;
  source->forms.size = 0;
  if (!source->text.size || top_form == NO_FORM || !sbcl.release ||
      !find_position(source, top_form, &position))
    return;
  struct buffer used = {0};
  for (EACH_ITEM(const struct location, location, component->locations)) {
    if (location->top_form != top_form || location->form >= FORMS_MOST) continue;
    if (location->form >= used.size) buffer_extend(&used, location->form + 1 - used.size);
    if (!used.failed) used.data[location->form] = true;
  }
  if (!used.failed)
    forms_place(source->text, source->base + position,
                sbcl.release >= FIRST_TO_COUNT_ALL ? NUMBERING_COUNTS_ALL : NUMBERING_SKIPS_QUOTED,
                buffer_text(&used), &source->forms, &source->sites);
  buffer_free(&used);
}

static const struct form *forms_of(const struct lisp_source *source, size_t *count) {
  *count = ITEM_COUNT(source->forms, struct form);
  return (const struct form *)source->forms.data;
}

struct site lisp_source_find(struct lisp_source *source, uint32_t top_form, uint32_t form) {
  if (top_form != source->top_form) read_top_form(source, top_form);
  size_t count;
  const struct form *forms = forms_of(source, &count);
  if (!count) return (struct site){0};
  const struct site *sites = (const struct site *)source->sites.data;
  if (form < ITEM_COUNT(source->sites, struct site) && sites[form].end) return sites[form];
  return (struct site){forms->start, forms[count - 1].end, .latest = forms[count - 1].end - 1};
}

static size_t count_forms_before(const struct lisp_source *source, uint32_t limit) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  return PARTITION_POINT(i, count, forms[i].start < limit);
}

uint32_t lisp_source_last_form_before(const struct lisp_source *source, uint32_t limit) {
  size_t count, before = count_forms_before(source, limit);
  const struct form *last = before ? &forms_of(source, &count)[before - 1] : NULL;
  return !last ? 0 : last->kind >= HOLE_CODE ? last->end - 1 : last->start;
}

struct site lisp_source_enclosing(const struct lisp_source *source, struct site part) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  for (size_t i = count_forms_before(source, part.start + 1); i-- > 0;)
    if (forms[i].end >= part.end) return (struct site){forms[i].start, .end = forms[i].end};
  return part;
}

uint32_t lisp_source_line(const struct lisp_source *source, uint32_t offset) {
  return source->file ? source_file_line_at(source->file, offset) : 0;
}
