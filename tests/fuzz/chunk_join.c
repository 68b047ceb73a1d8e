/* Any bytes, as two chunks of the format that the first byte chooses, are joined or rejected. */
#include "format/joiner.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char parquet[] = CHUNKS_PARQUET, gzip[] = CHUNKS_NDJSON_GZIP;
	struct joiner joiner = {0};
	struct error err = {0};
	struct buf out = {0};
	int rc = 0;

	if (size == 0)
		return 0;
	joiner_init(&joiner, &(struct header){.format = data[0] == 'P' ? parquet : gzip});
	for (int i = 0; rc == 0 && i < 2; i++) {
		rc = joiner_begin_chunk(&joiner, size, &out, &err);
		if (rc == 0)
			rc = joiner_add_bytes(&joiner, (const char *)data, size, &out, &err);
	}
	if (rc == 0 && joiner_finish(&joiner, &out, &err) == 0 && out.length < joiner.output_size)
		abort();
	joiner_release(&joiner);
	buf_release(&out);
	return 0;
}
