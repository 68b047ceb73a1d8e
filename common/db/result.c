#include "db/result.h"

#include "base/memory.h"
#include "base/number.h"

#include <string.h>

void db_result_init(struct db_result *result, size_t rows, size_t columns)
{
	*result = (struct db_result){
		.rows = rows, .columns = columns, .cells = xcalloc(rows * columns, sizeof(char *))};
}

const char *db_get_cell(const struct db_result *result, size_t row, size_t column)
{
	if (row >= result->rows || column >= result->columns)
		return NULL;
	return result->cells[row * result->columns + column];
}

bool db_cell_equals(const struct db_result *result, size_t row, size_t column, const char *text)
{
	const char *cell = db_get_cell(result, row, column);

	return cell && strcmp(cell, text) == 0;
}

size_t db_result_find_column(const struct db_result *result, const char *name)
{
	for (size_t i = 0; i < result->names.count; i++)
		if (strcmp(result->names.items[i], name) == 0)
			return i;
	return result->columns;
}

int64_t db_get_cell_int(const struct db_result *result, size_t row, size_t column)
{
	const char *cell = db_get_cell(result, row, column);
	int64_t value;

	return cell && parse_int64(cell, strlen(cell), &value) ? value : UNKNOWN_TIME;
}

void db_result_release(struct db_result *result)
{
	for (size_t i = 0; i < result->rows * result->columns; i++)
		free(result->cells[i]);
	free(result->cells);
	list_release(&result->names);
	*result = (struct db_result){0};
}
