/* A tuple of a binary COPY. The first two bytes choose the wire types of its two columns. */
#include "db/postgres/driver.h"
#include "stream/row.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct db_column columns[2] = {0};
	struct buf formatted[2] = {0}, copy = {0};
	struct postgres pg = {.text_kind = DB_TEXT,
			      .columns = &(struct db_columns){columns, 2},
			      .formatted = formatted};
	struct db_value values[2];
	struct error err;
	size_t length;

	if (size < 2)
		return 0;
	for (int i = 0; i < 2; i++) {
		columns[i].wire_type = data[i] % (PG_AS_TEXT + 1);
		columns[i].element_wire_type = data[i] / (PG_AS_TEXT + 1) % PG_BYTEA;
		columns[i].type.kind = columns[i].wire_type == PG_DATE ? TYPE_DATE : TYPE_TIMESTAMP;
	}
	int rc = postgres_decode_row(&pg, (const char *)data + 2, (const char *)data + size, values,
				     &length, &err);
	for (int i = 0; rc > 0 && i < 2; i++) {
		if (values[i].kind == DB_TIME)
			put_timestamp(buf_reserve(&copy, TIME_BUFFER_SIZE), values[i].integer);
		else if (values[i].kind >= DB_DECIMAL)
			buf_add(&copy, values[i].text, values[i].length);
	}
	buf_release(&formatted[0]);
	buf_release(&formatted[1]);
	buf_release(&pg.element);
	buf_release(&copy);
	return 0;
}
