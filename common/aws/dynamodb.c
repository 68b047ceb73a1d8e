#include "aws/dynamodb.h"

#include "aws/json_service.h"
#include "base/calendar.h"
#include "base/memory.h"
#include "http/retry.h"

#include <curl/curl.h>
#include <zlib.h>

struct dynamodb {
	struct json_service service;
	const char *table;
};

/* An ARN is arn:PARTITION:dynamodb:REGION:ACCOUNT:table/NAME. A name gives NULL. */
static char *get_arn_region(const char *table)
{
	const char *service = strncmp(table, "arn:", 4) == 0 ? strstr(table, ":dynamodb:") : NULL;

	if (!service)
		return NULL;
	const char *region = service + strlen(":dynamodb:");
	return xstrndup(region, strcspn(region, ":"));
}

struct dynamodb *dynamodb_open(const char *table, struct error *err)
{
	struct dynamodb *d = xmalloc(sizeof(*d));
	char *region = get_arn_region(table);

	*d = (struct dynamodb){
		{.name = "dynamodb", .target = "DynamoDB_20120810", .version = "1.0"}, table};
	int rc = json_service_open(&d->service, region, err);
	free(region);
	if (rc == 0)
		return d;
	dynamodb_free(d);
	return NULL;
}

void dynamodb_free(struct dynamodb *d)
{
	if (d)
		json_service_release(&d->service);
	free(d);
}

/* The sum is of the bytes as sent, which libcurl would hide if it were asked for gzip. */
static bool has_valid_checksum(const struct http_reply *reply)
{
	const char *sum = http_get_header(reply, "x-amz-crc32");

	return !sum || strtoul(sum, NULL, 10) ==
			       crc32_z(0, (const Bytef *)reply->body.data, reply->body.length);
}

/* Takes ownership of `parameters`, and adds the table to them. */
static int call_action(struct dynamodb *d, const char *action, json_t *parameters,
		       const atomic_bool *cancel, struct aws_reply *reply, struct error *err)
{
	struct backoff backoff = {.cancel = cancel};
	int rc;

	json_object_set_new(parameters, "TableName", json_make_lossy_string(d->table));
	while ((rc = json_service_call(&d->service, action, parameters, cancel, reply, err)) == 0 &&
	       !has_valid_checksum(&reply->http)) {
		error_set(err, ERR_RETRY, "the reply does not match its checksum");
		if ((rc = backoff_wait(&backoff, 0, err)) < 0)
			break;
	}
	if (rc < 0 && aws_code_is(reply, "ResourceNotFoundException"))
		error_add_hint(err,
			       "the table was looked up in %s; AWS_REGION selects another region",
			       d->service.region);
	json_decref(parameters);
	return rc;
}

json_t *dynamodb_describe(struct dynamodb *d, int64_t *now, struct error *err)
{
	struct aws_reply reply = {0};
	json_t *description = NULL;

	if (call_action(d, "DescribeTable", json_object(), NULL, &reply, err) == 0) {
		const char *date = http_get_header(&reply.http, "Date");
		time_t seconds = date ? curl_getdate(date, NULL) : -1;

		*now = seconds > 0 ? seconds * SECOND : time_get_now();
		description = json_parse(reply.http.body.data, reply.http.body.length, err);
	}
	aws_reply_release(&reply);
	return description;
}

/* The items stay text. Only what surrounds them goes through jansson. */
static int parse_page(struct dynamodb_scan *scan, struct buf *body, struct error *err)
{
	static const char *const wrappers[] = {"Items", NULL};
	struct records records = {.raw = *body, .wrappers = wrappers};
	json_t *page = NULL;

	*body = (struct buf){0};
	scan->items.length = scan->count = 0;
	if (records_split(&records, true, &scan->items, &scan->count, err) == 0 && records.wrapper)
		page = json_loadb(records.envelope.data, records.envelope.length, JSON_ALLOW_NUL,
				  NULL);
	records_release(&records);
	bool is_complete = json_get_int(page, "Count", -1) == (int64_t)scan->count;
	json_t *cursor = json_get_member(page, "LastEvaluatedKey");
	json_decref(scan->cursor);
	scan->cursor = json_object_size(cursor) ? json_incref(cursor) : NULL;
	scan->units = json_number_value(json_get_member(page, "ConsumedCapacity.CapacityUnits"));
	json_decref(page);
	return is_complete
		       ? 0
		       : error_set(err, ERR_FAILED, "the reply is not a complete page of items");
}

int dynamodb_read_next_page(struct dynamodb *d, struct dynamodb_scan *scan, struct error *err)
{
	struct aws_reply reply = {0};
	json_t *parameters =
		json_pack("{si si sb ss sO* so*}", "Segment", scan->segment, "TotalSegments",
			  scan->segments, "ConsistentRead", scan->consistent,
			  "ReturnConsumedCapacity", "TOTAL", "ExclusiveStartKey", scan->cursor,
			  "Limit", scan->limit ? json_integer(scan->limit) : NULL);
	int rc = call_action(d, "Scan", parameters, scan->cancel, &reply, err);

	if (rc == 0)
		rc = parse_page(scan, &reply.http.body, err);
	aws_reply_release(&reply);
	return rc;
}

void dynamodb_scan_release(struct dynamodb_scan *scan)
{
	buf_release(&scan->items);
	json_decref(scan->cursor);
}
