#include "recording/observer/snippets.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"

#include <stdlib.h>

enum { PAGES_MOST = 2048 };

struct page_copy {
  uint64_t time; /* 0 if there is none */
  char bytes[SNIPPET_PAGE];
};

struct watched_page {
  struct page_copy earlier, later;
};

static void forget_pages(struct watched_pages *pages) {
  for (struct map_walk walk = map_walk(&pages->by_number); map_next(&walk);) free(walk.value);
  map_free(&pages->by_number);
}

static struct watched_page *get_page(struct watched_pages *pages, uint64_t number) {
  struct watched_page *page = map_get_pointer(&pages->by_number, number);
  if (page) return page;
  if (pages->by_number.count == PAGES_MOST) forget_pages(pages);
  page = calloc(1, sizeof *page);
  if (page && map_put_pointer(&pages->by_number, number, page)) return page;
  free(page);
  return NULL;
}

/* Narrows a snippet to the bytes around `instruction` that are the same in both copies. */
static void keep_unchanged(const struct watched_page *page, uint64_t instruction,
                           struct snippet *snippet) {
  const char *earlier = page->earlier.bytes, *later = page->later.bytes;
  size_t at = instruction % SNIPPET_PAGE, least = snippet->address % SNIPPET_PAGE;
  size_t start = at, end = at;
  while (start > least && earlier[start - 1] == later[start - 1]) start--;
  while (end < least + snippet->size && earlier[end] == later[end]) end++;
  snippet->address += start - least;
  snippet->size = end - start;
  memcpy(snippet->bytes, later + start, snippet->size);
}

bool watched_pages_add_snippet(struct watched_pages *pages, const struct code_reader *code,
                               struct frame *frame, uint64_t time, struct snippet *snippet) {
  uint64_t number = frame->value / SNIPPET_PAGE;
  if (!pages->sent) pages->sent = calloc(1, sizeof *pages->sent);
  struct watched_page *page = pages->sent ? get_page(pages, number) : NULL;
  if (!page) return false;
  if (page->later.time < time) {
    page->earlier = page->later;
    bool is_read =
        code->read(code->context, number * SNIPPET_PAGE, page->later.bytes, SNIPPET_PAGE);
    page->later.time = is_read ? clock_now() : 0;
  }
  if (!page->earlier.time || page->earlier.time > time || page->later.time < time) return false;
  snippet_place(snippet, frame->value);
  keep_unchanged(page, frame->value, snippet);
  snippet_finish(snippet, frame, time);
  uint64_t mark = snippet_mark(snippet, 0);
  _Atomic uint64_t *slot = snippet_slot(pages->sent, snippet);
  bool is_new = *slot != mark;
  *slot = mark;
  return is_new;
}

void watched_pages_free(struct watched_pages *pages) {
  forget_pages(pages);
  free(pages->sent);
  pages->sent = NULL;
}
