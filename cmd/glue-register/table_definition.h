/* A table's definition, as Glue's JSON. */
#pragma once
#include "dataset.h"

#define SERDE_PATH "StorageDescriptor.SerdeInfo.SerializationLibrary"
#define SERDE_SETTINGS_PATH "StorageDescriptor.SerdeInfo.Parameters"
#define LOCATION_PATH "StorageDescriptor.Location"

/* With these, Spectrum fails on a value that it would otherwise truncate or show as NULL. */
json_t *table_build_spectrum_settings(void);
/* A definition without columns yet. */
json_t *table_new(const char *name, const struct dataset *d);
/* Fails unless queries of `table` would read the dataset's files correctly. */
MUST_CHECK int table_check(const json_t *table, const struct dataset *d, struct error *err);
/* As columns_extend(), and fails if the table is left without a column. */
MUST_CHECK int table_extend(json_t *table, const struct dataset *d, bool allow_lossy, json_t *added,
			    json_t *retyped, struct error *err);
bool table_is_parquet(const json_t *table);
/* Whether a setting of the table or its SerDe is "true". */
bool table_has_flag(const json_t *table, const char *name);
void table_get_partition_keys(const json_t *table, struct list *keys);
