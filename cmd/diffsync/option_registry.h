/* Which filter takes which option. Each filter prints its help from the table that it parses by,
 * so that is read here, on first use. Call these from one thread, or after registry_load(). */
#pragma once
#include "base/error.h"
#include "option_set.h"
#include "settings.h"

enum stage_role {
	STAGE_EXTRACT,
	STAGE_CHUNK,
	STAGE_LOAD,
	STAGE_DIFF,
	STAGE_MERGE,
	STAGE_REGISTER,
	STAGE_COUNT
};
enum option_arity { OPTION_UNKNOWN, OPTION_FLAG, OPTION_WITH_VALUE };

/* Set `settings`; the rest starts as 0. */
struct option_registry {
	const struct sync_settings *settings;
	struct list flags[STAGE_COUNT], valued[STAGE_COUNT];
	bool is_loaded;
};

/* The program for that role at this destination, or NULL. */
const char *stage_get_tool(const struct sync_settings *settings, enum stage_role role);

MUST_CHECK int registry_load(struct option_registry *registry, struct error *err);
/* Of an option for one table: a filter's, or one that diffsync itself applies by table. */
enum option_arity registry_get_arity(const struct option_registry *registry, const char *name);
/* Appends the names of all such options. */
void registry_list_names(const struct option_registry *registry, struct list *names);
bool registry_routes_to(const struct option_registry *registry, const struct stage_option *option,
			enum stage_role role);
/* Adds the options in `text`, which is split at whitespace outside quotes. */
MUST_CHECK int registry_parse_text(struct option_registry *registry, const char *text,
				   struct option_set *options, struct error *err);
void registry_release(struct option_registry *registry);

/* The name in `names` that is fewest edits from `name`; NULL if there are none. */
const char *find_nearest_name(const struct list *names, const char *name);
