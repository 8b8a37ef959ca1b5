/* help.h: the help pages. That of a subcommand fits 80 columns by 24 rows. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/command.h"

#include <stdio.h>

/* commands ends with NULL. */
void help_overview(FILE *output, const struct command *const *commands);
void help_command(const struct command *command);
void help_settings(void);

#endif
