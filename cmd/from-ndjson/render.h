/* The second pass: tokens into rows. */
#pragma once
#include "column_plan.h"
#include "format/text_conversion.h"

struct token_value {
	struct token token;
	const char *text;
};

/* One for each thread. Set `plan`; the rest starts as 0. */
struct row_renderer {
	const struct column_plan *plan;
	struct converter converter;
	/* The tokens that are left, the column of each of their members, and the next row's number.
	 */
	const char *at, *end;
	const uint16_t *indexes;
	uint64_t number;

	struct token_value *cells;
	struct buf text;
};

/* Appends rows until the tokens end, or `rows` is a few MiB long: sparse records expand. */
MUST_CHECK int render_rows(struct row_renderer *r, struct buf *rows, struct error *err);
void renderer_release(struct row_renderer *r);
