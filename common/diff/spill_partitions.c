#include "diff/spill_partitions.h"

#include "base/memory.h"

#include <inttypes.h>

#define MEMORY_FOR_BLOCKS (2 * MIB)
#define MAX_BLOCK_SIZE (64 * KIB)
#define MIN_BLOCK_SIZE (2 * KIB)
/* For a row that differs: an entry on each side, up to two differences, and its key. */
#define BYTES_PER_DIFFERENCE (5 * sizeof(struct diff_entry))

/* On disk a block is followed by the end of the one before it, so memory holds no list of them. */
struct spill_partition {
	struct buf block;
	uint64_t end; /* of its last block on disk, or 0 */
};

int temp_budget_reject(struct temp_budget *budget, uint64_t needed, struct error *err)
{
	budget->suggested_limit = 2 * needed + budget->rows * BYTES_PER_DIFFERENCE;
	return error_set(err, ERR_FAILED,
			 "the comparison needs %" PRIu64
			 " MiB or more of temporary disk, which is over %s (%" PRIu64 " MiB)",
			 (needed + MIB - 1) / MIB, budget->limit_name, budget->limit / MIB);
}

int temp_budget_write(struct temp_budget *budget, struct spool *spool, const void *data,
		      size_t size, struct error *err)
{
	budget->used += size;
	if (budget->used > budget->limit)
		return temp_budget_reject(budget, budget->used, err);
	return spool_write(spool, data, size, err);
}

void spill_partitions_init(struct spill_partitions *p, size_t count, struct temp_budget *budget)
{
	size_t size = MAX_BLOCK_SIZE;

	while (size > MIN_BLOCK_SIZE && size * count > MEMORY_FOR_BLOCKS)
		size /= 2;
	*p = (struct spill_partitions){.items = xcalloc(count, sizeof(*p->items)),
				       .count = count,
				       .block_size = size - sizeof(struct diff_entry),
				       .budget = budget};
}

int spill_partitions_add(struct spill_partitions *p, size_t partition,
			 const struct diff_entry *entry, struct error *err)
{
	struct spill_partition *to = &p->items[partition];

	buf_add(&to->block, entry, sizeof(*entry));
	if (to->block.length < p->block_size)
		return 0;
	buf_add(&to->block, &to->end, sizeof(to->end));
	int rc = temp_budget_write(p->budget, &p->spool, to->block.data, to->block.length, err);
	to->end = p->spool.size;
	to->block.length = 0;
	return rc;
}

long spill_partitions_pop(struct spill_partitions *p, size_t partition,
			  const struct diff_entry **entries, struct error *err)
{
	struct spill_partition *from = &p->items[partition];
	size_t length = from->block.length, stored = p->block_size + sizeof(from->end);

	from->block.length = 0;
	if (length == 0 && from->end) {
		char *block = buf_reserve(&from->block, stored);

		if (spool_read(&p->spool, from->end - stored, block, stored, err) < 0)
			return -1;
		length = p->block_size;
		memcpy(&from->end, block + length, sizeof(from->end));
	}
	*entries = (const void *)from->block.data;
	return (long)(length / sizeof(**entries));
}

void spill_partitions_release(struct spill_partitions *p)
{
	for (size_t i = 0; i < p->count; i++)
		buf_release(&p->items[i].block);
	free(p->items);
	spool_release(&p->spool);
	*p = (struct spill_partitions){0};
}
