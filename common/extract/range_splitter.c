#include "extract/range_splitter.h"
#include "db/dialect.h"

#include <inttypes.h>

#define RANGES_PER_JOB 4
#define MAX_BLOCKS 8192 /* 64 MiB */
#define MAX_ROWS 65536

static void add_block_range(struct range_splitter *s, struct buf *sql)
{
	int64_t size = s->blocks / ((int64_t)s->jobs * RANGES_PER_JOB) + 1;
	struct buf range = {0};

	size = size < MAX_BLOCKS ? size : MAX_BLOCKS;
	buf_printf(&range, "ctid >= '(%" PRId64 ",0)'", s->range_count * size);
	/* The table may have grown since it was measured. */
	s->is_done = (s->range_count + 1) * size >= s->blocks;
	if (!s->is_done)
		buf_printf(&range, " AND ctid < '(%" PRId64 ",0)'", (s->range_count + 1) * size);
	db_add_condition(sql, buf_get_text(&range));
	buf_release(&range);
}

/* Ranges shrink towards the expected end, so that all connections finish together. Past it they
 * grow again, which suits a table of any size whose estimate is wrong or missing. */
static int64_t compute_range_size(const struct range_splitter *s)
{
	int64_t left = s->expected_rows - s->rows,
		min = s->expected_rows / (8 * (int64_t)s->jobs) + 2;
	int64_t size = left > 0 ? 2 * left / (3 * (int64_t)s->jobs) : -left / s->jobs;

	size = size > min ? size : min;
	return size < MAX_ROWS ? size : MAX_ROWS;
}

static int add_key_range(struct range_splitter *s, struct buf *sql, struct error *err)
{
	int64_t size = compute_range_size(s);
	struct list bound = {0};
	int rc = key_order_find_bound(s->order, s->within, &s->last, size, &bound, err);

	s->rows += size;
	if (rc == 0)
		rc = key_order_add_range(s->order, sql, &s->last, &bound, err);
	list_release(&s->last);
	s->last = bound;
	s->is_done = rc < 0 || bound.count == 0;
	return rc;
}

int range_splitter_add_next(struct range_splitter *s, struct buf *sql, struct error *err)
{
	if (s->is_done)
		return 0;
	if (!s->order)
		add_block_range(s, sql);
	else if (add_key_range(s, sql, err) < 0)
		return -1;
	s->range_count++;
	return 1;
}

void range_splitter_release(struct range_splitter *s)
{
	list_release(&s->last);
}
