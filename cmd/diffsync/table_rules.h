/* The config's `defaults` and `tables`: options for the tables that match a name or a glob. */
#pragma once
#include "config.h"
#include "option_registry.h"
#include "source_table.h"

/* Keys of an entry that are no filter's options. A `strategy` of bq-merge stays an option. */
#define SKIP_KEY "skip"
#define STRATEGY_OPTION "sync-strategy"

/* Checks every key, and the shape of its value. */
MUST_CHECK int table_rules_validate(const struct config *config, struct option_registry *registry,
				    struct error *err);
/* The globs of the tables that are sure to be skipped, and the names that may be views'. */
void table_rules_list_globs(const struct config *config, struct list *skipped, struct list *views);
bool table_rules_skip(const struct config *config, const char *name, const char *qualified_name);
/* Adds the options of each matching entry, later over earlier. */
void table_rules_apply(const struct config *config, const struct option_registry *registry,
		       const struct source_table *table, struct option_set *options);
/* Fails for a table's or a column's name that matches nothing: it may be a misspelt exclusion.
 * `known` also has the tables that were synced before. */
MUST_CHECK int table_rules_check_names(const struct config *config,
				       const struct source_listing *known,
				       const struct source_listing *listing, struct error *err);
