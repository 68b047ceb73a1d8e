#include "partial_read.h"

#include "base/utf8.h"

void key_batch_resume(struct key_batch *b, const struct position *saved)
{
	b->earlier = position_get_partial_read(saved);
	for (size_t i = 0; b->earlier && i < b->earlier->last_key.count; i++)
		list_append(&b->after, b->earlier->last_key.items[i]);
}

int key_batch_limit(struct key_batch *b, const struct key_order *order, const char *filter,
		    int64_t rows, struct error *err)
{
	if (rows > 0 && key_order_find_bound(order, filter, &b->after, rows, &b->up_to, err) < 0)
		return -1;
	for (size_t i = 0; i < b->up_to.count; i++) {
		size_t length = strlen(b->up_to.items[i]);

		if (utf8_get_valid_length(b->up_to.items[i], length) < length)
			return error_set(err, ERR_FAILED,
					 "the batch ends at a key that is not UTF-8");
	}
	return key_order_add_range(order, &b->range, &b->after, &b->up_to, err);
}

struct position *key_batch_build_position(const struct key_batch *b, const struct position *old,
					  const struct position *new, uint64_t rows)
{
	struct position *final_position =
		position_copy(b->earlier ? b->earlier->final_position : new);

	if (b->up_to.count == 0)
		return final_position;
	struct position *position = position_copy(old);
	struct partial_read *read = position_start_partial_read(position);
	read->has_unique_key = b->is_unique;
	read->row_count = (b->earlier ? b->earlier->row_count : 0) + (int64_t)rows;
	read->final_position = final_position;
	for (size_t i = 0; i < b->up_to.count; i++)
		list_append(&read->last_key, b->up_to.items[i]);
	return position;
}

void key_batch_release(struct key_batch *b)
{
	list_release(&b->after);
	list_release(&b->up_to);
	buf_release(&b->range);
}
