/* A resumed download: whatever Content-Range says, the sink gets no more than was received. */
#include "store/download.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char content[] = "0123456789";

static int check_bytes(void *context, const char *data, size_t length, struct error *err)
{
	(void)context;
	(void)err;
	if (data < content || length == 0 || length > (size_t)(content + sizeof(content) - data))
		abort();
	return 0;
}

static int send_content(void *context, const struct download *download,
			struct http_request *request, struct error *err)
{
	(void)context;
	(void)download;
	list_release(&request->headers);
	if (request->sink(request->sink_context, content, sizeof(content), err) < 0)
		return -1;
	return error_set(err, ERR_FAILED, "end of the fuzzer's reply");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct http_reply reply = {0};
	struct download download = {
		.destination = &(struct destination){.sink = check_bytes},
		.reply = &reply,
		.version_header = "ETag",
		.delivered = 5,
	};
	struct error err = {0};

	http_add_header(&reply.headers, "ETag: 1");
	http_add_header(&reply.headers, "Content-Range: bytes %.*s", (int)size, (const char *)data);
	if (download_run(&download, send_content, NULL, &err) >= 0 ||
	    download.delivered > 5 + sizeof(content))
		abort();
	http_reply_release(&reply);
	return 0;
}
