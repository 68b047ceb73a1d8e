#include "base/shell_hint.h"

#include "base/buf.h"

int error_add_argument_hint(struct error *err, const char *prefix, const char *format, ...)
{
	struct buf argument = {0}, escaped = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&argument, format, args);
	va_end(args);
	for (const char *c = buf_get_text(&argument); *c; c++) {
		if (*c == '\'')
			buf_add_text(&escaped, "'\\''");
		else
			buf_add_char(&escaped, *c);
	}
	error_add_hint(err, "%s '%s'", prefix, buf_get_text(&escaped));
	buf_release(&argument);
	buf_release(&escaped);
	return -1;
}
