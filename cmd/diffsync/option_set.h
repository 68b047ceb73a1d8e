/* The options of the filters for one table, before they are routed to stages. */
#pragma once
#include "base/list.h"

struct stage_option {
	char *name;  /* without "--" */
	char *value; /* NULL for a flag */
};

/* Starts as {0}. */
struct option_set {
	struct stage_option *items;
	size_t count;
};

/* Whether each use of the option adds to the earlier ones, instead of replacing them. */
bool option_is_cumulative(const char *name);
/* Copies both strings, and replaces an earlier option of that name unless it is cumulative. */
void option_set_add(struct option_set *set, const char *name, const char *value);
void option_set_remove(struct option_set *set, const char *name);
const struct stage_option *option_set_find(const struct option_set *set, const char *name);
const char *option_set_get_value(const struct option_set *set, const char *name); /* or NULL */
void option_set_release(struct option_set *set);
