/* The result of a small query, as text. */
#pragma once
#include "base/list.h"

#include <stdint.h>

#define UNKNOWN_TIME INT64_MIN

/* Starts as {0}. */
struct db_result {
	size_t rows, columns;
	char **cells;	   /* row by row; NULL for NULL */
	struct list names; /* of the columns, where a driver needs them */
};

void db_result_init(struct db_result *result, size_t rows, size_t columns);
const char *db_get_cell(const struct db_result *result, size_t row, size_t column);
bool db_cell_equals(const struct db_result *result, size_t row, size_t column, const char *text);
/* The index of the column with that name, or one past the last. */
size_t db_result_find_column(const struct db_result *result, const char *name);
/* UNKNOWN_TIME if the cell is NULL or no integer. */
int64_t db_get_cell_int(const struct db_result *result, size_t row, size_t column);
void db_result_release(struct db_result *result);
