/* Map and encode rows without a connection or a SELECT, as a replication stream would. */
#include "extract/row_encoder.h"
#include "unit.h"

#include <string.h>

TEST(rows_are_encoded_from_a_list_of_columns_and_values)
{
	struct db_column columns[] = {
		{.name = "id", .type.kind = TYPE_INT64},
		{.name = "note", .type.kind = TYPE_STRING},
		{.name = "secret", .type.kind = TYPE_INT64},
		{.name = "salary", .type.kind = TYPE_INT64},
	};
	struct column_options options = {
		.key = {.items = (char *[]){"id"}, .count = 1},
		.excluded = {.items = (char *[]){"secret"}, .count = 1},
		.renames = {.items = (char *[]){"note=remark"}, .count = 1},
		.masks = {.items = (char *[]){"salary=null"}, .count = 1},
	};
	struct schema schema = {0};
	struct column_mapping mapping = {
		.source_name = "shop.users",
		.table = &(struct db_table){0},
		.columns = &(struct db_columns){columns, 4},
		.options = &options,
		.schema = &schema,
	};
	struct db_value values[] = {
		{.kind = DB_INTEGER, .integer = 7},
		{.kind = DB_TEXT, .length = 3, .text = "a\tb"},
		{.kind = DB_INTEGER, .integer = 1234},
		{.kind = DB_INTEGER, .integer = 5678},
	};
	struct error err = {0};
	struct buf lines = {0};

	assert_int_equal(column_mapping_build(&mapping, &err), 0);
	assert_int_equal(schema.count, 3);
	assert_string_equal(schema.columns[1].name, "remark");
	struct row_encoder *encoder = row_encoder_new(&mapping, NULL);
	assert_int_equal(row_encoder_add_row(encoder, &lines, values, 3, &err), 0);
	assert_string_equal(buf_get_text(&lines), "7\ta\\tb\t\\N\n");

	values[1].text = "a\xff!";
	assert_int_equal(row_encoder_add_row(encoder, &lines, values, 3, &err), -1);
	assert_non_null(strstr(err.message, "shop.users, row id=7, column 'note'"));
	row_encoder_free(encoder);
	buf_release(&lines);
	column_mapping_release(&mapping);
	schema_release(&schema);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_are_encoded_from_a_list_of_columns_and_values),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
