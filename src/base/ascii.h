/* ascii.h: letter case that does not follow the program's locale, in which I need not match i. */
#ifndef BASE_ASCII_H
#define BASE_ASCII_H

#include <stdbool.h>
#include <stddef.h>

static inline char ascii_lower(char c)
{
	return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline char ascii_upper(char c)
{
	return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

/* Whether text is the first len characters of word, which is in lower case. */
static inline bool ascii_matches(const char *text, const char *word, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if (ascii_lower(text[i]) != word[i])
			return false;
	}
	return !text[len];
}

#endif
