#include "format/row_digests.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/number.h"

#include <inttypes.h>
#include <isa-l/crc64.h>

#define TAIL_ROWS 20000

struct tail_row {
	uint64_t hash, number;
	int64_t order;
	char cursor[40]; /* the line from there on; only the last rows' are worth parsing */
};

struct digests {
	uint64_t seed, sum, rows;
	char *member; /* the cursor's, as in "id": */
	int index;    /* of the cursor's field, or -1 */
	struct tail_row tail[TAIL_ROWS];
};

/* A CRC is linear, so in a sum two changes could cancel out unless it is mixed. */
static uint64_t hash_text(uint64_t seed, const char *text, size_t length)
{
	uint64_t hash = crc64_ecma_refl(seed, (const unsigned char *)text, length);

	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

struct digests *digests_new(const struct header *header, enum stream_kind kind)
{
	const char *cursor = header->settled_column;

	if (!header->state || (header->cursor && !cursor))
		return NULL;
	struct digests *d = xcalloc(1, sizeof(*d));
	d->index = cursor && kind == STREAM_ROWS ? schema_find(&header->schema, cursor) : -1;
	d->member = cursor && kind == STREAM_NDJSON ? xasprintf("\"%s\":", cursor) : NULL;
	for (size_t i = 0; i < header->schema.count; i++) {
		const char *name = header->schema.columns[i].name;

		d->seed = hash_text(d->seed, name, strlen(name));
	}
	return d;
}

/* Returns `end` if there is none. */
static const char *find_cursor(const struct digests *d, const char *at, const char *end)
{
	if (d->member) {
		at = memmem(at, (size_t)(end - at), d->member, strlen(d->member));
		return at ? at + strlen(d->member) : end;
	}
	for (int i = 0; i < d->index; i++, at++)
		if (!(at = memchr(at, '\t', (size_t)(end - at))))
			return end;
	return d->index < 0 ? end : at;
}

void digests_add(struct digests *d, const struct lines *lines)
{
	const char *at = lines->text.data, *last = at + lines->text.length;

	for (const char *end; d && (end = memchr(at, '\n', (size_t)(last - at))); at = end + 1) {
		struct tail_row *row = &d->tail[d->rows % TAIL_ROWS];
		const char *cursor = find_cursor(d, at, end);
		size_t length = (size_t)(end - cursor), capacity = sizeof(row->cursor) - 1;

		*(char *)mempcpy(row->cursor, cursor, MIN(length, capacity)) = '\0';
		row->number = d->rows++;
		row->hash = hash_text(d->seed, at, (size_t)(end - at));
		d->sum += row->hash;
	}
}

static int64_t parse_cursor_order(const char *cursor)
{
	const char *text = cursor + (*cursor == '"');
	size_t length = strcspn(text, "\t\",}");
	int64_t order;
	bool has_zone;

	return parse_int64(text, length, &order) || parse_time(text, length, &order, &has_zone)
		       ? order
		       : INT64_MAX;
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct tail_row *a = left, *b = right;

	if (a->order != b->order)
		return a->order < b->order ? 1 : -1;
	return (a->number < b->number) - (a->number > b->number);
}

json_t *digests_to_json(struct digests *d)
{
	if (!d)
		return NULL;
	size_t count = d->rows < TAIL_ROWS ? (size_t)d->rows : TAIL_ROWS;
	struct buf text = {0};

	for (size_t i = 0; i < count; i++)
		d->tail[i].order = parse_cursor_order(d->tail[i].cursor);
	qsort(d->tail, count, sizeof(*d->tail), compare_newest_first);
	buf_printf(&text, "%016" PRIx64, d->sum);
	for (size_t i = 0; i < count; i++)
		buf_printf(&text, " %016" PRIx64, d->sum -= d->tail[i].hash);
	json_t *list = json_string(buf_get_text(&text));
	buf_release(&text);
	return list;
}

void digests_free(struct digests *d)
{
	if (d)
		free(d->member);
	free(d);
}
