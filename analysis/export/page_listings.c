/* The source of the page's functions, and the instructions of its code. */
#include "analysis/export/page.h"
#include "analysis/views/disassembly.h"
#include "analysis/views/line_index.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- The lines of source that the page holds: those of sampled functions ---- */

/* The profile knows a function only if it was sampled or compiled, so it cannot say where the
 * others lie. A file's top level, and a function in which another is known to be defined, therefore
 * give only the lines that have samples. */

enum {
  MAX_RANGE = 12,      /* lines; a longer range of a top level may well include a definition */
  MAX_LINE_SIZE = 1000 /* a longer line is minified, and has many functions on it */
};

struct function_start {
  uint64_t file; /* the hash of its name, since a function may be known without its source */
  uint32_t line;
};

struct excerpts {
  struct page *page;
  struct map *chosen;
  struct function_start *starts; /* of all functions, in order */
  size_t start_count;
};

DEFINE_ORDER(compare_starts, struct function_start, RISING(file), RISING(line));

/* Whether a function begins after the line `first`, and by the line `last`. */
static bool has_start(const struct excerpts *excerpts, uint64_t file, uint32_t first,
                      uint32_t last) {
  const struct function_start *starts = excerpts->starts, after = {file, first};
  size_t next = PARTITION_POINT(i, excerpts->start_count, compare_starts(&starts[i], &after) <= 0);
  return next < excerpts->start_count && starts[next].file == file && starts[next].line <= last;
}

static bool is_top_level(const struct model_function *function) {
  static const char *const names[] = {"main chunk", "<module>", "(top level)"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (strcmp(function->name, names[i]) == 0) return true;
  return false;
}

/* Text that the program gave its compiler as a string came from the heap. */
static bool is_from_file(struct export_job *export, const struct model_function *function) {
  const char *file = function->file;
  return file && *file != '[' && *file != '<' &&
         (strpbrk(file, "./") || export_is_script(export, file));
}

static void choose(struct excerpts *excerpts, uint32_t function, uint32_t first, uint32_t last) {
  struct view *view = excerpts->page->export->view;
  struct pool *pool = &view->pool;
  uint64_t source = (uint64_t)excerpts->page->model->functions[function].source;
  uint32_t count = source_line_count(view, function);
  if (!first || first > count) return;
  bool *lines = map_get_pointer(excerpts->chosen, source);
  if (!lines && (lines = POOL_ARRAY(pool, bool, (size_t)count + 1)))
    pool_put(pool, excerpts->chosen, source, (uintptr_t)lines);
  for (uint32_t line = first; lines && line <= last && line <= count; line++)
    lines[line] = source_line(view, function, line).size <= MAX_LINE_SIZE;
}

static void choose_sampled(struct excerpts *excerpts, const struct model_frame *frame) {
  const struct model_function *function = &excerpts->page->model->functions[frame->function];
  bool is_whole = frame->line <= function->line && frame->last_line >= function->last_line;
  if (frame->last_line == frame->line ||
      (frame->last_line - frame->line < MAX_RANGE && !is_whole &&
       !has_start(excerpts, hash_string(0, function->file), frame->line, frame->last_line)))
    choose(excerpts, frame->function, frame->line, frame->last_line);
}

/* Debug information does not say where a native function ends: it goes on to its last sample. */
static uint32_t *find_ends(const struct page *page) {
  const struct model *model = page->model;
  uint32_t *ends = POOL_ARRAY(&page->export->view->pool, uint32_t, model->function_count);
  for (uint32_t i = 1; ends && i < model->function_count; i++)
    ends[i] = model->functions[i].last_line;
  for (uint32_t node = 1; ends && node < page->stacks.count; node++) {
    const struct model_frame *frame = tree_frame(model, &page->stacks, node);
    if (model->functions[frame->function].library && frame->line > ends[frame->function])
      ends[frame->function] = frame->line;
  }
  return ends;
}

/* Fills `chosen` with the lines that the page may hold, in the form of a view's `allowed_lines`. */
static void choose_excerpts(struct page *page, struct map *chosen) {
  const struct model *model = page->model;
  struct view *view = page->export->view;
  struct excerpts excerpts = {page, chosen,
                              POOL_ARRAY(&view->pool, struct function_start, model->function_count),
                              model->function_count};
  bool *is_wanted = POOL_ARRAY(&view->pool, bool, model->function_count);
  const uint32_t *ends = find_ends(page);
  if (!view_ok(view)) return;
  for (uint32_t i = 0; i < model->function_count; i++)
    excerpts.starts[i] =
        (struct function_start){hash_string(0, model->functions[i].file), model->functions[i].line};
  qsort(excerpts.starts, excerpts.start_count, sizeof *excerpts.starts, compare_starts);
  for (uint32_t i = 1; i < model->function_count; i++) {
    const struct model_function *function = &model->functions[i];
    is_wanted[i] =
        page->has_function[i] && function->source && is_from_file(page->export, function);
    if (!is_wanted[i] || is_top_level(function)) continue;
    bool has_others = has_start(&excerpts, hash_string(0, function->file), function->line, ends[i]);
    choose(&excerpts, i, function->line, has_others ? function->line : ends[i]);
  }
  for (uint32_t node = 1; node < page->stacks.count; node++) {
    const struct model_frame *frame = tree_frame(model, &page->stacks, node);
    if (is_wanted[frame->function]) choose_sampled(&excerpts, frame);
  }
}

/* ---- Listings ---- */

enum {
  PART_ROWS = 10000,  /* about what a browser unpacks in a hundredth of a second */
  MAX_ROWS = 1000000, /* of all listings */
  MAX_UNFOLDED = 600  /* instructions; longer code shows only what is near a sample */
};

struct listings {
  struct page *page;
  struct code_index index;
  bool *has_frame;
  size_t part_rows, rows;
};

/* Returns the part. */
static uint32_t begin_entry(struct listings *listings, const char *kind, int64_t id, size_t rows) {
  struct page *page = listings->page;
  if (!page->in_part || listings->part_rows >= PART_ROWS) {
    page_begin_part(page);
    listings->part_rows = 0;
  }
  listings->part_rows += rows;
  page_open(page, pool_format(&page->export->view->pool, "%s %" PRId64, kind, id), "[");
  return page->part;
}

/* Up to the last line that the page holds, with null for each that it does not. */
static void write_lines(struct page *page, uint32_t function, uint32_t count) {
  while (count && !source_line(page->export->view, function, count).data) count--;
  for (uint32_t line = 1; line <= count; line++) {
    struct text text = source_line(page->export->view, function, line);
    if (text.data)
      page_text(page, text);
    else
      page_null(page);
  }
}

static void write_sources(struct listings *listings) {
  struct page *page = listings->page;
  const struct model *model = page->model;
  struct map parts = {0}; /* by source */
  for (uint32_t function = 1; function < model->function_count; function++) {
    uint32_t count =
        page->has_function[function] ? source_line_count(page->export->view, function) : 0;
    if (!count) continue;
    export_progress(page->export, "writing source", function, model->function_count);
    int64_t source = model->functions[function].source;
    uint32_t *part = &page->source_parts[function];
    *part = (uint32_t)map_get(&parts, (uint64_t)source);
    if (*part) continue;
    *part = begin_entry(listings, "source", source, count);
    pool_put(&page->export->view->pool, &parts, (uint64_t)source, *part);
    write_lines(page, function, count);
    page_close(page, "]");
  }
  map_free(&parts);
}

static void write_rows(struct page *page, const vmscope_rows *rows) {
  static const char *const wanted[] = {"kind", "text", "offset", "line", "last_line", "key"};
  enum { WANTED_COUNT = sizeof wanted / sizeof *wanted };
  size_t columns[WANTED_COUNT] = {0};
  const char *name;
  for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++)
    for (size_t i = 0; i < WANTED_COUNT; i++)
      if (strcmp(name, wanted[i]) == 0) columns[i] = column;
  for (size_t row = 0; row < vmscope_rows_count(rows); row++) {
    page_open(page, NULL, "[");
    for (size_t i = 0; i < WANTED_COUNT; i++)
      page_value(page, vmscope_rows_value(rows, row, columns[i]));
    page_close(page, "]");
  }
}

/* The page counts the samples, under its own filters. Here they only keep their neighbours
 * unfolded. */
static void mark_sampled(const struct listings *listings, struct disassembly *listing) {
  const struct code_index *index = &listings->index;
  for (uint32_t at = index->starts[listing->code]; at < index->starts[listing->code + 1]; at++) {
    uint32_t frame = index->frames[at];
    uint32_t found = disassembly_find(listing, listings->page->model->frames[frame].offset);
    if (listings->has_frame[frame] && found < listing->count)
      listing->instructions[found].self = (struct amount){1, 1};
  }
}

static void write_listing(struct listings *listings, uint32_t code) {
  struct page *page = listings->page;
  struct view scratch = export_scratch(page->export);
  struct disassembly listing;
  if (code_index_disassemble(&listings->index, &scratch, code, &listing) && listing.count &&
      disassembly_find_regions(&scratch, &listing)) {
    mark_sampled(listings, &listing);
    disassembly_list(&scratch, &listing, listing.count > MAX_UNFOLDED);
    if (export_scratch_rows(&scratch)) {
      size_t count = vmscope_rows_count(scratch.rows);
      page->listing_parts[code] =
          begin_entry(listings, "code", page->model->code_ids.of[code], count);
      page->listing_sizes[code] = (uint32_t)listing.bytes.size;
      listings->rows += count;
      write_rows(page, scratch.rows);
      page_close(page, "]");
    }
  }
  export_scratch_end(&scratch);
}

/* Hottest first, so that what does not fit matters least. */
static void write_code(struct listings *listings) {
  struct page *page = listings->page;
  struct view *view = page->export->view;
  const struct stack_tree *stacks = &page->stacks;
  struct ranking codes = {.key_count = page->model->code_ids.count};
  listings->has_frame = POOL_ARRAY(&view->pool, bool, page->model->frame_ids.count);
  if (!ranking_count(view, &codes) || !code_index_make(page->export, &listings->index)) return;
  for (uint32_t node = 1; node < stacks->count; node++) {
    struct rank *rank = ranking_get(&codes, tree_frame(page->model, stacks, node)->code);
    amount_add(&rank->self, stacks->self[node]);
    amount_add(&rank->total, stacks->total[node]); /* only breaks ties */
    listings->has_frame[stacks->frames[node]] = true;
  }
  const struct rank *const *ranked = ranking_sort(&codes, BY_SELF);
  size_t left_out = 0;
  uint64_t weight = 0;
  for (uint32_t i = 0, count = codes.count; i < count && view_ok(view); i++) {
    if (!ranked[i]->key) continue;
    if (listings->rows < MAX_ROWS) {
      bool fills = listings->rows * (uint64_t)count > (uint64_t)i * MAX_ROWS;
      export_progress(page->export, "listing instructions", fills ? listings->rows : i,
                      fills ? MAX_ROWS : count);
      write_listing(listings, ranked[i]->key);
    } else {
      left_out++;
      weight += ranked[i]->self.weight;
    }
  }
  if (left_out)
    rows_add_note(
        view->rows,
        "The page has no room for the instructions of the %zu coldest pieces of code, with"
        " %.1f%% of the time. 'vmscope annotate' shows them.",
        left_out, view_percent(view, weight));
}

void page_write_listings(struct page *page) {
  struct listings listings = {.page = page};
  struct map excerpts = {0};
  choose_excerpts(page, &excerpts);
  page->export->view->allowed_lines = &excerpts;
  write_sources(&listings);
  write_code(&listings);
  page_end_part(page);
  page->export->view->allowed_lines = NULL;
  map_free(&excerpts);
}
