/* Find the records in JSON as people save it: objects on lines of their own, pretty-printed or run
 * together, or in a top-level array, with byte order marks and any line ends between them. The
 * text may arrive in blocks of any size: append each to `raw`, then call records_split(). */
#pragma once
#include "base/json_scan.h"

/* BigQuery's limit on a row, and so ours on a line. */
#define ROW_MAX_BYTES (100 * MIB)

/* Hive's format of a DynamoDB item has no braces, and these bytes instead of ':' and ','. */
#define HIVE_COLON '\3'
#define HIVE_COMMA '\2'

enum records_state { RECORDS_OUTSIDE, RECORDS_FIRST, RECORDS_AFTER_ITEM, RECORDS_AFTER_COMMA };

/* Starts as {0}. */
struct records {
	struct buf raw; /* not yet split */
	uint64_t lines; /* that came before `raw` */
	/* For callers that scan each record themselves. The output then keeps its white space and
	 * byte order marks, and is cut between records but mostly unchecked, and uncounted. */
	bool skips_validation;
	/* Optional, and ends with NULL. If the first object has an array by one of these names,
	 * the records are in there. Further such objects may follow. */
	const char *const *wrappers;
	const char *wrapper;	  /* the name that was found, or NULL */
	struct buf envelope;	  /* the last such object, with its array empty */
	bool accepts_hive_format; /* lines in Hive's format count as records, and pass unchecked */

	enum records_state state;
	bool in_wrapper;
	size_t min_raw_length; /* bytes in `raw`, so that a long record is not scanned again and
				  again */
};

/* Moves the complete records in `raw` to the end of `out`, checked, compact and one a line, and
 * adds their number to `count`. With `is_last`, a record or array left open is ERR_TRUNCATED. After
 * a success with `is_last`, `r` can be reused. */
MUST_CHECK int records_split(struct records *r, bool is_last, struct buf *out, size_t *count,
			     struct error *err);
void records_release(struct records *r);

/* Escapes the record at offset `start`, the last in `out`, if it would look like a marker. */
void record_escape_marker(struct buf *out, size_t start);
/* Past the white space and byte order marks between records. */
const char *records_skip_separators(struct json_scan *s, const char *at);
/* Reports the error of a scan of `text`, whose first line is `line`. Returns -1. */
int records_reject(const struct json_scan *s, const char *text, uint64_t line, struct error *err);
/* Fails, naming the line, unless the text is UTF-8. */
MUST_CHECK int records_check_utf8(const char *text, size_t length, uint64_t line,
				  struct error *err);
