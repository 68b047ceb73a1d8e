/* A list of strings that it owns. Starts as {0}. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

struct list {
	char **items;
	size_t count;
};

void list_append(struct list *list, const char *text);
/* Adds the comma-separated names in `text`, without the whitespace around each. A name in double
 * quotes may hold commas, and "" stands for a quote there. */
void list_append_names(struct list *list, const char *text);
bool list_has(const struct list *list, const char *text);
void list_sort(struct list *list); /* in byte order */
void list_release(struct list *list);
