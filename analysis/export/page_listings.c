/* The source of the page's functions, and the instructions of its code. */
#include "analysis/export/page.h"
#include "analysis/views/instructions.h"
#include "analysis/views/ranking.h"
#include "analysis/views/source_text.h"

#include <inttypes.h>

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
  page_choose_excerpts(page, &excerpts);
  page->export->view->allowed_lines = &excerpts;
  write_sources(&listings);
  write_code(&listings);
  page_end_part(page);
  page->export->view->allowed_lines = NULL;
  map_free(&excerpts);
}
