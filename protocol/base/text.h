/* Users' text on its way out: to a terminal, into JSON, into a shell command. The input may be any
 * bytes. Each function appends to `out`, and what it appends is valid UTF-8. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

/* Spells out what a terminal would obey or hide, and bytes that are not UTF-8: \x1b, \u202e. */
void text_add_visible(struct buffer *out, struct text text);

/* As text_add_visible, and also spells out every character that is not ASCII. */
void text_add_ascii(struct buffer *out, struct text text);

/* Replaces each byte that is not UTF-8 by U+FFFD. */
void text_add_valid(struct buffer *out, struct text text);

/* As one word that a shell reads back as `word`; visible too. */
void text_add_quoted(struct buffer *out, const char *word);

/* 1234567 as 1,234,567. */
void text_add_count(struct buffer *out, int64_t count);

/* Two digits a byte, with nothing between them. */
void text_add_hex(struct buffer *out, struct text bytes);

/* The columns that visible text takes on a terminal. */
size_t text_width(struct text text);

/* The longest start, or end, of visible text that takes at most `width` columns. */
struct text text_head(struct text text, size_t width);
struct text text_tail(struct text text, size_t width);
