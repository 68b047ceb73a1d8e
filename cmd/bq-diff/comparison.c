#include "comparison.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "cli/log.h"

#include <inttypes.h>

static int match_candidates(struct comparison *c, struct target_query *q, struct error *err)
{
	const struct bucket_table *table = &c->table;
	struct spill_partitions candidates;
	int rc = 0;

	log_verbose("%" PRIu64 " rows of the source and %" PRIu64
		    " of the table are in buckets that differ",
		    table->source_candidates, table->target_candidates);
	candidates_init(&candidates, table->source_candidates + table->target_candidates,
			&c->budget);
	if (table->target_candidates)
		rc = target_add_candidates(q, table, &c->keys, &candidates, err);
	if (rc == 0 && table->source_candidates)
		rc = source_spool_add_candidates(&c->source, table, &candidates, err);
	if (rc == 0)
		rc = candidates_match(&candidates, c->source.row_count, &c->result, err);
	spill_partitions_release(&candidates);
	return rc;
}

/* Names the options that remedy a failure in common/diff/. Returns -1. */
static int add_option_hints(const struct comparison *c, struct error *err)
{
	if (c->result.has_skewed_key)
		return error_add_hint(err, "name columns that identify a row with --key");
	if (!c->budget.suggested_limit)
		return -1;
	error_add_hint(err,
		       "give --max-temp %" PRIu64
		       "M, with TMPDIR on a disk (not tmpfs) that has enough free space",
		       c->budget.suggested_limit / MIB + 1);
	return error_add_hint(
		err, "or compare a range of integer keys at a time: db-extract --where 'id < "
		     "1000000' ... | bq-diff --target-where 'id < 1000000' ...");
}

int comparison_run(struct comparison *c, const struct bq_diff_options *options, struct reader *in,
		   struct target_query *q, struct error *err)
{
	const struct row_hasher *hasher = &q->plan->hasher;

	c->budget.limit = options->max_temp;
	c->budget.limit_name = "--max-temp";
	c->budget.rows = (uint64_t)q->target->table.row_count;
	c->source.budget = c->keys.budget = &c->budget;
	c->source.predicts_size = !q->where && !q->shard_id && !q->plan->soft_delete;
	c->result.keyless = q->plan->keyless;
	bucket_table_init(&c->table, hasher->bucket_count);
	if (source_spool_read(&c->source, in, hasher, &c->table, (size_t)options->jobs, err) < 0)
		return add_option_hints(c, err);
	/* Only from here on is there a job to cancel. */
	interrupt_catch();
	if (target_compare_buckets(q, &c->table, err) < 0 || match_candidates(c, q, err) < 0)
		return add_option_hints(c, err);
	return 0;
}

void comparison_release(struct comparison *c)
{
	spill_partitions_release(&c->result.differences);
	spool_release(&c->source.rows);
	key_spool_release(&c->keys);
	bucket_table_release(&c->table);
}
