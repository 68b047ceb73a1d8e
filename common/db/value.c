#include "db/value.h"

#include <stdlib.h>

void db_columns_release(struct db_columns *columns)
{
	for (size_t i = 0; i < columns->count; i++) {
		free(columns->items[i].name);
		free(columns->items[i].charset);
	}
	free(columns->items);
	*columns = (struct db_columns){0};
}
