/* Column names in a stream are ones that BigQuery can hold. The source of a stream maps them. */
#pragma once
#include <stdbool.h>

/* The stream's name for a source's column, by the rule in diffsync-streams(5). Free it. */
char *column_name_map(const char *source_name);
/* The same for a table: what BigQuery does not allow becomes '_'. Free it. */
char *table_name_map(const char *source_name);
/* A copy without case: two names are one column to BigQuery if these are equal. Free it. */
char *column_name_fold(const char *name);
bool column_names_are_equal(const char *a, const char *b);
