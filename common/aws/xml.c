#include "aws/xml.h"

#include "base/memory.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>

#define MAX_DEPTH 16

struct xml_reader {
	XML_Parser parser;
	const char *repeated;
	/* The children so far of the document, and of each open element. */
	json_t *open[MAX_DEPTH + 1];
	size_t depth;
	struct buf text;
	bool rejected;
};

static void stop_parser(struct xml_reader *r)
{
	r->rejected = true;
	XML_StopParser(r->parser, XML_FALSE);
}

static void start_element(void *reader, const char *name, const char **attributes)
{
	struct xml_reader *r = reader;

	(void)name;
	(void)attributes;
	r->text.length = 0;
	if (r->depth == MAX_DEPTH)
		stop_parser(r);
	else
		r->open[++r->depth] = json_object();
}

static void append_text(void *reader, const char *text, int length)
{
	buf_add(&((struct xml_reader *)reader)->text, text, (size_t)length);
}

static void end_element(void *reader, const char *name)
{
	struct xml_reader *r = reader;

	if (r->rejected)
		return;
	json_t *value = r->open[r->depth--], *parent = r->open[r->depth];
	if (json_object_size(value) == 0) {
		json_decref(value);
		value = json_string(buf_get_text(&r->text));
	}
	if (!r->repeated || strcmp(name, r->repeated) != 0) {
		json_object_set_new(parent, name, value);
		return;
	}
	if (!json_object_get(parent, name))
		json_object_set_new(parent, name, json_array());
	json_array_append_new(json_object_get(parent, name), value);
}

/* No reply has one, and its entities could blow a small reply up. */
static void start_doctype(void *reader, const char *name, const char *system, const char *public,
			  int has_subset)
{
	(void)name;
	(void)system;
	(void)public;
	(void)has_subset;
	stop_parser(reader);
}

json_t *xml_parse(const char *text, size_t length, const char *repeated)
{
	/* Whitespace keeps a slow reply alive, and XML allows none before its declaration. */
	for (; length > 0 && isspace((unsigned char)*text); length--)
		text++;
	if (length == 0 || length > INT_MAX)
		return NULL;

	struct xml_reader r = {
		.parser = require_allocation(XML_ParserCreate(NULL)),
		.repeated = repeated,
		.open = {json_object()},
	};
	XML_SetUserData(r.parser, &r);
	XML_SetElementHandler(r.parser, start_element, end_element);
	XML_SetCharacterDataHandler(r.parser, append_text);
	XML_SetStartDoctypeDeclHandler(r.parser, start_doctype);
	bool is_complete = XML_Parse(r.parser, text, (int)length, XML_TRUE) == XML_STATUS_OK;
	XML_ParserFree(r.parser);
	buf_release(&r.text);
	if (is_complete)
		return r.open[0];
	for (size_t i = 0; i <= r.depth; i++)
		json_decref(r.open[i]);
	return NULL;
}
