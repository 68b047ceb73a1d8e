#include "diff/key_spool.h"

#include "base/memory.h"

#define KEY_BLOCK_SIZE (64 * KIB)

int key_spool_flush(struct key_spool *keys, struct error *err)
{
	size_t length = keys->pending.length;

	keys->pending.length = 0;
	return temp_budget_write(keys->budget, &keys->spool, keys->pending.data, length, err);
}

int key_spool_add(struct key_spool *keys, struct field key, struct diff_entry *entry,
		  struct error *err)
{
	uint32_t length = (uint32_t)key.length;

	entry->index = keys->spool.size + keys->pending.length;
	buf_add(&keys->pending, &length, sizeof(length));
	buf_add(&keys->pending, key.text, length);
	return keys->pending.length >= KEY_BLOCK_SIZE ? key_spool_flush(keys, err) : 0;
}

static int add_key_fields(const struct row_hasher *hasher, struct field encoded, struct buf *line)
{
	struct converter converter = {0};
	bool is_exact = true;
	size_t next = 0;

	for (size_t index = 0; index < hasher->schema->count; index++) {
		if (next < hasher->key_count && hasher->columns[next].index == index)
			is_exact &= canonical_decode_field(&hasher->columns[next++], &converter,
							   line, &encoded);
		else
			buf_add_text(line, ROW_NULL);
		buf_add_char(line, '\t');
	}
	converter_release(&converter);
	return is_exact;
}

int key_spool_format_row(const struct key_spool *keys, const struct row_hasher *hasher,
			 const struct diff_entry *entry, struct buf *line, struct error *err)
{
	struct buf encoded = {0};
	uint32_t length;

	if (spool_read(&keys->spool, entry->index, &length, sizeof(length), err) < 0)
		return -1;
	int rc = spool_read(&keys->spool, entry->index + sizeof(length),
			    buf_reserve(&encoded, length), length, err);
	encoded.length = length;
	if (rc == 0)
		rc = add_key_fields(hasher, (struct field){buf_get_text(&encoded), length}, line);
	buf_release(&encoded);
	return rc;
}

void key_spool_release(struct key_spool *keys)
{
	spool_release(&keys->spool);
	buf_release(&keys->pending);
}
