/* log_trap.h: keeps log lines off the terminal, for commands that show them in their own way. */
#ifndef CLI_LOG_TRAP_H
#define CLI_LOG_TRAP_H

#include <stddef.h>

/* From now on warnings and errors go to the trap. Returns its descriptor, which a child may take
 * for its stderr, or -errno after logging. */
int log_trap_set(void);
/* Empties the trap into text: as many of the first lines as fit, made plain, without the prefix. */
void log_trap_take(int trap, char *text, size_t size);

#endif
