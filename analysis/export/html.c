/* One web page that needs nothing else: the document, the data, and the scripts. */
#include "analysis/export/page.h"
#include "analysis/views/inlined.h"
#include "protocol/base/embed.h"

/* The build puts viewer/web and its library together as this file. */
#ifndef PAGE_TEMPLATE
#define PAGE_TEMPLATE "build/objects/viewer/web/page.html"
#endif
EMBED(page_template, PAGE_TEMPLATE);

static const char DATA_MARK[] = "<!-- data -->\n";

static bool prepare(struct page *page) {
  struct export_job *export = page->export;
  const struct model *model = page->model;
  struct pool *pool = &export->view->pool;
  page->has_function = POOL_ARRAY(pool, bool, model->function_count);
  page->has_code = POOL_ARRAY(pool, bool, model->code_ids.count);
  page->source_parts = POOL_ARRAY(pool, uint32_t, model->function_count);
  page->listing_parts = POOL_ARRAY(pool, uint32_t, model->code_ids.count);
  if (!stack_tree_make(export, TREE_OF_FRAMES, true, &page->stacks) ||
      !stack_tree_make(export, TREE_OF_FUNCTIONS, false, &page->calls))
    return false;
  page->has_function[0] = page->has_code[0] = true;
  for (uint32_t node = 1; node < page->stacks.count; node++) {
    const struct model_frame *frame = tree_frame(model, &page->stacks, node);
    page->has_function[frame->function] = page->has_code[frame->code] = true;
    page->has_function[model->codes[frame->code].function] = true;
  }
  const uint64_t *uncertain = inlined_uncertain_weights(export->view, NULL);
  for (uint32_t i = 0; uncertain && i < model->function_count; i++)
    page->has_function[i] |= uncertain[i] > 0;
  return view_ok(export->view);
}

void write_html(struct export_job *export) {
  struct page page = {export, export->model, .encoder = export->encoder};
  if (!prepare(&page)) return;
  const char *mark = strstr(page_template, DATA_MARK);
  buffer_add(&page.encoder->bytes, page_template, (size_t)(mark - page_template));
  page_write_listings(&page);
  page_begin_part(&page);
  page_write_profile(&page);
  page_write_time(&page);
  page_end_part(&page);
  encoder_add(page.encoder, mark + strlen(DATA_MARK));
  buffer_free(&page.visible);
}
