/* ~/.aws/config and gcloud's settings, and the command lines and URLs in them. */
#include "base/ini.h"
#include "base/memory.h"
#include "base/subprocess.h"
#include "http/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = xstrndup((const char *)data, size);
	struct list words = {0};
	struct buf escaped = {0};
	struct error err = {0};

	json_decref(ini_parse((const char *)data, size, &err));
	if (command_split(text, &words, &err) == 0 && words.count == 0)
		abort();
	url_add_escaped(&escaped, text);
	form_decode(buf_get_text(&escaped));
	if (strcmp(escaped.data, text) != 0)
		abort();
	free(url_redact(text));
	free(url_normalize_endpoint(text, "the setting", &err));
	form_decode(text);
	buf_release(&escaped);
	list_release(&words);
	free(text);
	return 0;
}
