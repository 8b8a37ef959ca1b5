/* options.h: a subcommand's arguments. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/command.h"

enum options_result {
	OPTIONS_OK,
	OPTIONS_HELP,
	OPTIONS_BAD, /* the cause has been logged */
};

/* argv starts with the subcommand's name. Also reads the variables and the settings file. */
enum options_result options_parse(const struct command *command, int argc, char **argv,
				  struct invocation *invocation);

#endif
