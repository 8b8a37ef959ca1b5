#include "cli/stats_text.h"

#include <langinfo.h>
#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

void text_for_file(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
}

void text_for_terminal(void)
{
	if (setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8"))
		setlocale(LC_CTYPE, "C");
}

/* Of what has no width, accents stay; marks that reverse or hide text do not. */
static bool is_visible(wchar_t character)
{
	return iswprint((wint_t)character) &&
	       (wcwidth(character) > 0 || iswctype((wint_t)character, wctype("combining")));
}

/* Returns the length of the character at text, or 0 if there is none. */
static size_t decode(const char *text, wchar_t *character)
{
	size_t left = strnlen(text, MB_CUR_MAX);
	size_t len = mbrtowc(character, text, left, &(mbstate_t){ 0 });

	return len <= left ? len : 0;
}

void text_make_plain(char *text)
{
	char *to = text;

	while (*text) {
		wchar_t character;
		size_t len = decode(text, &character);

		if (len && is_visible(character)) {
			memmove(to, text, len);
			to += len;
		} else {
			*to++ = '?';
		}
		text += len ? len : 1;
	}
	*to = '\0';
}

size_t text_width(const char *text)
{
	size_t width = 0;
	wchar_t character;

	for (size_t len; (len = decode(text, &character)); text += len)
		width += (size_t)wcwidth(character);
	return width;
}

size_t text_columns(const char *text, size_t width)
{
	size_t end = 0;
	wchar_t character;

	for (size_t len; (len = decode(text + end, &character)); end += len) {
		if ((size_t)wcwidth(character) > width)
			break;
		width -= (size_t)wcwidth(character);
	}
	return end;
}
