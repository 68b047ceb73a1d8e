/* Converting a staged value to the type that the target's column has. */
#pragma once
#include "bigquery/field.h"

/* The member of a staged field that names its enum inference. It is never sent to BigQuery. */
#define FIELD_INFERENCE "diffsyncInferred"
/* text_resembles_json(), for RE2. */
#define JSON_LIKE_PATTERN                                                                          \
	"(?s)^(?:true|false|-?(?:0|[1-9]\\d*)(?:\\.\\d+)?(?:[eE][+-]?\\d+)?|\\[.*\\]|\\{.*\\})\\z"

/* What a cast needs the user to have said. */
enum cast_need {
	CAST_EXACT = 0,
	CAST_LOSSY = 1,
	CAST_ZONE = 2,
	CAST_IMPOSSIBLE = 4,
};

struct cast_context {
	const char *row;      /* the alias of the staged row */
	const json_t *key;    /* names, for the message about a value that does not convert */
	const char *timezone; /* must be set for CAST_ZONE */
	bool allow_lossy;
};

enum inference bq_field_get_inference(const json_t *field);
/* Whether `text` is true, false or a JSON number, or is enclosed in brackets or braces. */
bool text_resembles_json(const char *text, size_t length);
/* Whether the cast parses inferred strings, and so is checked value by value: a number or a boolean
 * must be in its canonical spelling, and a time must lose neither digits nor its zone. */
bool bq_cast_parses_text(const json_t *from, const json_t *to);
/* Whether, as a key, a value of `from` could become equal to one of another JSON type: 7 and "7".
 */
bool bq_cast_merges_json_types(const json_t *from, const json_t *to);
/* A set of enum cast_need. */
unsigned bq_cast_get_requirements(const json_t *from, const json_t *to);
/* The type to give `to` so that it holds every value of `from` and all that it holds now. NULL if
 * it does so already, or if BigQuery cannot widen it exactly. */
const char *bq_cast_get_widened_type(const json_t *from, const json_t *to);
/* Appends the row's value of `from`, converted. The cast must not be impossible. A value that
 * does not convert fails the statement, naming its key, its column and a hint. */
void bq_cast_add(struct buf *sql, const json_t *from, const json_t *to,
		 const struct cast_context *context);
