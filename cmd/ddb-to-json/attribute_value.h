/* DynamoDB's typed values to plain JSON, checked and copied in one pass. */
#pragma once
#include "base/decimal.h"
#include "base/json.h"
#include "base/json_scan.h"

/* Starts as {0}. The steps follow base/json_scan.h, and write at `to`, which must have enough
 * capacity. */
struct item_decoder {
	struct json_scan scan;
	char *to;
	struct buf path;	 /* after a failure, where in the item it is: ".tags[2]" */
	json_t *binary_counters; /* if set, gets the counters of format/json/documents.h */
	struct buf scratch;
	struct decimal number;
};

/* An object of typed values. */
const char *decode_item(struct item_decoder *d, const char *at);
/* One typed value of an item, whose name is given as a JSON string. */
const char *decode_attribute(struct item_decoder *d, const char *at, struct json_span name);
/* Adds to the counter with that name, unless there are already more than a table can have. */
void counter_add(json_t *counters, const char *name, int64_t amount);
void decoder_release(struct item_decoder *d);
