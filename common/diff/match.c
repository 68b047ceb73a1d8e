#include "diff/match.h"

#include "base/interrupt.h"
#include "base/memory.h"

#define TARGET_PARTITION_ENTRIES ((size_t)1 << 17)
/* Hashes spread keys evenly, so only the copies of one key can fill a partition this far. */
#define MAX_PARTITION_ENTRIES (8 * TARGET_PARTITION_ENTRIES)

/* The entries of one key, in order of hash. */
struct key_group {
	const struct diff_entry *first, *end;
	uint64_t in_source, in_target;
	bool is_later;
	bool is_same; /* each row has as many copies on both sides */
};

static int compare_entries(const void *left, const void *right)
{
	const struct diff_entry *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return (a->hash > b->hash) - (a->hash < b->hash);
}

static struct key_group read_key_group(const struct diff_entry *first,
				       const struct diff_entry *limit)
{
	struct key_group g = {first, first, .is_same = true};

	for (; g.end < limit && g.end->key == first->key; g.end++) {
		if (g.end > first && g.end->hash != g.end[-1].hash)
			g.is_same &= g.in_source == g.in_target;
		if (g.end->in_target)
			g.in_target += g.end->copies;
		else
			g.in_source += g.end->copies;
		g.is_later |= g.end->is_later;
	}
	g.is_same &= g.in_source == g.in_target;
	return g;
}

static enum diff_kind classify_group(const struct diff_result *result, const struct key_group *g)
{
	if (g->is_same)
		return DIFF_SAME;
	/* The merge keeps the latest copy, so removing the others is right at any time. */
	if (g->in_source == 1 && g->in_target > 1)
		return DIFF_DUPLICATED;
	if (g->is_later)
		return DIFF_PENDING;
	if (g->in_source == 0)
		return DIFF_DELETED;
	if (result->keyless && g->in_target == g->in_source)
		return DIFF_CHANGED;
	if (result->keyless)
		return g->in_target < g->in_source ? DIFF_MISSING : DIFF_DUPLICATED;
	if (g->in_source > 1)
		return DIFF_AMBIGUOUS;
	return g->in_target ? DIFF_CHANGED : DIFF_MISSING;
}

static int record_difference(struct diff_result *result, const struct key_group *g,
			     struct error *err)
{
	enum diff_kind kind = classify_group(result, g);
	/* Without a key, the copies that the target has are not missing. */
	uint64_t present = result->keyless && kind == DIFF_MISSING ? g->in_target : 0;

	if (kind == DIFF_SAME || kind == DIFF_PENDING) {
		result->counts[kind]++;
		return 0;
	}
	if (kind == DIFF_DELETED) {
		result->counts[kind] += g->in_target;
		for (const struct diff_entry *e = g->first; e < g->end; e++)
			result->soft_deleted_rows += e->is_soft_deleted ? e->copies : 0;
		return spill_partitions_add(&result->differences, result->differences.count - 1,
					    g->first, err);
	}
	for (const struct diff_entry *e = g->first; e < g->end; e++) {
		struct diff_entry difference = {.index = e->index, .kind = (uint8_t)kind};

		if (e->in_target)
			continue;
		if (present) {
			present--;
			continue;
		}
		result->counts[kind]++;
		if (spill_partitions_add(&result->differences, e->index / DIFF_SPAN_ROWS,
					 &difference, err) < 0)
			return -1;
	}
	return 0;
}

static int match_partition(struct spill_partitions *candidates, struct diff_result *result,
			   size_t partition, struct buf *buffer, struct error *err)
{
	const struct diff_entry *batch;
	long batch_size;

	buffer->length = 0;
	while ((batch_size = spill_partitions_pop(candidates, partition, &batch, err)) > 0) {
		buf_add(buffer, batch, (size_t)batch_size * sizeof(*batch));
		if (buffer->length > MAX_PARTITION_ENTRIES * sizeof(*batch)) {
			result->has_skewed_key = true;
			return error_set(err, ERR_FAILED,
					 "hundreds of thousands of rows share one key");
		}
	}
	if (batch_size < 0 || interrupt_check(err) < 0)
		return -1;
	struct diff_entry *entries = (void *)buf_get_text(buffer);
	size_t count = buffer->length / sizeof(*entries);
	qsort(entries, count, sizeof(*entries), compare_entries);
	for (struct key_group g = {.end = entries}; g.end < entries + count;) {
		g = read_key_group(g.end, entries + count);
		if (record_difference(result, &g, err) < 0)
			return -1;
	}
	return 0;
}

long diff_result_pop_deleted(struct diff_result *result, const struct diff_entry **entries,
			     struct error *err)
{
	return spill_partitions_pop(&result->differences, result->differences.count - 1, entries,
				    err);
}

void candidates_init(struct spill_partitions *candidates, uint64_t count,
		     struct temp_budget *budget)
{
	spill_partitions_init(candidates, count / TARGET_PARTITION_ENTRIES + 1, budget);
}

int candidates_add(struct spill_partitions *candidates, const struct diff_entry *entry,
		   struct error *err)
{
	return spill_partitions_add(candidates, entry->key % candidates->count, entry, err);
}

int candidates_match(struct spill_partitions *candidates, uint64_t source_row_count,
		     struct diff_result *result, struct error *err)
{
	struct buf buffer = {0};
	int rc = 0;

	spill_partitions_init(&result->differences, source_row_count / DIFF_SPAN_ROWS + 2,
			      candidates->budget);
	for (size_t partition = 0; rc == 0 && partition < candidates->count; partition++)
		rc = match_partition(candidates, result, partition, &buffer, err);
	buf_release(&buffer);
	return rc;
}
