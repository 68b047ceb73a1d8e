/* The position that lake-cat finds in a state: an object that it has listed is not read again. */
/* NOLINTBEGIN(bugprone-suspicious-include): not in the library */
#include "../../cmd/lake-cat/orphans.c"
#include "../../cmd/lake-cat/processed_objects.c"
/* NOLINTEND(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the next position, or NULL. */
static struct position *advance_position(const struct position *position, bool may_read)
{
	const struct store_entry entry = {.key = "a", .size = 1, .modified = 1700000000 * SECOND};
	struct error err;
	struct processed_objects processed;
	struct read_task task;
	struct position *next = NULL;

	if (processed_objects_open(&processed, position, EARLIEST_TIME, -1, &err) == 0) {
		if (processed_objects_add(&processed, entry.key, &entry, &task, &err) > 0) {
			if (!may_read)
				abort();
			processed_objects_set_prefix(&processed, task.index, task.skipped);
		}
		next = processed_objects_to_position(&processed, "here");
	}
	processed_objects_release(&processed);
	return next;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *document = json_loadb((const char *)data, size, 0, NULL);
	struct position *position = position_from_json(document);
	struct position *next = advance_position(position, true);

	if (next)
		position_free(advance_position(next, false));
	position_free(next);
	position_free(position);
	json_decref(document);
	return 0;
}
