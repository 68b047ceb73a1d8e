#include "base/text.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/utf8.h"

#define WHITESPACE " \t\r\n"

bool text_is_utf8(const char *text)
{
	return utf8_get_valid_length(text, strlen(text)) == strlen(text);
}

char *text_trim(char *text)
{
	size_t length = strlen(text += strspn(text, WHITESPACE));

	while (length > 0 && strchr(WHITESPACE, text[length - 1]))
		length--;
	text[length] = '\0';
	return text;
}

char *text_copy_trimmed(const char *text)
{
	char *copy = xstrdup(text + get_bom_length(text, strlen(text)));
	const char *kept = text_trim(copy);
	char *value = *kept ? xstrdup(kept) : NULL;

	free(copy);
	return value;
}

char *text_read_value(const char *path, struct error *err)
{
	struct buf text = {0};
	char *value = NULL;

	if (io_read_file(path, &text, MIB, err) == 0) {
		if (strlen(buf_get_text(&text)) < text.length)
			error_set(err, ERR_FAILED, "'%s' is not UTF-8 (it may be UTF-16)", path);
		else if (!(value = text_copy_trimmed(text.data)))
			error_set(err, ERR_FAILED, "'%s' is empty", path);
	}
	buf_release(&text);
	return value;
}
