#include "aws/aws.h"

#include "aws/providers.h"
#include "base/calendar.h"
#include "base/memory.h"
#include "cli/log.h"

#include <pthread.h>

#define RENEWAL_MARGIN (15 * MINUTE)

struct aws {
	struct aws_settings settings;
	pthread_mutex_t lock;
	struct aws_keys keys;
	int64_t renew_at;
};

struct aws *aws_open(struct error *err)
{
	struct aws *aws = xcalloc(1, sizeof(*aws));

	pthread_mutex_init(&aws->lock, NULL);
	if (aws_settings_read(&aws->settings, err) == 0)
		return aws;
	aws_free(aws);
	return NULL;
}

void aws_free(struct aws *aws)
{
	if (!aws)
		return;
	aws_settings_release(&aws->settings);
	aws_keys_release(&aws->keys);
	pthread_mutex_destroy(&aws->lock);
	free(aws);
}

const struct aws_settings *aws_get_settings(const struct aws *aws)
{
	return &aws->settings;
}

static int renew_keys(struct aws *aws, bool rejected, struct error *err)
{
	struct aws_keys keys = {0};

	if (aws_find_keys(&aws->settings, &keys, err) == 0) {
		aws_keys_release(&aws->keys);
		aws->keys = keys;
	} else if (!rejected && aws->keys.expires > time_get_now() &&
		   err->kind != ERR_INTERRUPTED) {
		log_verbose("keeping the present AWS keys: %s", err->message);
		error_clear(err);
	} else {
		return -1;
	}
	int64_t now = time_get_now(), left = aws->keys.expires - now;
	if (!aws->keys.expires)
		aws->renew_at = INT64_MAX;
	else if (left > 2 * RENEWAL_MARGIN)
		aws->renew_at = aws->keys.expires - RENEWAL_MARGIN;
	else
		aws->renew_at = now + left / 2;
	return 0;
}

int aws_get_keys(void *context, bool renew, struct aws_keys *keys, struct error *err)
{
	struct aws *aws = context;
	int rc = 0;

	pthread_mutex_lock(&aws->lock);
	if (renew || !aws->keys.id || time_get_now() >= aws->renew_at)
		rc = renew_keys(aws, renew, err);
	if (rc == 0)
		*keys = aws_keys_copy(&aws->keys);
	pthread_mutex_unlock(&aws->lock);
	return rc;
}
