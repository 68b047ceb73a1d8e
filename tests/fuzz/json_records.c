/* JSON text. However it is split into blocks the records must be the same, and jansson must agree.
 */
#include "base/json.h"
#include "format/json/json_text.h"
#include "stream/records.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int split_records(const uint8_t *data, size_t size, size_t block_size, struct buf *out)
{
	static const char *const wrappers[] = {"Items", NULL};
	struct records records = {.wrappers = wrappers};
	struct error err;
	size_t count = 0;
	int rc = 0;

	for (size_t at = 0; rc == 0 && at < size; at += block_size) {
		buf_add(&records.raw, data + at, size - at < block_size ? size - at : block_size);
		rc = records_split(&records, false, out, &count, &err);
	}
	if (rc == 0)
		rc = records_split(&records, true, out, &count, &err);
	records_release(&records);
	return rc;
}

/* jansson rejects more, such as wide numbers and half of a surrogate pair, but never less. */
static void compare_with_jansson(const char *text, size_t size)
{
	const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
	json_t *theirs = memchr(text, 0, size) ? NULL : json_loadb(text, size, flags, NULL);
	struct buf compact = {0};
	struct error err;
	int rc = json_minify(&compact, text, size, &err);

	if (theirs && size < JSON_MAX_DEPTH) {
		json_t *ours =
			rc == 0 ? json_loadb(compact.data, compact.length, flags, NULL) : NULL;

		if (!json_equal(ours, theirs))
			abort();
		json_decref(ours);
	}
	json_decref(theirs);
	buf_release(&compact);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buf unsplit = {0}, in_blocks = {0};
	int rc = split_records(data, size, size, &unsplit);

	if (rc != split_records(data, size, 1 + size % 7, &in_blocks) ||
	    (rc == 0 && strcmp(buf_get_text(&unsplit), buf_get_text(&in_blocks)) != 0))
		abort();
	compare_with_jansson((const char *)data, size);
	buf_release(&unsplit);
	buf_release(&in_blocks);
	return 0;
}
