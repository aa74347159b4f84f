// SPDX-License-Identifier: GPL-2.0
/* Which PMUs call an overflow handler. */

#include "perf.h"

/* The PMU of the new @counter must be called @name, unless that is empty and filled in. */
int damon_perf_check_pmu(struct perf_event *counter, char *name)
{
	/* Keeps the PMU from being unregistered under us. */
	guard(mutex)(&counter->ctx->mutex);

	if (counter->state <= PERF_EVENT_STATE_REVOKED)
		return -ENODEV;
	if (counter->pmu->capabilities & (PERF_PMU_CAP_NO_INTERRUPT | PERF_PMU_CAP_ITRACE) ||
	    counter->pmu->scope != PERF_PMU_SCOPE_NONE || has_aux(counter))
		return -EOPNOTSUPP;
#ifdef CONFIG_EVENT_TRACING
	/* Kprobes and uprobes have no fixed type to be known by. */
	if (counter->tp_event)
		return -EOPNOTSUPP;
#endif
	if (!*name)
		strscpy(name, counter->pmu->name, DAMON_PERF_PMU_NAME_LEN);
	else if (counter->attr.type >= PERF_TYPE_MAX &&
		 strncmp(name, counter->pmu->name, DAMON_PERF_PMU_NAME_LEN - 1))
		return -ENODEV;
	return 0;
}
