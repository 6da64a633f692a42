/* Holds each reading of a top-level form against the numbers that its code uses.
 *
 * A form's number is that of the forms before it, plus a shift: how many the holes before it hold.
 * One pass forwards and one backwards find the shifts that each form can have. */
#include "vm-plugin/hosts/sbcl/forms.h"

#include "protocol/base/containers.h"

#include <stdlib.h>

enum { SHIFTS = 64 };
typedef uint64_t shift_set;

/* What is assumed: first all of these, and less only if nothing fits. */
enum { ASSUME_LOOPS = 1, ASSUME_CONSTANTS = 2, ASSUME_VALUES = 4, ASSUME_ALL = 7 };

struct placing {
  struct text used;
  struct site *sites;
  unsigned assumed;
};

static bool is_hole(const struct form *form) { return form->kind >= HOLE_CODE; }

/* The shifts by which `number` comes to one that is used. */
static shift_set used_from(const struct placing *placing, size_t number) {
  shift_set shifts = 0;
  for (size_t i = 0; i < SHIFTS && number + i < placing->used.size; i++)
    shifts |= (shift_set)(placing->used.data[number + i] != 0) << i;
  return shifts;
}

/* For a form, the shifts that it can have. For a hole, those at which it can hold one more form. */
static shift_set allowed(const struct placing *placing, const struct form *form, size_t number) {
  shift_set used = used_from(placing, number), all = ~(shift_set)0;
  size_t beyond = placing->used.size > number + 1 ? placing->used.size - number - 1 : 0;
  switch (form->kind) {
  case FORM_LOOP: return placing->assumed & ASSUME_LOOPS ? used : all;
  case FORM_SYNTAX:
  case HOLE_SYNTAX: return form->atom ? all : ~used;
  case FORM_END: return beyond < SHIFTS ? all << beyond & (form->atom ? all : ~used) : 0;
  case HOLE_CONSTANT: return placing->assumed & ASSUME_CONSTANTS ? 0 : all;
  default: return all;
  }
}

static void add_candidate(struct placing *placing, size_t number, const struct form *form) {
  if (number >= placing->used.size || (form->kind == FORM_END && !form->atom)) return;
  struct site site = {form->start, form->end, form->start, !is_hole(form), true};
  if (is_hole(form)) site.latest = form->end - 1;
  if (form->atom && (form->kind == FORM_SYNTAX || form->kind == FORM_END))
    site = (struct site){form->atom, form->start, form->start - 1, false, true};
  struct site *known = &placing->sites[number];
  if (!known->end) *known = site;
  known->is_exact &= site.is_exact && site.start == known->start;
  if (site.start < known->start) known->start = site.start;
  if (site.end > known->end) known->end = site.end;
  if (site.latest > known->latest) known->latest = site.latest;
}

/* Returns whether the reading fits, and if so adds what each number can be. */
static bool try_reading(struct placing *placing, const struct form *forms, size_t count) {
  shift_set *reached = malloc(count * sizeof *reached), shifts = 1;
  size_t number = 0;
  for (size_t i = 0; reached && i < count; i++) {
    shift_set open = allowed(placing, &forms[i], number);
    for (int step = 0; is_hole(&forms[i]) && step < SHIFTS; step++) shifts |= (shifts & open) << 1;
    if (!is_hole(&forms[i])) shifts &= open;
    reached[i] = shifts;
    number += !is_hole(&forms[i]);
  }
  bool fits = reached && shifts;
  for (size_t i = count; fits && i-- > 0;) {
    shift_set held = shifts &= reached[i];
    number -= !is_hole(&forms[i]);
    if (is_hole(&forms[i])) {
      shift_set open = allowed(placing, &forms[i], number) & reached[i];
      for (int step = 0; step < SHIFTS; step++) shifts |= shifts >> 1 & open;
      held = shifts >> 1 & open;
    }
    for (size_t shift = 0; shift < SHIFTS; shift++)
      if (held >> shift & 1) add_candidate(placing, number + shift, &forms[i]);
  }
  free(reached);
  return fits;
}

static void try_readings(struct placing *placing, struct text text, size_t position,
                         enum numbering numbering, struct buffer *forms) {
  struct reading reading = {numbering, .uses_values = placing->assumed & ASSUME_VALUES};
  struct buffer read = {0};
  for (; reading.present < 1U << reading.feature_count; reading.present++) {
    forms_read(text, position, &reading, &read);
    if (read.size && try_reading(placing, (struct form *)read.data, ITEM_COUNT(read, struct form)))
      buffer_add(forms, read.data, read.size);
  }
  buffer_free(&read);
}

DEFINE_ORDER(compare_forms, struct form, RISING(start));

void forms_place(struct text text, size_t position, enum numbering numbering, struct text used,
                 struct buffer *forms, struct buffer *sites) {
  buffer_reset(sites);
  struct placing placing = {used, .sites = buffer_extend(sites, used.size * sizeof(struct site))};
  struct reading reading = {.numbering = numbering};
  forms_read(text, position, &reading, forms);
  if (sites->failed || !forms->size) return;
  const struct form *plain = (const struct form *)forms->data;
  size_t count = ITEM_COUNT(*forms, struct form), certain = 0;
  while (certain < count && !is_hole(&plain[certain])) certain++;

  struct buffer fitting = {0};
  bool has_doubt = certain < count || reading.feature_count;
  for (int assumed = ASSUME_ALL; has_doubt && assumed >= 0 && !fitting.size; assumed--) {
    placing.assumed = (unsigned)assumed;
    try_readings(&placing, text, position, numbering, &fitting);
  }
  if (fitting.size) {
    qsort(fitting.data, ITEM_COUNT(fitting, struct form), sizeof(struct form), compare_forms);
    buffer_free(forms);
    *forms = fitting;
    return;
  }
  buffer_free(&fitting);
  const char *doubt = reading.feature_count ? reading.features[0].data : text.data + text.size;
  if (text.data + plain->start > doubt) forms->size = certain = 0; /* which form is it? */
  for (size_t i = 0; i < certain && text.data + plain[i].start <= doubt; i++)
    add_candidate(&placing, i, &plain[i]);
}
