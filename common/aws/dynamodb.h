/* DynamoDB's calls. Threads may share a client. Messages are for the caller to wrap. */
#pragma once
#include "aws/aws.h"
#include "stream/records.h"

struct dynamodb;

/* Borrows `table`, which is a name or an ARN. Returns NULL on failure. */
struct dynamodb *dynamodb_open(const char *table, struct error *err);
void dynamodb_free(struct dynamodb *d); /* accepts NULL */

/* DescribeTable's reply, or NULL. `now` gets the time by the service's clock, rounded down. */
json_t *dynamodb_describe(struct dynamodb *d, int64_t *now, struct error *err);

/* One segment of a parallel Scan. Set the first group; the rest starts as 0. */
struct dynamodb_scan {
	int segment, segments;
	bool consistent;
	int64_t limit; /* on the next page's items; 0 for none */
	const atomic_bool *cancel;

	struct buf items; /* of the last page, typed, one a line */
	size_t count;
	double units;	/* of read capacity that it cost */
	json_t *cursor; /* NULL after the last page, which an empty one need not be */
};

MUST_CHECK int dynamodb_read_next_page(struct dynamodb *d, struct dynamodb_scan *scan,
				       struct error *err);
void dynamodb_scan_release(struct dynamodb_scan *scan);
