/* Entries spilled to numbered partitions on disk, each of which fits in memory. */
#pragma once
#include "base/buf.h"
#include "base/spool.h"

#include <stdbool.h>

/* The disk usage of all of a run's temporary files. */
struct temp_budget {
	uint64_t used, limit;
	uint64_t rows;		  /* that the table has, for `suggested_limit` */
	const char *limit_name;	  /* for messages */
	uint64_t suggested_limit; /* 0 until `limit` is exceeded */
};

/* spool_write(), unless that would pass the limit. */
MUST_CHECK int temp_budget_write(struct temp_budget *budget, struct spool *spool, const void *data,
				 size_t size, struct error *err);
/* Says that the run needs at least `needed` bytes, and sets `suggested_limit`. Returns -1. */
int temp_budget_reject(struct temp_budget *budget, uint64_t needed, struct error *err);

/* A row of the source, or the equal copies of one in the target. */
struct diff_entry {
	uint64_t key, hash;
	uint64_t index; /* the source's row, from 0; or where the target's key is kept */
	uint32_t copies;
	uint8_t kind;
	bool is_soft_deleted;
	bool in_target;
	bool is_later; /* written from a later snapshot than the stream's */
};

/* Starts as {0}. */
struct spill_partitions {
	struct spill_partition *items;
	size_t count, block_size;
	struct spool spool;
	struct temp_budget *budget;
};

void spill_partitions_init(struct spill_partitions *p, size_t count, struct temp_budget *budget);
MUST_CHECK int spill_partitions_add(struct spill_partitions *p, size_t partition,
				    const struct diff_entry *entry, struct error *err);
/* Removes some of a partition's entries, in no order. They are valid until the next call. Returns
 * how many, 0 once the partition is empty, or -1. */
MUST_CHECK long spill_partitions_pop(struct spill_partitions *p, size_t partition,
				     const struct diff_entry **entries, struct error *err);
void spill_partitions_release(struct spill_partitions *p);
