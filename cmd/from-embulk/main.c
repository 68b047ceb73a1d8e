/* from-embulk: print the pipeline that does what an Embulk config did. */
#include "base/io.h"
#include "base/zone.h"
#include "cli/cli.h"
#include "cli/log.h"
#include "config.h"
#include "liquid.h"
#include "script.h"

#include <unistd.h>

static json_t *read_config(const char *path, struct deferred_pool *pool, struct error *err)
{
	struct buf text = {0};
	json_t *config = NULL;

	if (liquid_read(path, pool, &text, err) == 0 &&
	    !(config = config_parse(buf_get_text(&text), text.length, err)))
		error_wrap(err, "cannot read '%s'", path);
	buf_release(&text);
	return config;
}

static int reject_config(const char *path, const struct list *errors, struct error *err)
{
	for (size_t i = 0; i < errors->count; i++)
		log_note("%s", errors->items[i]);
	error_set(err, ERR_FAILED, "cannot translate '%s', for the reason%s above", path,
		  errors->count > 1 ? "s" : "");
	return error_add_hint(err,
			      "to do without an option, name it, as in --skip in.after_select");
}

static int print_script(const struct embulk_options *o, struct error *err)
{
	struct deferred_pool pool = {.zone = o->timezone};
	struct buf script = {0};
	struct list errors = {0};
	json_t *config = read_config(o->config, &pool, err), *diff = NULL;
	int rc = -1;

	if (config && (!o->config_diff || (diff = read_config(o->config_diff, &pool, err)))) {
		script_write(&script, &errors, config, diff, o, &pool);
		rc = errors.count ? reject_config(o->config, &errors, err)
				  : io_write(STDOUT_FILENO, script.data, script.length,
					     "the output", err);
	}
	json_decref(config);
	json_decref(diff);
	list_release(&errors);
	buf_release(&script);
	pool_release(&pool);
	return rc;
}

static int check_options(const struct embulk_options *o, struct error *err)
{
	if (!o->timezone) {
		error_set(err, ERR_USAGE,
			  "give --timezone, the zone that Embulk's JVM had: Embulk read zoneless "
			  "times in it, and the config does not say");
		return error_add_hint(err, "on Embulk's machine, see -Duser.timezone, $TZ or "
					   "/etc/timezone; for example: --timezone UTC");
	}
	if (!o->into && (o->key.count || o->order_by.count))
		return error_set(err, ERR_USAGE, "--key and --order-by need --into");
	return zone_select(o->timezone, err);
}

static int run_translation(const struct embulk_options *o, struct error *err)
{
	return check_options(o, err) < 0 ? -1 : print_script(o, err);
}

int main(int argc, char **argv)
{
	struct embulk_options o = {0};
	const struct cli_option option_table[] = {
		CLI_TEXT("timezone", "ZONE", &o.timezone,
			 "the zone that Embulk's JVM had (required)"),
		CLI_TEXT("state", "URL", &o.state, "the URL of the pipeline's state"),
		CLI_TEXT("config-diff", "FILE", &o.config_diff,
			 "the file of 'embulk run -c', with last_record"),
		CLI_TEXT("cursor", "COL", &o.cursor, "the cursor, if the config names none"),
		CLI_TEXT("into", "TABLE", &o.into, "merge the rows into this table instead"),
		CLI_NAMES("key", &o.key, "what to merge by (the primary key)"),
		CLI_NAMES("order-by", &o.order_by, "in the merge, the highest values win"),
		CLI_FLAG("sql-in-utc", &o.sql_in_utc, "the config's SQL is right in a UTC session"),
		CLI_LIST("skip", "OPTION", &o.skipped,
			 "leave out an option, such as in.after_select"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "from-embulk",
		.synopsis = "CONFIG --timezone ZONE [OPTION]... >SCRIPT",
		.summary = "Print the pipeline that does what an Embulk config did.",
		.example =
			"from-embulk users.yml.liquid --timezone Asia/Tokyo --into users >users.sh",
		.options = option_table,
		.operand = &o.config,
		.required_operand = "CONFIG",
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_translation(&o, &err);

	return cli_exit(&tool, rc, &err);
}
