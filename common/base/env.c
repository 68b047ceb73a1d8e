#include "base/env.h"

#include "base/calendar.h"
#include "base/memory.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

const char *env_get_text_or(const char *name, const char *fallback)
{
	const char *value = getenv(name);

	return value && *value ? value : fallback;
}

const char *env_get_text(const char *name)
{
	return env_get_text_or(name, NULL);
}

bool env_is_true(const char *name)
{
	return strcasecmp(env_get_text_or(name, ""), "true") == 0;
}

int env_get_duration(const char *name, int64_t *duration, struct error *err)
{
	const char *text = env_get_text(name);

	if (!text || parse_duration(text, duration))
		return 0;
	return error_set(err, ERR_USAGE, "%s takes a duration such as 90s or 10m, not '%s'", name,
			 text);
}

char *get_home_path(const char *below)
{
	const char *home = env_get_text("HOME");

	if (!home) {
		const struct passwd *user = getpwuid(geteuid());

		home = user ? user->pw_dir : NULL;
	}
	return home ? xasprintf("%s/%s", home, below) : NULL;
}
