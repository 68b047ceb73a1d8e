#include "reconcile_schedule.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/number.h"
#include "protocol/header.h"
#include "store/state.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#define CLAIM_MEMBER "claim"
/* For a run on another machine, whose end cannot be seen. */
#define CLAIM_LIFETIME (6 * HOUR)

/* Starts as {0}. */
struct reconcile_record {
	char *url;
	struct store *store;
	struct saved_state saved;
	struct position *position; /* a copy to change */
};

bool reconcile_is_due(int64_t last_time, int64_t interval)
{
	return interval != RECONCILE_NEVER &&
	       time_get_now() - last_time >= interval - interval / 100;
}

static int open_record(struct reconcile_record *record, const struct sync_settings *settings,
		       const char *target, struct error *err)
{
	record->url = xasprintf("%s%s.reconciled", settings->state_prefix, target);
	record->store = state_open_store(record->url, err);
	if (!record->store || state_load(record->store, &record->saved, err) < 0) {
		error_wrap(err, "cannot read '%s'", record->url);
		return -1;
	}
	record->position =
		position_copy(sync_state_get_position(record->saved.state)) ?: position_new();
	return 0;
}

static int save_record(const struct reconcile_record *record, struct error *err)
{
	char run[RUN_ID_BUFFER_SIZE];

	run_id_generate(run);
	struct sync_state *next =
		sync_state_advance(record->saved.state, run, NULL, record->position);
	int rc = state_replace(record->store, &record->saved, next, err);
	sync_state_free(next);
	return rc < 0 ? error_wrap(err, "cannot save '%s'", record->url) : 0;
}

static void close_record(struct reconcile_record *record)
{
	position_free(record->position);
	saved_state_release(&record->saved);
	store_free(record->store);
	free(record->url);
}

static void set_time(struct reconcile_record *record, int64_t time)
{
	char text[NUMBER_BUFFER_SIZE];

	*put_int64(text, time / SECOND) = '\0';
	position_set_value(record->position, text);
	record->position->rereads_value = false;
}

static json_t *get_host_name(void)
{
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, sizeof(name) - 1);
	return json_make_lossy_string(name);
}

static bool is_claimed(const struct reconcile_record *record)
{
	const json_t *claim = json_get_member(record->position->source_members, CLAIM_MEMBER);
	int64_t process = json_get_int(claim, "process", 0);
	json_t *host = get_host_name();
	bool is_local = json_equal(host, json_get_member(claim, "host"));

	json_decref(host);
	if (json_get_int(claim, "expires", 0) < time_get_now() || process <= 0 || process > INT_MAX)
		return false;
	return !is_local ||
	       (process != getpid() && (kill((pid_t)process, 0) == 0 || errno == EPERM));
}

static int claim_record(struct reconcile_record *record, const struct sync_settings *settings,
			int64_t interval, bool is_forced, struct error *err)
{
	const char *value = record->position->value;
	int64_t seconds = 0;
	bool has_time = value && parse_int64(value, strlen(value), &seconds) && seconds >= 0 &&
			seconds < LATEST_TIME / SECOND;
	bool is_due = is_forced || (has_time && reconcile_is_due(seconds * SECOND, interval));

	if (!settings_allow_writes(settings))
		return is_due;
	if (is_due ? is_claimed(record) : has_time)
		return 0;
	if (!has_time)
		set_time(record, is_due ? 0 : time_get_now());
	if (is_due)
		json_object_set_new(record->position->source_members, CLAIM_MEMBER,
				    json_pack("{so si sI}", "host", get_host_name(), "process",
					      (int)getpid(), "expires",
					      (json_int_t)time_get_now() + CLAIM_LIFETIME));
	if (save_record(record, err) == 0)
		return is_due;
	return err->kind == ERR_CONFLICT ? 0 : -1;
}

int reconcile_claim(const struct sync_settings *settings, const char *target, int64_t interval,
		    bool is_forced, struct error *err)
{
	struct reconcile_record record = {0};
	int rc = open_record(&record, settings, target, err);

	if (rc == 0)
		rc = claim_record(&record, settings, interval, is_forced, err);
	close_record(&record);
	return rc;
}

int reconcile_finish(const struct sync_settings *settings, const char *target, int64_t started,
		     struct error *err)
{
	struct reconcile_record record = {0};

	if (!settings_allow_writes(settings))
		return 0;
	int rc = open_record(&record, settings, target, err);
	if (rc == 0) {
		json_object_del(record.position->source_members, CLAIM_MEMBER);
		if (started)
			set_time(&record, started);
		rc = save_record(&record, err);
	}
	close_record(&record);
	return rc < 0 && err->kind != ERR_CONFLICT ? -1 : 0;
}
