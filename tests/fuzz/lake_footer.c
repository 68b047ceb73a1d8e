/* Any bytes, as a Parquet footer of two columns, lose one column or are rejected. */
#include "format/parquet/footer_filter.h"
#include "format/parquet/join.h"

#include <endian.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const bool omitted[] = {false, true};
	const uint32_t length = htole32((uint32_t)size);
	struct buf tail = {0};

	buf_add(&tail, data, size);
	buf_add(&tail, &length, sizeof(length));
	buf_add_text(&tail, PARQUET_MAGIC);
	/* The result must be a valid footer of the one remaining column. */
	if (parquet_omit_columns(&tail, omitted, 2) && !parquet_omit_columns(&tail, omitted, 1))
		abort();
	buf_release(&tail);
	return 0;
}
