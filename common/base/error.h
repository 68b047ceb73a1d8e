/* Libraries describe a failure here and return -1 or NULL; main() reports it once.
 * Wording is lower case, names the object, ends with the cause and holds no secret. */
#pragma once
#include "base/compiler.h"

enum error_kind {
	ERR_NONE,
	ERR_FAILED,	 /* exit 1 */
	ERR_NOT_FOUND,	 /* exit 1; for callers that handle a missing object */
	ERR_USAGE,	 /* exit 2 */
	ERR_TRUNCATED,	 /* exit 3: the input is truncated */
	ERR_CONFLICT,	 /* exit 4: a concurrent run wrote first */
	ERR_DIFFERENT,	 /* exit 5: an audit found differences */
	ERR_RETRY,	 /* exit 75: the same command may work later */
	ERR_INTERRUPTED, /* exit `status`, which is 128 plus the signal */
	ERR_UPSTREAM,	 /* exit `status` without a message: an earlier stage reported it */
	ERR_READER_GONE, /* exit 141 without a message: a later stage reported it */
};

/* Failures whose remedy depends on the program that runs the tool. The JSON log has them. */
#define REASON_NEEDS_RESYNC "needs_resync" /* the target or state no longer fits the source */
#define REASON_NOT_OWNER "not_owner"	   /* see --owner */
#define REASON_MAX_DELETE "max_delete"	   /* see --max-delete */

/* Starts as {0} and needs no freeing. Text that does not fit ends in "...". */
struct error {
	enum error_kind kind;
	int status;
	const char *reason; /* a REASON_ constant, or NULL */
	char message[2048];
	char hint[2048]; /* one hint per line */
};

/* All of these return -1, so that `return error_set(...)` ends a function. */

/* Replaces whatever `err` held, hints included. The arguments may point into it. */
COLD PRINTF_LIKE(3, 4) int error_set(struct error *err, enum error_kind kind, const char *format,
				     ...);
/* Like error_set(), followed by ": " and the text of errno. ENOENT is ERR_NOT_FOUND. */
COLD PRINTF_LIKE(2, 3) int error_set_errno(struct error *err, const char *format, ...);
/* Puts the caller's context and ": " before the message. */
COLD PRINTF_LIKE(2, 3) int error_wrap(struct error *err, const char *format, ...);
/* Adds a line that says what to do. */
COLD PRINTF_LIKE(2, 3) int error_add_hint(struct error *err, const char *format, ...);

void error_clear(struct error *err);
int error_get_exit_status(const struct error *err);
