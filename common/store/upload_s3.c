/* Multipart uploads. A store that says it checks CRC-32s gets one with each part, in a signed
 * header, at a twentieth of the CPU. For any other, the signature covers the part's SHA-256.
 * A tag is the part's CRC and a tab, if it has one, then its ETag. */
#include "aws/s3_list.h"
#include "base/encode.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/url.h"
#include "store/s3.h"

#include <endian.h>
#include <isa-l/crc.h>

#define CHECKSUM_ALGORITHM "x-amz-checksum-algorithm"
#define METADATA_HEADER "x-amz-meta-" UPLOAD_METADATA_KEY
#define CRC_LENGTH BASE64_LENGTH(sizeof(uint32_t))
#define UPLOAD_PERMISSIONS "s3:PutObject (and, with a KMS key, kms:GenerateDataKey and kms:Decrypt)"

/* Returns 1 if the store rejects a request that has `requests_crc`. */
static int create_upload(struct store *store, struct upload *upload, bool requests_crc,
			 struct error *err)
{
	struct s3_request request = {
		.key = upload->key, .query = "?uploads=", .repeated = "", .http.method = "POST"};
	struct aws_reply reply = {0};

	list_append(&request.http.headers, "Content-Type: application/octet-stream");
	if (requests_crc)
		list_append(&request.http.headers, CHECKSUM_ALGORITHM ": CRC32");
	if (upload->unique_name)
		http_add_header(&request.http.headers, METADATA_HEADER ": %s", upload->unique_name);
	store_s3_add_encryption(store, &request.http.headers);
	int rc = store_s3_send(store, &request, UPLOAD_PERMISSIONS, &reply, err);
	upload->id = xstrdup_or_null(
		json_get_text(reply.document, "InitiateMultipartUploadResult.UploadId"));
	upload->accepts_crc = http_get_header(&reply.http, CHECKSUM_ALGORITHM) != NULL;
	if (rc == 0 && (!upload->id || !*upload->id))
		rc = error_set(err, ERR_FAILED, "the reply names no upload");
	if (rc < 0 && requests_crc && (reply.http.status == 400 || reply.http.status == 501))
		rc = 1;
	aws_reply_release(&reply);
	return rc;
}

/* Stores differ in the error code for an unsupported header, so only the status is tested. A
 * request that is invalid for another reason fails again. */
static int begin_upload(struct store *store, struct upload *upload, struct error *err)
{
	int rc = create_upload(store, upload, true, err);

	if (rc <= 0)
		return rc;
	error_clear(err);
	upload_release(upload);
	return create_upload(store, upload, false, err);
}

static int update_crc(void *context, const char *data, size_t length, struct error *err)
{
	uint32_t *crc = context;

	(void)err;
	*crc = crc32_gzip_refl(*crc, (const unsigned char *)data, length);
	return 0;
}

static int format_crc(char text[CRC_LENGTH + 1], const struct http_body *body, struct error *err)
{
	uint32_t crc = 0;

	if (http_body_visit(body, update_crc, &crc, err) < 0)
		return -1;
	*put_base64(text, &(uint32_t){htobe32(crc)}, sizeof(crc)) = '\0';
	return 0;
}

static char *send_part(struct store *store, const struct upload *upload,
		       const struct upload_part *part, struct error *err)
{
	struct aws_reply reply = {0};
	struct buf query = {0};
	char *tag = NULL, crc[CRC_LENGTH + 1] = "";

	if (upload->accepts_crc && format_crc(crc, &part->body, err) < 0)
		return NULL;
	buf_printf(&query, "?partNumber=%u", part->number);
	url_add_query(&query, "uploadId", upload->id);
	struct s3_request request = {.key = upload->key,
				     .query = buf_get_text(&query),
				     .has_checksum = upload->accepts_crc,
				     .http = {.method = "PUT", .body = part->body}};
	if (upload->accepts_crc)
		http_add_header(&request.http.headers, "x-amz-checksum-crc32: %s", crc);
	int rc = store_s3_send(store, &request, UPLOAD_PERMISSIONS, &reply, err);
	if (rc == 0 && http_get_header(&reply.http, "ETag"))
		tag = xasprintf("%s%s%s", crc, *crc ? "\t" : "",
				http_get_header(&reply.http, "ETag"));
	else if (rc == 0)
		error_set(err, ERR_FAILED, "the reply has no ETag header");
	if (aws_code_is(&reply, "NoSuchUpload"))
		err->kind = ERR_NOT_FOUND;
	aws_reply_release(&reply);
	buf_release(&query);
	return tag;
}

static void add_parts(struct buf *xml, const struct buf *tags)
{
	unsigned number = 0;

	buf_add_text(xml, "<CompleteMultipartUpload "
			  "xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
	for (size_t i = 0; i < tags->length; i++) {
		if (i == 0 || tags->data[i - 1] == '\n') {
			buf_printf(xml, "<Part><PartNumber>%u</PartNumber>", ++number);
			if (i + CRC_LENGTH + 1 < tags->length &&
			    tags->data[i + CRC_LENGTH] == '\t') {
				buf_printf(xml, "<ChecksumCRC32>%.*s</ChecksumCRC32>",
					   (int)CRC_LENGTH, tags->data + i);
				i += CRC_LENGTH + 1;
			}
			buf_add_text(xml, "<ETag>");
		}
		char c = tags->data[i];
		if (c == '\n')
			buf_add_text(xml, "</ETag></Part>");
		else if (c == '&' || c == '<' || c == '>')
			buf_printf(xml, "&#%d;", c);
		else
			buf_add_char(xml, c);
	}
	buf_add_text(xml, "</CompleteMultipartUpload>");
}

/* Also needed after a successful completion: of two concurrent uploads to one key, S3 may keep
 * the one that was created last, not the one that was completed last. */
static int confirm_overwritten(struct store *store, const struct upload *upload, struct error *err)
{
	struct s3_request request = {.key = upload->key};
	struct aws_reply reply = {0};

	error_clear(err);
	list_append(&request.http.headers, "Range: bytes=0-0");
	int rc = store_s3_send(store, &request, "s3:GetObject", &reply, err);
	if (aws_code_is(&reply, "NoSuchKey") ||
	    (rc == 0 &&
	     strcmp(http_get_header(&reply.http, METADATA_HEADER) ?: "", upload->unique_name) != 0))
		rc = error_set(err, ERR_NOT_FOUND, "the upload '%s' no longer exists",
			       upload->unique_name);
	aws_reply_release(&reply);
	return rc;
}

static int publish_upload(struct store *store, const struct upload *upload, struct error *err)
{
	struct buf query = {0}, xml = {0};
	struct aws_reply reply = {0};

	url_add_query(&query, "uploadId", upload->id);
	add_parts(&xml, &upload->tags);
	struct s3_request request = {
		.key = upload->key,
		.query = buf_get_text(&query),
		.repeated = "",
		.http = {.method = "POST", .body = {.data = xml.data, .length = xml.length}},
	};
	list_append(&request.http.headers, "Content-Type: application/xml");
	int rc = store_s3_send(store, &request, UPLOAD_PERMISSIONS, &reply, err);
	/* Either is also the answer once the upload has been completed. */
	bool is_gone = aws_code_is(&reply, "NoSuchUpload") || aws_code_is(&reply, "InvalidPart");
	if (rc == 0 && !json_get_member(reply.document, "CompleteMultipartUploadResult"))
		rc = error_set(err, ERR_RETRY, "the reply does not confirm the upload");
	else if (upload->unique_name && (rc == 0 || is_gone))
		rc = confirm_overwritten(store, upload, err);
	else if (is_gone)
		rc = upload_confirm_published(store, upload, err);
	aws_reply_release(&reply);
	buf_release(&query);
	buf_release(&xml);
	return rc;
}

static int abort_upload(struct store *store, const char *key, const char *id, struct error *err)
{
	struct aws_reply reply = {0};
	struct buf query = {0};

	url_add_query(&query, "uploadId", id);
	struct s3_request request = {
		.key = key, .query = buf_get_text(&query), .http.method = "DELETE"};
	int rc = store_s3_send(store, &request, "s3:AbortMultipartUpload", &reply, err);
	if (aws_code_is(&reply, "NoSuchUpload")) {
		error_clear(err);
		rc = 0;
	}
	aws_reply_release(&reply);
	buf_release(&query);
	return rc;
}

static int visit_page(const json_t *page, const char *prefix, upload_visitor *visit, void *context,
		      struct error *err)
{
	const json_t *item;
	size_t i;

	if (s3_check_page(page, "NextKeyMarker", err) < 0)
		return -1;
	json_array_foreach(json_get_member(page, "Upload"), i, item) {
		char *key = s3_get_listed_key(page, item, "Key");
		const char *id = json_get_text(item, "UploadId");
		bool is_requested = key && id && text_starts_with(key, prefix);
		int rc = is_requested ? visit(context, key, id, err) : 0;

		free(key);
		if (rc < 0)
			return -1;
	}
	return 0;
}

static int list_uploads(struct store *store, const char *prefix, const char *staging_prefix,
			upload_visitor *visit, void *context, struct error *err)
{
	/* MinIO treats a prefix here as a complete key. */
	bool by_prefix = *prefix && !store_s3_has_custom_endpoint(store);
	struct aws_reply reply = {0};
	const json_t *page = NULL;
	int rc;

	(void)staging_prefix;
	do {
		char *marker = s3_get_listed_key(page, page, "NextKeyMarker");
		struct buf query = {0};

		buf_add_text(&query, "?uploads=&encoding-type=url");
		url_add_query(&query, "prefix", by_prefix ? prefix : NULL);
		url_add_query(&query, "key-marker", marker);
		url_add_query(&query, "upload-id-marker",
			      json_get_text(page, "NextUploadIdMarker"));
		struct s3_request request = {
			.key = "", .query = buf_get_text(&query), .repeated = "Upload"};
		rc = store_s3_send(store, &request, "s3:ListBucketMultipartUploads", &reply, err);
		page = json_get_member(reply.document, "ListMultipartUploadsResult");
		if (rc == 0)
			rc = visit_page(page, prefix, visit, context, err);
		buf_release(&query);
		free(marker);
	} while (rc == 0 && json_has_text(page, "IsTruncated", "true"));
	aws_reply_release(&reply);
	return rc;
}

const struct upload_ops s3_uploads = {
	.begin = begin_upload,
	.send = send_part,
	.publish = publish_upload,
	.list = list_uploads,
	.abort = abort_upload,
};
