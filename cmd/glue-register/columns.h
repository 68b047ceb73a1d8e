/* The names and types under which readers find every value of a dataset's columns. */
#pragma once
#include "dataset.h"

#define OPENX_SERDE "org.openx.data.jsonserde.JsonSerDe"
#define RENAME_COLUMN_HINT "give it another name with --rename in the first stage"
#define MAX_REDSHIFT_NAME_LENGTH 127

/* `name` in lower case, with '_' for each other ASCII character than a letter or digit. To free. */
char *sanitize_name(const char *name);
/* Whether a partition key replaces the column. */
bool column_is_key(const struct dataset *d, const struct column *column);
/* Writes Glue's name for the type into `name`, and returns it. */
const char *column_format_type(char name[TYPE_NAME_BUFFER_SIZE], const struct dataset *d,
			       const struct column *column);
/* The member that a SerDe's `settings` make the column read, or NULL. */
const char *serde_get_mapping(const json_t *settings, const char *column);
void serde_set_mapping(json_t *settings, const char *column, const char *member);
/* Appends to a storage descriptor the columns that it lacks, and their names to `added`. One that
 * could lose values takes the files' type if all files were replaced, and its name is appended to
 * `retyped`; otherwise that is a failure. `allow_lossy` keeps a type that can read the files. */
MUST_CHECK int columns_extend(json_t *storage, const struct dataset *d, bool allow_lossy,
			      json_t *added, json_t *retyped, struct error *err);
/* The member of `object`, which is set to `empty` if there is none. Takes ownership of `empty`. */
json_t *get_or_add_member(json_t *object, const char *name, json_t *empty);
