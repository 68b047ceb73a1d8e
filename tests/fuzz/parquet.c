/* Any lines, as two columns whose types the first bytes choose, are encoded or rejected. */
#include "format/parquet/parquet.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct type type_of(uint8_t byte)
{
	struct type type = {.kind = (enum type_kind)(byte % (TYPE_JSON + 1))};

	if (type.kind == TYPE_DECIMAL) {
		type.precision = byte / (TYPE_JSON + 1) * 2;
		type.scale = type.precision / 3;
	}
	return type;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct header header = {0};
	struct lines rows = {.first = 1};
	struct error err = {0};

	if (size < 2)
		return 0;
	schema_add(&header.schema, "a", type_of(data[0]));
	schema_add(&header.schema, "b", type_of(data[1]));
	buf_add(&rows.text, data + 2, size - 2);
	buf_add_char(&rows.text, '\n');
	for (size_t i = 0; i < rows.text.length; i++)
		rows.count += rows.text.data[i] == '\n';
	struct parquet_block *block = parquet_block_new(&header, PARQUET_DEFAULT_LEVEL);
	if (parquet_block_encode(block, &rows, &err) < 0 && !strstr(err.message, "row "))
		abort();
	parquet_block_free(block);
	buf_release(&rows.text);
	header_release(&header);
	return 0;
}
