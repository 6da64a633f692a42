#include "analysis/profile/unknown.h"

#include "analysis/machine/instruction.h"

#include <stdlib.h>

enum { SITES_MOST = 1 << 18 };

/* A later line of the same map may replace an entry, so each is given this long to stand. */
#define MAP_READING_TIME SECOND

#define UNCHECKED_NOTE                                                                             \
  "Some samples were named by a perf map that was written later, though their instructions could " \
  "not be shown to be exactly its code's. If the VM used an address again, they may have the "     \
  "later name."
#define CHANGED_NOTE                                                                               \
  "Some samples stay unknown, since the code at their address had changed by the time that the "   \
  "perf map was written."

struct site_tally {
  uint32_t row, stack;
  bool has_category;
};

struct unknown_site {
  uint64_t address; /* of a caller: the last byte of its call */
  uint64_t time;    /* of its first sample */
  struct site_role role;
  struct code_range *range;
  uint32_t frame;
  struct buffer tallies;
  bool is_written;
  bool is_refused; /* the code that came next at its address is not its own */
};

/* ---- Snippets ---- */

bool unknown_add_snippet(struct unknown_set *set, const struct record *record) {
  struct snippet snippet = {0};
  if (record->size < offsetof(struct snippet, bytes) || record->size > sizeof snippet) return false;
  memcpy(&snippet, record, record->size);
  if (!snippet.id || snippet.size > record->size - offsetof(struct snippet, bytes) ||
      snippet.address > INT64_MAX)
    return false;
  struct snippet *kept = map_get_pointer(&set->snippets, snippet.id);
  if (!kept) {
    kept = tables_new_entry(set->process->tables, &set->snippets, snippet.id, sizeof *kept);
    set->process->additions++;
  }
  if (kept && kept->header.time <= record->time) *kept = snippet;
  return true;
}

size_t unknown_forget(struct unknown_set *set, uint64_t time) {
  for (struct map_walk walk = map_walk(&set->snippets); map_next(&walk);) {
    if (((const struct snippet *)walk.value)->header.time + SNIPPET_LIFE > time) continue;
    free(walk.value);
    map_remove_visited(&walk);
  }
  return set->snippets.count;
}

/* ---- Sites ---- */

static uint64_t key_of(uint64_t address, struct site_role role, const struct code_range *range) {
  uint64_t identity[] = {address, role.activity, role.is_first, role.is_machinery,
                         range->bytes.size > 0};
  return hash_bytes(0, identity, sizeof identity);
}

static struct unknown_site *get_site(struct unknown_set *set, struct unknown_site wanted) {
  struct tables *tables = set->process->tables;
  uint64_t key = key_of(wanted.address, wanted.role, wanted.range);
  struct unknown_site *site = map_get_pointer(&set->latest_sites, key);
  if (site && range_whole(site->range) == wanted.range && !site->is_refused) return site;
  const size_t pointer = sizeof(struct unknown_site *);
  if (set->site_count >= SITES_MOST ||
      !tables_check_memory(tables, buffer_reserve(&set->sites, pointer)) ||
      !(site = tables_new_entry(tables, &set->latest_sites, key, sizeof *site)))
    return NULL;
  buffer_add(&set->sites, (const void *)&site, pointer);
  *site = wanted;
  site->frame = tables_new_row(tables, ROW_FRAME);
  set->site_count++;
  set->code_considered = 0;
  return site;
}

static struct code_range *find_range(struct unknown_set *set, const struct frame *frame,
                                     uint64_t time) {
  if (frame->flags & FRAME_RETURN) return ranges_add_call(&set->ranges, address_of(frame), time);
  return ranges_add_instruction(&set->ranges, frame->value, time,
                                map_get_pointer(&set->snippets, snippet_id_of(frame)));
}

struct unknown_site *unknown_add_frame(struct unknown_set *set, const struct frame *frame,
                                       uint64_t time, struct site_role role, struct buffer *rows) {
  struct tables *tables = set->process->tables;
  struct unknown_site wanted = {address_of(frame), time, .role = role};
  set->ranges.latest = maximum(set->ranges.latest, time);
  bool may_be_code = wanted.address >= SNIPPET_PAGE; /* nothing is mapped at 0 */
  if (may_be_code && set->site_count < SITES_MOST) wanted.range = find_range(set, frame, time);
  struct unknown_site *site = wanted.range ? get_site(set, wanted) : NULL;
  if (!site) {
    tables_add_frame(tables, (struct frame_row){wanted.address, .machinery = role.is_machinery},
                     rows);
    return NULL;
  }
  tables_append(tables, rows, &site->frame, sizeof site->frame);
  set->has_news = true;
  return site;
}

/* Tallies are numbered as they come, so one that is not higher than the last is not new. */
void unknown_add_tally(struct unknown_set *set, struct unknown_site *site, uint32_t tally,
                       uint32_t stack, bool has_category) {
  size_t count = ITEM_COUNT(site->tallies, struct site_tally);
  if (count && ITEMS(site->tallies, struct site_tally)[count - 1].row >= tally) return;
  tables_append(set->process->tables, &site->tallies,
                &(struct site_tally){tally, stack, has_category}, sizeof(struct site_tally));
  site->is_written = false;
  set->has_news = true;
}

/* `inlined` has the rows of the frames that go inside the site's own, innermost first. */
static void amend_tallies(struct tables *tables, const struct unknown_site *site,
                          struct landing landing, enum category category, const uint32_t *inlined,
                          size_t inlined_count) {
  for (EACH_ITEM(struct site_tally, tally, site->tallies)) {
    uint32_t stack = tally->stack;
    for (size_t i = inlined_count; i-- > 0;) stack = tables_stack(tables, stack, inlined[i]);
    tables_amend_tally(tables, tally->row,
                       (struct tally_key){landing.landed, stack,
                                          .category = tally->has_category ? 0 : category,
                                          .is_in_code = true, landing.charge.is_uncertain});
  }
}

static void free_site(struct unknown_site *site) {
  buffer_free(&site->tallies);
  free(site);
}

/* ---- One range after the other ---- */

/* What has been worked out about the range at hand. */
struct range_visit {
  struct unknown_set *set;
  struct charge_cache *charges;
  uint64_t now;
  bool must_return; /* a name is yet to be decided */
  struct buffer rows;

  struct code_range *range;
  struct control_flow flow;
  bool has_flow;
  struct generated *compared; /* the latest code that it was compared with, and the outcome */
  enum likeness likeness;
};

static struct landing land_in_range(struct range_visit *visit, const struct unknown_site *site) {
  if (site->role.is_first && !visit->has_flow) {
    range_read_flow(&visit->set->ranges, visit->range, &visit->flow);
    visit->has_flow = true;
  }
  return charge_by_flow(site->role.is_first ? &visit->flow : NULL,
                        site->address - visit->range->start, site->role.activity);
}

static void write_site(struct range_visit *visit, struct unknown_site *site) {
  struct tables *tables = visit->set->process->tables;
  struct landing landing = land_in_range(visit, site);
  tables_put_frame(tables, site->frame,
                   (struct frame_row){landing.charge.offset, visit->range->row,
                                      visit->range->function,
                                      .machinery = site->role.is_machinery});
  amend_tallies(tables, site, landing, CATEGORY_UNKNOWN, NULL, 0);
  site->is_written = true;
}

/* ---- Late names ---- */

static void add_note(struct unknown_set *set, const char *key, const char *text) {
  TABLES_RUN(set->process->tables, PUT_NOTE, sql_integer(set->process->row), sql_text(text_of(key)),
             sql_text(text_of(text)));
}

/* Whether an entry of a perf map is the code that a site was in. */
static bool entry_fits(struct range_visit *visit, const struct unknown_site *site,
                       struct generated *code, const struct placement *placement) {
  const struct code_range *range = visit->range;
  struct text bytes = generated_bytes(code);
  if (!generated_lacks_bytes(code) && range->bytes.size) {
    if (visit->compared != code) visit->likeness = range_compare(range, placement->start, bytes);
    visit->compared = code;
    if (visit->likeness == CODE_IS_RELOCATED) add_note(visit->set, "late names", UNCHECKED_NOTE);
    return visit->likeness != CODE_DIFFERS;
  }
  if (!generated_lacks_bytes(code) && site->role.activity == IN_CALL)
    return instruction_ends_call(bytes.data, site->address - placement->start + 1);
  if (range_was_replaced(visit->range)) return false;
  if (site->role.is_first && generated_came_late(code, site->time))
    add_note(visit->set, "late names", UNCHECKED_NOTE);
  return true;
}

/* Code that was unmapped before its entry was read gets the instructions that were sampled. */
static void lend_bytes(struct range_visit *visit, struct generated *code, uint64_t address) {
  if (visit->compared == code || !visit->range->bytes.size) return;
  visit->compared = code;
  struct text own = generated_bytes(code);
  char *bytes = tables_copy(visit->set->process->tables, own.data, own.size);
  if (!bytes) return;
  range_copy_into(visit->range, address, bytes, own.size);
  generated_supply_bytes(visit->set->generated, code, bytes);
  free(bytes);
}

/* A stack's caller must have a lower number, so only a first frame can get inlined ones. */
static void give_name(struct range_visit *visit, const struct unknown_site *site,
                      struct generated *code, uint64_t address) {
  struct unknown_set *set = visit->set;
  uint64_t offset = site->address - address;
  struct landing landing = charge_by_flow(NULL, offset, site->role.activity);
  if (generated_lacks_bytes(code)) {
    lend_bytes(visit, code, address);
    struct charge charge = land_in_range(visit, site).charge;
    charge.offset += visit->range->start - address;
    if (charge.offset < generated_bytes(code).size) landing.charge = charge;
  } else if (site->role.is_first) {
    landing = charge_generated(visit->charges, set->process, code, offset, site->role.activity);
  }
  visit->rows.size = 0;
  generated_add_frames(set->generated, code, landing.charge.offset,
                       maximum(site->time, generated_record(code)->time), site->role.is_machinery,
                       false, false, &visit->rows);
  const uint32_t *rows = ITEMS(visit->rows, uint32_t);
  size_t count = ITEM_COUNT(visit->rows, uint32_t);
  if (!count) return;
  TABLES_RUN(set->process->tables, COPY_FRAME, sql_integer(site->frame),
             sql_integer(rows[count - 1]));
  amend_tallies(set->process->tables, site, landing, generated_category(code), rows, count - 1);
}

/* Returns whether the site has got a name. */
static bool offer_name(struct range_visit *visit, struct unknown_site *site) {
  const struct placement *placement;
  struct generated *code =
      generated_next_at(visit->set->generated, site->address, site->time, &placement);
  if (!code) return false;
  uint64_t copied = generated_copy_time(code);
  if (copied && visit->now < copied + MAP_READING_TIME) {
    visit->must_return = true;
    return false;
  }
  site->is_refused =
      copied ? !entry_fits(visit, site, code, placement) : site->time < placement->from;
  if (!site->is_refused)
    give_name(visit, site, code, placement->start);
  else if (copied && site->role.is_first)
    add_note(visit->set, "changed code", CHANGED_NOTE);
  return !site->is_refused;
}

/* Returns how many of the range's sites are left, which it moves to `kept`. */
static size_t visit_range(struct range_visit *visit, struct unknown_site *const *sites,
                          size_t count, struct unknown_site **kept, bool offers_names) {
  struct unknown_set *set = visit->set;
  struct code_range *range = visit->range = (*sites)->range;
  size_t left = 0;
  visit->has_flow = false;
  visit->compared = NULL;
  for (size_t i = 0; i < count; i++) {
    struct unknown_site *site = sites[i];
    if (!offers_names || site->is_refused || !offer_name(visit, site)) {
      kept[left++] = site;
      continue;
    }
    uint64_t key = key_of(site->address, site->role, range);
    if (map_get_pointer(&set->latest_sites, key) == site) map_remove(&set->latest_sites, key);
    free_site(site);
    set->process->epoch = 0;
  }
  bool is_changed = range->is_changed;
  if (!left)
    range_erase(&set->ranges, range);
  else if (is_changed)
    range_write(&set->ranges, range);
  for (size_t i = 0; i < left; i++)
    if (is_changed || !kept[i]->is_written) write_site(visit, kept[i]);
  return left;
}

DEFINE_ORDER(compare_sites, struct unknown_site *, COMPARE((*a)->range->start, (*b)->range->start),
             COMPARE((*a)->range->born, (*b)->range->born),
             COMPARE((uintptr_t)(*a)->range, (uintptr_t)(*b)->range),
             COMPARE((*a)->address, (*b)->address));

void unknown_write(struct unknown_set *set, struct charge_cache *charges, uint64_t now) {
  struct unknown_site **sites = ITEMS(set->sites, struct unknown_site *);
  size_t count = ITEM_COUNT(set->sites, struct unknown_site *), kept = 0;
  bool offers_names = set->generated->arrivals > set->code_considered;
  if (!count || (!set->has_news && !offers_names)) return;
  for (size_t i = 0; i < count; i++) sites[i]->range = range_whole(sites[i]->range);
  if (set->has_news) qsort((void *)sites, count, sizeof(struct unknown_site *), compare_sites);
  struct range_visit visit = {set, charges, .now = now};
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && sites[end]->range == sites[first]->range) end++;
    kept += visit_range(&visit, sites + first, end - first, sites + kept, offers_names);
  }
  set->sites.size = kept * sizeof(struct unknown_site *);
  set->has_news = false;
  if (!visit.must_return) set->code_considered = set->generated->arrivals;
  buffer_free(&visit.flow.ways);
  buffer_free(&visit.rows);
}

void unknown_leave_file(struct unknown_set *set) {
  for (EACH_ITEM(struct unknown_site *, site, set->sites)) free_site(*site);
  buffer_free(&set->sites);
  map_free(&set->latest_sites);
  ranges_reset(&set->ranges);
  set->site_count = 0;
  set->process->epoch = 0;
}

void unknown_free(struct unknown_set *set) {
  unknown_leave_file(set);
  unknown_forget(set, FOREVER);
  map_free(&set->snippets);
}
