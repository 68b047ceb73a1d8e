#include "extract/watermark_state.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "db/result.h"

/* Stored member names. */
static const char CLOCK[] = "clock", SOURCE[] = "source", WALL[] = "local", UPTIME[] = "uptime",
		  BOOT_ID[] = "boot_id";
static const char TRANSACTIONS[] = "transactions", FLOOR[] = "floor", OPEN[] = "open";
static const char PENDING[] = "pending", VALUE[] = "value", READ_TIME[] = "seen";
static const char SETTLED_UNTIL[] = "settled_until";
static const char TIMELINE[] = "timeline", TABLE_IDS[] = "tables";

static int64_t parse_clock_time(const json_t *clock, const char *name)
{
	int64_t time = json_get_int(clock, name, UNKNOWN_TIME);

	return time >= EARLIEST_TIME && time <= LATEST_TIME ? time : UNKNOWN_TIME;
}

static void parse_transactions(struct transaction_bounds *bounds, const json_t *object)
{
	json_t *open = json_object_get(object, OPEN), *start;
	const char *id;

	bounds->is_present = object != NULL;
	bounds->floor = json_get_int(object, FLOOR, UNKNOWN_TIME);
	json_object_foreach(open, id, start)
		transaction_bounds_add(bounds, id,
				       json_is_integer(start) ? json_integer_value(start)
							      : UNKNOWN_TIME);
}

void watermark_state_parse(struct watermark_state *state, const json_t *members)
{
	const json_t *clock = json_object_get(members, CLOCK);
	const json_t *pending = json_object_get(members, PENDING);
	const json_t *table_ids = json_object_get(members, TABLE_IDS);

	state->clock = (struct clock_record){
		.is_present = clock != NULL,
		.source = parse_clock_time(clock, SOURCE),
		.wall = parse_clock_time(clock, WALL),
		.uptime = parse_clock_time(clock, UPTIME),
		.boot_id = xstrdup_or_null(json_get_text(clock, BOOT_ID)),
	};
	parse_transactions(&state->transactions, json_object_get(members, TRANSACTIONS));
	state->pending.text = xstrdup_or_null(json_get_text(pending, VALUE));
	state->pending.read_time = json_get_int(pending, READ_TIME, INT64_MAX);
	state->has_settled_until =
		parse_instant(json_get_text(members, SETTLED_UNTIL), &state->settled_until);
	state->timeline = xstrdup_or_null(json_get_text(members, TIMELINE));
	state->table_count = json_array_size(table_ids);
	state->table_ids = table_ids ? xcalloc(state->table_count + 1, sizeof(int64_t)) : NULL;
	for (size_t i = 0; table_ids && i < state->table_count; i++)
		state->table_ids[i] = json_integer_value(json_array_get(table_ids, i));
}

static json_t *transactions_to_json(const struct transaction_bounds *bounds)
{
	json_t *open = json_object();

	for (size_t i = 0; i < bounds->count; i++) {
		int64_t start = bounds->items[i].start;

		json_object_set_new(open, bounds->items[i].id,
				    start == UNKNOWN_TIME ? json_null() : json_integer(start));
	}
	return json_pack("{sI so}", FLOOR, (json_int_t)bounds->floor, OPEN, open);
}

void watermark_state_write(const struct watermark_state *state, json_t *members)
{
	const struct clock_record *clock = &state->clock;
	char text[TIME_BUFFER_SIZE];

	if (clock->is_present)
		json_object_set_new(members, CLOCK,
				    json_pack("{sI sI sI ss*}", SOURCE, (json_int_t)clock->source,
					      WALL, (json_int_t)clock->wall, UPTIME,
					      (json_int_t)clock->uptime, BOOT_ID, clock->boot_id));
	if (state->transactions.is_present)
		json_object_set_new(members, TRANSACTIONS,
				    transactions_to_json(&state->transactions));
	if (state->pending.text)
		json_object_set_new(members, PENDING,
				    json_pack("{ss sI}", VALUE, state->pending.text, READ_TIME,
					      (json_int_t)state->pending.read_time));
	if (state->has_settled_until)
		json_object_set_new(members, SETTLED_UNTIL,
				    json_string(format_timestamp(text, state->settled_until)));
	if (state->timeline)
		json_object_set_new(members, TIMELINE, json_string(state->timeline));
	if (!state->table_ids)
		return;
	json_t *table_ids = json_array();
	for (size_t i = 0; i < state->table_count; i++)
		json_array_append_new(table_ids, json_integer(state->table_ids[i]));
	json_object_set_new(members, TABLE_IDS, table_ids);
}

void watermark_state_release(struct watermark_state *state)
{
	free(state->clock.boot_id);
	transaction_bounds_release(&state->transactions);
	free(state->pending.text);
	free(state->timeline);
	free(state->table_ids);
}

void transaction_bounds_add(struct transaction_bounds *bounds, const char *id, int64_t start)
{
	bounds->items = xreallocarray(bounds->items, bounds->count + 1, sizeof(*bounds->items));
	bounds->items[bounds->count++] = (struct transaction_bound){xstrdup(id), start};
}

void transaction_bounds_release(struct transaction_bounds *bounds)
{
	for (size_t i = 0; i < bounds->count; i++)
		free(bounds->items[i].id);
	free(bounds->items);
	*bounds = (struct transaction_bounds){0};
}
