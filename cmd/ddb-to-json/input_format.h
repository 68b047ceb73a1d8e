/* The ways in which dumps wrap an item. */
#pragma once
#include "attribute_value.h"
#include "stream/reader.h"

#define INPUT_FORMAT_NAMES "auto|items|export|incremental|streams|hive"

enum input_format {
	INPUT_AUTO,
	INPUT_ITEMS,
	INPUT_EXPORT,
	INPUT_INCREMENTAL,
	INPUT_STREAMS,
	INPUT_HIVE,
};

/* The input format that a begin marker's `format` names, which may be NULL; else INPUT_AUTO. */
enum input_format input_format_from_header(const char *format);
/* Detects the format from the first record in `block`, which must have one. */
enum input_format input_format_detect(const struct lines *block);
/* Gives `schema` the key that the first record of a block of changes shows. */
void input_format_find_key(const struct lines *block, enum input_format input_format,
			   struct schema *schema);
/* Appends a line to `out` for each record, and adds their number to `count`. */
MUST_CHECK int input_format_convert_block(struct item_decoder *d, enum input_format input_format,
					  const struct lines *block, struct buf *out, size_t *count,
					  struct error *err);
