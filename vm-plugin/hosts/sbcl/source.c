#include "vm-plugin/hosts/sbcl/source.h"

#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/sbcl/forms.h"
#include "vm-plugin/hosts/sbcl/vm.h"
#include "vm-plugin/kit/sources.h"

#include <stdlib.h>

#define UNIX_EPOCH INT64_C(2208988800) /* as a universal time */

enum { KEPT_BYTES = 8 << 20, FIRST_TO_COUNT_ALL = 20511 };

struct file {
  uint64_t id;
  struct buffer text, line_starts;
};

/* By path and date. A file is kept since it may be edited while its code still runs. */
static struct map files;
static size_t kept_bytes;

static void free_file(struct file *file) {
  buffer_free(&file->text);
  buffer_free(&file->line_starts);
  free(file);
}

static void forget_files(void) {
  for (size_t i = 0; i < files.capacity; i++)
    if (files.entries[i].value) free_file(map_get_pointer(&files, files.entries[i].key));
  map_free(&files);
  kept_bytes = 0;
}

static bool index_lines(struct file *file) {
  for (uint32_t offset = 0; offset < file->text.size; offset++)
    if (!offset || file->text.data[offset - 1] == '\n')
      buffer_add(&file->line_starts, &offset, sizeof offset);
  return !file->line_starts.failed;
}

static const char *find_selection(const struct file *file, struct text selection) {
  const char *end = file->text.data + file->text.size;
  const char *found = memmem(file->text.data, file->text.size, selection.data, selection.size);
  bool is_twice =
      found && memmem(found + 1, (size_t)(end - found - 1), selection.data, selection.size);
  return is_twice ? NULL : found;
}

/* A file counts if it has the date that the compiler saw, or the text that an editor sent. */
static const struct file *file_of(const struct component *component, const char *path) {
  struct text selection = component->selection;
  uint64_t key =
      hash_bytes(hash_bytes(component->date, path, strlen(path)), selection.data, selection.size);
  struct file *file = map_get_pointer(&files, key);
  if (file) return file;
  if (kept_bytes > KEPT_BYTES) forget_files();
  struct stat facts;
  if (*path != '/' || !(file = calloc(1, sizeof *file))) return NULL;
  if (!source_file_read(path, SOURCE_MAX_SIZE, &file->text, &facts) ||
      (selection.size ? !find_selection(file, selection)
                      : facts.st_mtime + UNIX_EPOCH != (int64_t)component->date) ||
      !index_lines(file) || !map_put_pointer(&files, key, file)) {
    free_file(file);
    return NULL;
  }
  file->id = source_id((struct text){file->text.data, file->text.size});
  kept_bytes += file->text.size + file->line_starts.size;
  return file;
}

void source_open(struct source *source, const struct component *component) {
  *source = (struct source){.component = component, .top_form = NO_FORM};
  /* A namestring has a backslash before each character that would make it a pattern. */
  for (size_t i = 0; i < component->file.size; i++) {
    i += component->file.data[i] == '\\' && i + 1 < component->file.size;
    buffer_add(&source->path, &component->file.data[i], 1);
  }
  const struct file *file = source->file = file_of(component, buffer_string(&source->path));
  if (!file) {
    source->text = component->selection.size ? component->selection : component->form;
    return;
  }
  source->id = file->id;
  source->text = (struct text){file->text.data, file->text.size};
  if (component->selection.size)
    source->base = (size_t)(find_selection(file, component->selection) - file->text.data);
  source_report(file->id, source->text);
}

void source_close(struct source *source) {
  buffer_free(&source->path);
  buffer_free(&source->forms);
}

static void read_top_form(struct source *source, uint32_t top_form) {
  const struct component *component = source->component;
  size_t position = 0;
  source->top_form = top_form;
  source->forms.size = 0;
  if (!source->text.size || top_form == NO_FORM || !runtime.release ||
      (!component->form.size && !component_position(component, top_form, &position)))
    return;
  forms_read(source->text, source->base + position,
             runtime.release >= FIRST_TO_COUNT_ALL ? NUMBERING_COUNTS_ALL : NUMBERING_SKIPS_QUOTED,
             &source->forms);
}

static const struct form *forms_of(const struct source *source, size_t *count) {
  *count = COUNT_OF(source->forms, struct form);
  return (const struct form *)source->forms.data;
}

struct site source_find(struct source *source, uint32_t top_form, uint32_t form) {
  if (top_form != source->top_form) read_top_form(source, top_form);
  size_t count;
  const struct form *forms = forms_of(source, &count);
  if (!count) return (struct site){0};
  const struct form *found = &forms[form < count ? form : 0];
  return (struct site){found->start, found->end, form < count};
}

/* Forms are numbered in the order of their starts. */
static size_t count_forms_before(const struct source *source, uint32_t limit) {
  size_t low = 0, high;
  const struct form *forms = forms_of(source, &high);
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (forms[middle].start < limit)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

uint32_t source_last_form_before(const struct source *source, uint32_t limit) {
  size_t count, before = count_forms_before(source, limit);
  return before ? forms_of(source, &count)[before - 1].start : 0;
}

struct site source_enclosing(const struct source *source, struct site part) {
  size_t count;
  const struct form *forms = forms_of(source, &count);
  for (size_t i = count_forms_before(source, part.start + 1); i-- > 0;)
    if (forms[i].end >= part.end) return (struct site){forms[i].start, forms[i].end, true};
  return part;
}

uint32_t source_line(const struct source *source, uint32_t offset) {
  if (!source->file) return 0;
  const uint32_t *starts = (const uint32_t *)source->file->line_starts.data;
  size_t low = 0;
  for (size_t high = COUNT_OF(source->file->line_starts, uint32_t); low < high;) {
    size_t middle = low + (high - low) / 2;
    if (starts[middle] <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return (uint32_t)low;
}
