/* lake-cat: print the records of the JSON objects under a prefix; with a state, only new ones. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/log.h"
#include "fetch.h"
#include "processed_objects.h"
#include "protocol/receipt.h"
#include "stream/stage.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct cat_options {
	const char *url, *state, *since;
	int64_t lookback;
	int jobs;
	bool unframed, dry_run;
};

struct cat_source {
	const struct cat_options *options;
	struct store *store;
	char *prefix; /* a directory with its '/', or else the name of an object or a directory */
	struct header header;
	struct processed_objects processed;
	struct spool keys;
	uint64_t listed_count, object_count, byte_count;
};

static int open_source(struct cat_source *cat, struct error *err)
{
	struct stat status;

	if (!(cat->store = store_open(cat->options->url, err)))
		return -1;
	const char *path = store_get_path(cat->store);
	bool is_directory = !*path || path[strlen(path) - 1] == '/';
	if (!store_is_files(cat->store)) {
		cat->prefix = xstrdup(path);
	} else {
		char *real = realpath(path, NULL);

		if (!real || stat(real, &status) < 0) {
			error_set_errno(err, "cannot read '%s'", path);
			free(real);
			return -1;
		}
		is_directory = S_ISDIR(status.st_mode);
		cat->prefix = xasprintf("%s%s", real, is_directory && real[1] ? "/" : "");
		free(real);
	}
	/* Without a final slash, so that both spellings share a state. */
	char *url = store_get_url(cat->store, cat->prefix);
	url[strlen(url) - is_directory] = '\0';
	json_t *name = json_make_lossy_string(url);
	cat->header.source = xstrdup(json_string_value(name));
	json_decref(name);
	free(url);
	return 0;
}

static int parse_since(const char *text, int64_t *since, struct error *err)
{
	int64_t duration;

	*since = EARLIEST_TIME;
	if (!text || parse_instant(text, since))
		return 0;
	if (!parse_duration(text, &duration))
		return error_set(
			err, ERR_USAGE,
			"--since takes a time such as 2024-01-31T12:00Z, or a duration such as 2d, not '%s'",
			text);
	*since = time_get_now() - duration > EARLIEST_TIME ? time_get_now() - duration
							   : EARLIEST_TIME;
	return 0;
}

static int read_state(struct cat_source *cat, struct error *err)
{
	const struct cat_options *o = cat->options;
	int64_t since;

	if (parse_since(o->since, &since, err) < 0 ||
	    (o->state && !(cat->header.state = sync_state_read(o->state, "lake-cat", err))))
		return -1;
	const struct position *position = sync_state_get_position(cat->header.state);
	if (position && !text_is_equal(position->fingerprint, cat->header.source)) {
		error_set(err, ERR_FAILED, "the state was not saved from reading '%s'",
			  cat->header.source);
		return error_add_hint(err,
				      "give each sync its own state, or run 'state-put --reset %s'",
				      sync_state_get_url(cat->header.state));
	}
	if (processed_objects_open(&cat->processed, position, since, o->lookback, err) < 0)
		return -1;
	cat->processed.is_local = store_is_files(cat->store);
	if (o->state)
		cat->header.scope = SCOPE_CHANGES;
	else
		cat->header.scope = o->since ? SCOPE_FILTERED : SCOPE_FULL;
	return 0;
}

static int visit_object(void *context, const struct store_entry *entry, struct error *err)
{
	struct cat_source *cat = context;
	const char *name = entry->key + strlen(cat->prefix);
	bool in_directory = !*basename(cat->prefix);

	/* "logs" includes "logs/a", but not "logs2/a". */
	if (!in_directory && *name && *name++ != '/')
		return 0;
	if ((in_directory || strcmp(entry->key, cat->prefix) != 0) && !store_is_data_path(name))
		return 0;
	cat->listed_count++;
	struct read_task task = {0};
	int must_read = cat->options->state
				? processed_objects_add(&cat->processed, name, entry, &task, err)
				: entry->modified >= cat->processed.min_time;
	if (must_read <= 0)
		return must_read;
	cat->object_count += task.skipped.length != PREFIX_LENGTH_ALL;
	cat->byte_count += entry->size;
	return fetch_enqueue_task(&cat->keys, entry->key, &task, err);
}

static int copy_records(struct cat_source *cat, struct writer *out, struct trailer *trailer,
			struct error *err)
{
	const struct cat_options *o = cat->options;

	if (store_list(cat->store, cat->prefix, visit_object, cat, err) < 0)
		return error_wrap(err, "cannot list '%s'", o->url);
	if (cat->listed_count == 0)
		log_note("there are no objects under '%s'", o->url);
	if (o->dry_run)
		log_note("dry run: would read %" PRIu64 " of %" PRIu64 " objects, %" PRIu64
			 " bytes",
			 cat->object_count, cat->listed_count, cat->byte_count);
	else if (fetch_write_objects(cat->store, &cat->keys, (size_t)o->jobs,
				     o->state ? &cat->processed : NULL, out, err) < 0)
		return -1;
	else if (o->state)
		trailer->position =
			processed_objects_to_position(&cat->processed, cat->header.source);
	trailer->counters = json_pack("{sI}", "objects", (json_int_t)cat->object_count);
	return writer_finish(out, trailer, err);
}

static int check_options(const struct cat_options *o, struct error *err)
{
	if (o->unframed && o->state)
		return error_set(err, ERR_USAGE,
				 "--plain leaves out the markers that carry --state to state-put");
	if (o->lookback >= 0 && !o->state)
		return error_set(err, ERR_USAGE, "--lookback needs --state");
	/* Listings give times to the second, and by another clock. */
	if (o->lookback >= 0 && o->lookback < MINUTE)
		return error_set(err, ERR_USAGE, "--lookback takes 1m or more");
	return 0;
}

static int run_cat(const struct cat_options *options, struct error *err)
{
	if (check_options(options, err) < 0)
		return -1;
	struct cat_source cat = {.options = options, .header.dry_run = options->dry_run};
	struct trailer trailer = {0};
	struct writer out = {.fd = STDOUT_FILENO};
	int rc = open_source(&cat, err) < 0 ? -1 : read_state(&cat, err);

	header_start_run(&cat.header);
	cat.header.snapshot = cat.header.started;
	if (rc == 0 && !options->unframed)
		rc = writer_begin(&out, &cat.header, STREAM_NDJSON, err);
	if (rc == 0)
		rc = copy_records(&cat, &out, &trailer, err);
	trailer_release(&trailer);
	writer_release(&out);
	spool_release(&cat.keys);
	processed_objects_release(&cat.processed);
	header_release(&cat.header);
	free(cat.prefix);
	store_free(cat.store);
	return rc;
}

int main(int argc, char **argv)
{
	struct cat_options o = {.lookback = -1, .jobs = 8};
	const struct cli_option table[] = {
		CLI_TEXT("state", "FILE|-", &o.state, "read only the objects not yet processed"),
		CLI_TEXT("since", "TIME|DURATION", &o.since,
			 "skip older objects; with a state, on its first run"),
		CLI_DURATION("lookback", &o.lookback, "maximum delay of an object (no limit)"),
		CLI_INT("jobs", &o.jobs, 1, 64, "objects to read at once (8)"),
		CLI_FLAG("plain", &o.unframed, "write no markers, for people and other programs"),
		CLI_FLAG("dry-run", &o.dry_run, "count the objects; read none"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "lake-cat",
		.synopsis = "[OPTION]... URL >NDJSON",
		.summary = "Print the records of the JSON files in a directory, s3:// or gs://.",
		.example = "state-get logs.state | lake-cat s3://logs/app/ --state - | from-ndjson",
		.operand = &o.url,
		.required_operand = "URL",
		.options = table,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_cat(&o, &err);

	return o.unframed ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
