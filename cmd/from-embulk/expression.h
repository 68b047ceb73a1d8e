/* Liquid's values, filters and conditions. A value is text that `pool` owns, or NULL for nil. */
#pragma once
#include "base/json.h"
#include "deferred_value.h"

/* The maximum size of a template and of its output. Real ones have a few kilobytes. */
#define MAX_TEMPLATE_SIZE MIB

struct expression {
	const char *at; /* what is left of a tag's text */
	json_t *variables;
	struct deferred_pool *pool;
	struct error *err; /* never quotes a value, which may be a password */
};

/* Each of these skips white space, then consumes one token or value. */
bool expression_skip_symbol(struct expression *e, const char *symbol);
const char *expression_read_name(struct expression *e); /* "" if there is none */
MUST_CHECK int expression_read_value(struct expression *e, const char **value);
/* These two consume the rest of the tag. */
MUST_CHECK int expression_apply_filters(struct expression *e, const char **value);
MUST_CHECK int expression_evaluate_condition(struct expression *e, bool *is_satisfied);
