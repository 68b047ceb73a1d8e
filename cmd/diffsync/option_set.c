#include "option_set.h"

#include "base/memory.h"

bool option_is_cumulative(const char *name)
{
	static const char *const names[] = {"exclude",	    "mask",	   "type",   "rename",
					    "charset",	    "label",	   "reveal", "ignore",
					    "on-bad-value", "partition-by"};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

void option_set_add(struct option_set *set, const char *name, const char *value)
{
	if (!option_is_cumulative(name))
		option_set_remove(set, name);
	set->items = xreallocarray(set->items, set->count + 1, sizeof(*set->items));
	set->items[set->count++] = (struct stage_option){xstrdup(name), xstrdup_or_null(value)};
}

void option_set_remove(struct option_set *set, const char *name)
{
	size_t kept_count = 0;

	for (size_t i = 0; i < set->count; i++) {
		if (strcmp(set->items[i].name, name) != 0) {
			set->items[kept_count++] = set->items[i];
			continue;
		}
		free(set->items[i].name);
		free(set->items[i].value);
	}
	set->count = kept_count;
}

const struct stage_option *option_set_find(const struct option_set *set, const char *name)
{
	for (size_t i = 0; i < set->count; i++)
		if (strcmp(set->items[i].name, name) == 0)
			return &set->items[i];
	return NULL;
}

const char *option_set_get_value(const struct option_set *set, const char *name)
{
	const struct stage_option *option = option_set_find(set, name);

	return option ? option->value : NULL;
}

void option_set_release(struct option_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		free(set->items[i].name);
		free(set->items[i].value);
	}
	free(set->items);
	*set = (struct option_set){0};
}
