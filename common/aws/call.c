#include "aws/call.h"

#include "aws/xml.h"
#include "base/calendar.h"
#include "http/retry.h"

#include <stdio.h>

#define EXPIRED_KEYS_HINT "the temporary credentials have expired: get new ones"
#define ACCESS_KEY_HINT                                                                            \
	"the access key is mistyped, inactive or deleted; --verbose says where it is from"
#define SECRET_HINT "the secret does not belong to the access key; --verbose says where it is from"
#define TOKEN_HINT "the session token does not belong to the access key: renew or unset it"
#define CLOCK_HINT "this machine's clock is wrong: set it, for example with NTP"

static const struct known_code {
	const char *code;
	enum retry_action action;
	const char *hint;
} known_codes[] = {
	{"BadDigest", RETRY_ACTION_REPEAT, NULL},
	{"BandwidthLimitExceeded", RETRY_ACTION_REPEAT, NULL},
	{"ConditionalRequestConflict", RETRY_ACTION_REPEAT, NULL},
	{"IDPCommunicationError", RETRY_ACTION_REPEAT, NULL},
	{"LimitExceededException", RETRY_ACTION_REPEAT, NULL},
	{"OperationAborted", RETRY_ACTION_REPEAT, NULL},
	{"PriorRequestNotComplete", RETRY_ACTION_REPEAT, NULL},
	{"ProvisionedThroughputExceededException", RETRY_ACTION_REPEAT, NULL},
	{"RequestLimitExceeded", RETRY_ACTION_REPEAT, NULL},
	{"RequestThrottled", RETRY_ACTION_REPEAT, NULL},
	{"RequestThrottledException", RETRY_ACTION_REPEAT, NULL},
	{"RequestTimeout", RETRY_ACTION_REPEAT, NULL},
	{"RequestTimeoutException", RETRY_ACTION_REPEAT, NULL},
	{"SlowDown", RETRY_ACTION_REPEAT, NULL},
	{"ThrottledException", RETRY_ACTION_REPEAT, NULL},
	{"Throttling", RETRY_ACTION_REPEAT, NULL},
	{"ThrottlingException", RETRY_ACTION_REPEAT, NULL},
	{"TooManyRequestsException", RETRY_ACTION_REPEAT, NULL},
	{"ExpiredToken", RETRY_ACTION_RENEW, EXPIRED_KEYS_HINT},
	{"ExpiredTokenException", RETRY_ACTION_RENEW, EXPIRED_KEYS_HINT},
	{"TokenRefreshRequired", RETRY_ACTION_RENEW, EXPIRED_KEYS_HINT},
	{"InvalidAccessKeyId", RETRY_ACTION_STOP, ACCESS_KEY_HINT},
	{"InvalidClientTokenId", RETRY_ACTION_STOP, ACCESS_KEY_HINT},
	{"UnrecognizedClientException", RETRY_ACTION_STOP, ACCESS_KEY_HINT},
	{"InvalidToken", RETRY_ACTION_STOP, TOKEN_HINT},
	{"InvalidTokenId", RETRY_ACTION_STOP, TOKEN_HINT},
	{"InvalidSignatureException", RETRY_ACTION_STOP, SECRET_HINT},
	{"SignatureDoesNotMatch", RETRY_ACTION_STOP, SECRET_HINT},
	{"RequestExpired", RETRY_ACTION_STOP, CLOCK_HINT},
	{"RequestTimeTooSkewed", RETRY_ACTION_STOP, CLOCK_HINT},
	{"InvalidObjectState", RETRY_ACTION_STOP,
	 "the object is archived: run 'aws s3api restore-object' first"},
};

struct aws_attempt {
	const struct aws_call *call;
	struct aws_reply *reply;
	char payload_hash[SHA256_HEX_BUFFER_SIZE];
};

void aws_reply_release(struct aws_reply *reply)
{
	http_reply_release(&reply->http);
	json_decref(reply->document);
	*reply = (struct aws_reply){0};
}

static int authorize_request(void *attempt, struct http_request *request, bool renew,
			     struct error *err)
{
	const struct aws_attempt *a = attempt;
	const struct aws_call *call = a->call;
	struct aws_keys keys = {0};

	aws_reply_release(a->reply);
	if (!call->get_keys)
		return 0;
	if (call->get_keys(call->context, renew, &keys, err) < 0)
		return -1;
	if (strcmp(call->service, "s3") == 0)
		http_add_header(&request->headers, "x-amz-content-sha256: %s", a->payload_hash);
	int rc = sigv4_sign(&(struct sigv4){&keys, call->service, call->region, a->payload_hash,
					    time_get_now()},
			    request, err);
	aws_keys_release(&keys);
	return rc;
}

static const char *find_first_text(const json_t *document, const char *const *paths)
{
	const char *text = NULL;

	while (!text && *paths)
		text = json_get_text(document, *paths++);
	return text;
}

/* Returns AWS's message, or NULL. S3, STS and the JSON services each have their own shape. */
static const char *read_error(struct aws_reply *reply)
{
	static const char *const codes[] = {"Error.Code", "ErrorResponse.Error.Code", "__type",
					    NULL};
	static const char *const messages[] = {"Error.Message", "ErrorResponse.Error.Message",
					       "message", "Message", NULL};
	const char *code = find_first_text(reply->document, codes);

	if (!code)
		code = http_get_header(&reply->http, "x-amzn-errortype");
	if (code) {
		code = strchr(code, '#') ? strchr(code, '#') + 1 : code;
		snprintf(reply->code, sizeof(reply->code), "%.*s", (int)strcspn(code, ":"), code);
	}
	return find_first_text(reply->document, messages);
}

static enum retry_action classify_error(struct aws_reply *reply, struct error *err)
{
	const char *message = read_error(reply);

	if (message && *reply->code)
		error_set(err, ERR_FAILED, "%s (%s)", message, reply->code);
	else if (message || *reply->code)
		error_set(err, ERR_FAILED, "%s", message ? message : reply->code);
	else
		error_set(err, ERR_FAILED, "the server answered HTTP %d", reply->http.status);
	/* All but S3 report a wrong clock as a wrong signature. */
	bool is_skewed = message && (strstr(message, "Signature expired") ||
				     strstr(message, "Signature not yet current"));
	for (const struct known_code *known = known_codes;
	     known < known_codes + ARRAY_LENGTH(known_codes); known++) {
		if (!aws_code_is(reply, known->code))
			continue;
		if (known->hint)
			error_add_hint(err, "%s", is_skewed ? CLOCK_HINT : known->hint);
		return known->action;
	}
	return http_is_success(&reply->http) || http_status_is_transient(reply->http.status)
		       ? RETRY_ACTION_REPEAT
		       : RETRY_ACTION_STOP;
}

static enum retry_action classify_response(void *attempt, const struct http_reply *http,
					   struct error *err)
{
	const struct aws_attempt *a = attempt;
	struct aws_reply *reply = a->reply;

	if (http_is_success(http) && !a->call->returns_xml)
		return RETRY_ACTION_DONE;
	reply->document = xml_parse(http->body.data, http->body.length, a->call->repeated);
	if (http_is_success(http) && !reply->document) {
		error_set(err, ERR_FAILED, "the reply is not complete XML");
		return RETRY_ACTION_REPEAT;
	}
	if (http_is_success(http) && !json_get_member(reply->document, "Error"))
		return RETRY_ACTION_DONE;
	if (!reply->document)
		reply->document = json_loadb(http->body.data, http->body.length, 0, NULL);
	return classify_error(reply, err);
}

int aws_call(const struct aws_call *call, const struct http_request *request,
	     struct aws_reply *reply, struct error *err)
{
	struct aws_attempt attempt = {.call = call, .reply = reply};

	aws_reply_release(reply);
	if (call->has_checksum)
		stpcpy(attempt.payload_hash, "UNSIGNED-PAYLOAD");
	else if (http_body_compute_sha256(&request->body, attempt.payload_hash, err) < 0)
		return -1;
	return http_call(&(struct http_service){authorize_request, classify_response, &attempt},
			 request, &reply->http, err);
}
