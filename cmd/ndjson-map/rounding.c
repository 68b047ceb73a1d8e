#include "rounding.h"

#include "base/json_scan.h"
#include "base/number.h"
#include "format/text_conversion.h"

#include <float.h>

#define FIRST_INEXACT_INTEGER 0x1p53

/* An iterator over the numbers in a text, without their signs. */
struct number_iterator {
	struct json_scan scan;
	const char *at;
	double value;
	bool is_wide;
	struct converter converter;
	struct buf ignored;
};

/* Moves to the next number of at least `min_length` bytes. After the last, releases the iterator.
 */
static bool read_next_number(struct number_iterator *n, size_t min_length)
{
	while (n->at && n->at < n->scan.end) {
		const char *text = n->at;

		if (*text < '0' || *text > '9') {
			n->at = *text == '"' ? json_skip_string(&n->scan, text) : text + 1;
			continue;
		}
		n->at = json_skip_number(&n->scan, text);
		size_t length = n->at ? (size_t)(n->at - text) : 0;
		if (length < min_length || !parse_double(text, length, &n->value))
			continue;
		n->ignored.length = 0;
		n->is_wide = length > DBL_DIG &&
			     convert_text(&n->converter, &n->ignored,
					  (struct type){.kind = TYPE_FLOAT64}, text, length, false);
		return true;
	}
	converter_release(&n->converter);
	buf_release(&n->ignored);
	return false;
}

static _Atomic double *get_slot(struct rounding *r, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return &r->sent[bits * 0x9e3779b97f4a7c15 >> (64 - ROUNDING_SLOT_BITS)];
}

void rounding_note_input(struct rounding *r, const char *text, size_t length)
{
	struct number_iterator n = {.scan.end = text + length, .at = text};

	while (!r->is_allowed && read_next_number(&n, DBL_DIG + 1)) {
		if (n.is_wide) {
			*get_slot(r, n.value) = n.value;
			r->has_sent = true;
		}
	}
}

void rounding_note_output(struct rounding *r, const char *text, size_t length)
{
	struct number_iterator n = {.scan.end = text + length, .at = text};

	/* A wide number may come back short, as 0.1 or 1e+30. */
	while (r->has_sent && read_next_number(&n, 1)) {
		struct rounding_result *result = &r->results[n.value >= FIRST_INEXACT_INTEGER];

		result->has_exact_number |= n.is_wide;
		if (!result->rounded && *get_slot(r, n.value) == n.value)
			result->rounded = n.value;
	}
}

int rounding_check(const struct rounding *r, const char *filter, struct error *err)
{
	char number[NUMBER_BUFFER_SIZE];

	for (const struct rounding_result *result = r->results;
	     result < r->results + ARRAY_LENGTH(r->results); result++) {
		if (result->has_exact_number || !result->rounded)
			continue;
		error_set(err, ERR_FAILED, "'%s' rounds wide numbers: one came back as %.*s",
			  filter, (int)(put_double(number, result->rounded) - number), number);
		error_add_hint(err,
			       "use a filter that keeps every digit, such as jq 1.7; or put "
			       "'from-ndjson | to-ndjson' first, so that it sees them as strings");
		return error_add_hint(err, "to accept the rounding, give --allow-lossy");
	}
	return 0;
}
