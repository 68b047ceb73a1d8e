/* A config through the YAML reader and the table rules. */
#include "../../cmd/diffsync/config.c"
#include "../../cmd/diffsync/option_registry.c"
#include "../../cmd/diffsync/option_set.c"
#include "../../cmd/diffsync/pipeline.c"
#include "../../cmd/diffsync/source_table.c"
#include "../../cmd/diffsync/table_rules.c"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sync_settings settings = {0};
	struct option_registry registry = {.settings = &settings, .is_loaded = true};
	json_t *columns = json_pack("[ss]", "id", "email");
	struct source_table table = {
		.name = "users", .qualified_name = "public.users", .columns = columns};
	const struct source_listing listing = {.tables = &table, .count = 1};
	struct config config = {.path = "fuzz.yaml"};
	struct option_set options = {0};
	struct error err = {0};
	char *text = xstrndup((const char *)data, size);

	list_append_names(&registry.valued[STAGE_EXTRACT], "key,mask,exclude,where");
	list_append(&registry.flags[STAGE_EXTRACT], "allow-lossy");
	if (config_parse(&config, (const char *)data, size, &err) == 0 &&
	    table_rules_validate(&config, &registry, &err) == 0 &&
	    table_rules_check_names(&config, &listing, &listing, &err) == 0)
		table_rules_apply(&config, &registry, &table, &options);
	/* The same bytes as the text of --options. */
	if (registry_parse_text(&registry, text, &options, &err) < 0 && !err.message[0])
		abort();
	free(text);
	option_set_release(&options);
	config_release(&config);
	registry_release(&registry);
	json_decref(columns);
	return 0;
}
