#include "vm-plugin/hosts/sbcl/source.h"

#include "protocol/base/binary_search.h"
#include "protocol/base/hash.h"
#include "vm-plugin/hosts/sbcl/forms.h"
#include "vm-plugin/hosts/sbcl/vm.h"
#include "vm-plugin/kit/sources.h"

#define UNIX_EPOCH INT64_C(2208988800) /* as a universal time */

enum { FIRST_TO_COUNT_ALL = 20511 };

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

void lisp_source_open(struct lisp_source *source, const struct component *component) {
  *source = (struct lisp_source){.component = component, .top_form = NO_FORM};
  /* A namestring has a backslash before each character that would make it a pattern. */
  for (size_t i = 0; i < component->file.size; i++) {
    i += component->file.data[i] == '\\' && i + 1 < component->file.size;
    buffer_add(&source->path, &component->file.data[i], 1);
  }
  struct text path = buffer_text(&source->path), selection = component->selection;
  uint64_t version = hash_bytes(component->date, selection.data, selection.size);
  if (path.size && *path.data == '/')
    source->file = source_file_find(path, version, was_compiled, component);
  if (!source->file) {
    source->text = selection.size ? selection : component->form;
    return;
  }
  source->id = source->file->id;
  source->text = source->file->text;
  if (selection.size)
    source->base = (size_t)(find_selection(source->text, selection) - source->text.data);
  source_report(source->id, source->text);
}

void lisp_source_close(struct lisp_source *source) {
  buffer_free(&source->path);
  buffer_free(&source->forms);
}

static void read_top_form(struct lisp_source *source, uint32_t top_form) {
  const struct component *component = source->component;
  size_t position = 0;
  source->top_form = top_form;
  source->forms.size = 0;
  if (!source->text.size || top_form == NO_FORM || !sbcl.release ||
      (!component->form.size && !component_position(component, top_form, &position)))
    return;
  forms_read(source->text, source->base + position,
             sbcl.release >= FIRST_TO_COUNT_ALL ? NUMBERING_COUNTS_ALL : NUMBERING_SKIPS_QUOTED,
             &source->forms);
}

static const struct form *forms_of(const struct lisp_source *source, size_t *count) {
  *count = COUNT_OF(source->forms, struct form);
  return (const struct form *)source->forms.data;
}

struct site lisp_source_find(struct lisp_source *source, uint32_t top_form, uint32_t form) {
  if (top_form != source->top_form) read_top_form(source, top_form);
  size_t count;
  const struct form *forms = forms_of(source, &count);
  if (!count) return (struct site){0};
  const struct form *found = &forms[form < count ? form : 0];
  return (struct site){found->start, found->end, form < count};
}

/* Forms are numbered in the order of their starts. */
static size_t count_forms_before(const struct lisp_source *source, uint32_t limit) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  return PARTITION_POINT(i, count, forms[i].start < limit);
}

uint32_t lisp_source_last_form_before(const struct lisp_source *source, uint32_t limit) {
  size_t count, before = count_forms_before(source, limit);
  return before ? forms_of(source, &count)[before - 1].start : 0;
}

struct site lisp_source_enclosing(const struct lisp_source *source, struct site part) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  for (size_t i = count_forms_before(source, part.start + 1); i-- > 0;)
    if (forms[i].end >= part.end) return (struct site){forms[i].start, forms[i].end, true};
  return part;
}

uint32_t lisp_source_line(const struct lisp_source *source, uint32_t offset) {
  return source->file ? source_file_line_at(source->file, offset) : 0;
}
