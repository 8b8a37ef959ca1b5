/* stats_text.h: text from other programs and hosts, made safe to show. */
#ifndef CLI_STATS_TEXT_H
#define CLI_STATS_TEXT_H

#include <stddef.h>

/* Call one of these first. Text is UTF-8 in a file format, and on a terminal if the locale says so.
 * Otherwise it is ASCII. */
void text_for_file(void);
void text_for_terminal(void);

/* Replaces with '?' each character that is not visible and each byte that is no character. */
void text_make_plain(char *text);
/* How many columns plain text takes. */
size_t text_width(const char *text);
/* The length of the longest start of plain text that takes at most that many. */
size_t text_columns(const char *text, size_t width);

#endif
