#include "protocol/delete_guard.h"

#include "base/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

int delete_guard_parse(struct delete_guard *guard, const char *max_delete,
		       uint64_t min_guarded_rows, struct error *err)
{
	*guard = (struct delete_guard){.max_delete = max_delete,
				       .min_guarded_rows = min_guarded_rows};
	if (!max_delete)
		return 0;
	size_t length = strlen(max_delete);
	guard->is_percentage = length && max_delete[length - 1] == '%';
	if (isdigit((unsigned char)*max_delete) &&
	    parse_double(max_delete, length - guard->is_percentage, &guard->limit))
		return 0;
	return error_set(
		err, ERR_USAGE,
		"--max-delete takes a number of rows or a percentage such as 80%%, not '%s'",
		max_delete);
}

int delete_guard_check(const struct delete_guard *guard, uint64_t delete_count, uint64_t row_count,
		       struct error *err)
{
	double limit = guard->is_percentage ? guard->limit * (double)row_count / 100 : guard->limit;

	if (!guard->max_delete || row_count < guard->min_guarded_rows ||
	    (double)delete_count <= limit)
		return 0;
	error_set(err, ERR_FAILED,
		  "the run would delete %" PRIu64 " of %" PRIu64
		  " rows, which is over --max-delete %s",
		  delete_count, row_count, guard->max_delete);
	err->reason = REASON_MAX_DELETE;
	error_add_hint(err, "check that the source and the table belong together");
	return error_add_hint(err, "to delete the rows, give --max-delete %" PRIu64, delete_count);
}

int delete_guard_check_replace(const struct delete_guard *guard, uint64_t old_row_count,
			       uint64_t new_row_count, struct error *err)
{
	if (new_row_count >= old_row_count)
		return 0;
	return delete_guard_check(guard, old_row_count - new_row_count, old_row_count, err);
}
