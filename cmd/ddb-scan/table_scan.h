/* Reading a live table. */
#pragma once
#include "aws/dynamodb.h"
#include "worker_pool.h"

struct table_scan_options {
	int segments;
	int max_rcu; /* 0 for no limit */
	bool eventually_consistent;
};

/* Gives `header` the table's key, and the present as its snapshot time. */
MUST_CHECK int table_scan_read_description(struct dynamodb *table, struct header *header,
					   struct error *err);
/* Sends every item, and sets `units` to the read capacity that this took. */
MUST_CHECK int table_scan_run(struct dynamodb *table, const struct table_scan_options *options,
			      struct worker_pool *pool, int64_t *units, struct error *err);
