/* stats_prometheus.h: a report in Prometheus' text format. The names are a public interface. */
#ifndef CLI_STATS_PROMETHEUS_H
#define CLI_STATS_PROMETHEUS_H

#include <jansson.h>
#include <stdio.h>

void prometheus_print(FILE *output, const json_t *report);

#endif
