#include "base/list.h"

#include "base/buf.h"
#include "base/memory.h"

void list_append(struct list *list, const char *text)
{
	if ((list->count & (list->count - 1)) == 0)
		list->items = xreallocarray(list->items, list->count * 2, sizeof(*list->items));
	list->items[list->count++] = xstrdup(text);
}

/* Copies one name and returns the comma or NUL that ends it. */
static const char *parse_name(const char *p, struct buf *name)
{
	p += strspn(p, " ");
	if (*p == '"') {
		for (p++; *p && (*p != '"' || *++p == '"'); p++)
			buf_add_char(name, *p);
	}
	size_t length = strcspn(p, ",");
	size_t kept = length;
	while (kept > 0 && p[kept - 1] == ' ')
		kept--;
	buf_add(name, p, kept);
	return p + length;
}

void list_append_names(struct list *list, const char *text)
{
	struct buf name = {0};

	do {
		name.length = 0;
		text = parse_name(text, &name);
		list_append(list, buf_get_text(&name));
	} while (*text++);
	buf_release(&name);
}

bool list_has(const struct list *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], text) == 0)
			return true;
	return false;
}

void list_release(struct list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct list){0};
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void list_sort(struct list *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare_items);
}
