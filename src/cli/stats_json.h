/* stats_json.h: each kind of record as a new JSON object. docs/monitoring.md lists the fields,
 * which are a public interface: add to them, but do not rename them or change their meaning. */
#ifndef CLI_STATS_JSON_H
#define CLI_STATS_JSON_H

#include "wire/stats.h"

#include <jansson.h>

json_t *json_of_session(uint64_t session);
json_t *json_of_program(const struct stats_record *record);
json_t *json_of_link(const struct stats_link *link);
json_t *json_of_qp(const struct stats_qp *qp);
json_t *json_of_host(const struct stats_host *host);
json_t *json_of_daemon(const struct stats_daemon *daemon, const struct address *self);

#endif
