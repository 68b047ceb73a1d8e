/* S3 requests, for both objects and multipart uploads. */
#include "store/s3.h"

void store_s3_add_encryption(const struct store *store, struct list *headers)
{
	if (store->encryption)
		http_add_header(headers, "x-amz-server-side-encryption: %s", store->encryption);
	if (store->kms_key)
		http_add_header(headers, "x-amz-server-side-encryption-aws-kms-key-id: %s",
				store->kms_key);
}

bool store_s3_has_custom_endpoint(const struct store *store)
{
	const struct s3_client *client = store->client;

	return aws_get_endpoint_override(aws_get_settings(client->aws), "s3");
}

int store_s3_send(struct store *store, struct s3_request *request, const char *required_permissions,
		  struct aws_reply *reply, struct error *err)
{
	const struct s3_client *client = store->client;

	request->required_permissions = required_permissions;
	return s3_send(client->bucket, request, reply, err);
}
