/* A template through Liquid, YAML and the translation. No variable's value may appear in the
 * output. */
#include "../../cmd/from-embulk/columns.c"
#include "../../cmd/from-embulk/config.c"
#include "../../cmd/from-embulk/connection.c"
#include "../../cmd/from-embulk/deferred_value.c"
#include "../../cmd/from-embulk/expression.c"
#include "../../cmd/from-embulk/input.c"
#include "../../cmd/from-embulk/liquid.c"
#include "../../cmd/from-embulk/output.c"
#include "../../cmd/from-embulk/script.c"
#include "../../cmd/from-embulk/translation.c"

#define SECRET "hunter2 hunter2"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct embulk_options options = {.timezone = "UTC", .state = "state"};
	struct deferred_pool pool = {.zone = options.timezone};
	struct buf yaml = {0}, script = {0};
	struct list errors = {0};
	struct error err = {0};
	const char *text = pool_copy_text(&pool, (const char *)data, size);
	json_t *config = NULL;

	setenv("PW", SECRET, 0);
	if (liquid_render("/nonexistent/c.yml.liquid", text, &pool, &yaml, &err) == 0 &&
	    (config = config_parse(buf_get_text(&yaml), yaml.length, &err)))
		script_write(&script, &errors, config, NULL, &options, &pool);
	for (size_t i = 0; i < errors.count; i++)
		buf_add_text(&script, errors.items[i]);
	buf_add_text(&script, err.message);
	if (strstr(buf_get_text(&script), SECRET) && !strstr(text, SECRET))
		abort();
	json_decref(config);
	list_release(&errors);
	buf_release(&script);
	buf_release(&yaml);
	pool_release(&pool);
	return 0;
}
