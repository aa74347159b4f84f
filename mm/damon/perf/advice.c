// SPDX-License-Identifier: GPL-2.0
/* Why an event cannot work, and what the user can change. */

#include "perf.h"

#define DAMON_PERF_NO_HW_PMU "no hardware PMU has this event (a VM often has no PMU); check config, or use a software event"
#define DAMON_PERF_CANNOT_SAMPLE "the PMU cannot sample this way (it only counts, needs an AUX buffer, is a probe, or lacks a feature); check precise_ip and address, or use another PMU"
#define DAMON_PERF_REFUSED "the PMU refused the event; check config, the rate, precise_ip and exclude_*, and that type is a PMU that can sample (no counting-only or probe PMU)"

/* Says what it means that a counter of @attr was not made or not scheduled. */
const char *damon_perf_advice(const struct damon_perf_event_attr *attr, int err)
{
	switch (err) {
	case -ENOENT:
	case -ENODEV:
		if (attr->type == PERF_TYPE_SOFTWARE)
			return "no such software event; minor faults are config 5";
		if (attr->type < PERF_TYPE_MAX)
			return DAMON_PERF_NO_HW_PMU;
		return "no PMU has this type and event; see /sys/bus/event_source/devices/*/type";
	case -EOPNOTSUPP:
		return DAMON_PERF_CANNOT_SAMPLE;
	case -EBUSY:
		return "no free counter; stop other users of the PMU, or use fewer events";
	case -ENODATA:
		return "the PMU has this event's data source only in a group; set access to all";
	case -EACCES:
	case -EPERM:
		return "permission denied by the PMU; write with CAP_PERFMON";
	case -ENOMEM:
		return "out of memory; free some and try again";
	default:
		return DAMON_PERF_REFUSED;
	}
}

/* Returns false if the event is known never to have the address asked for. */
static bool damon_perf_gives_address(const struct damon_perf_event_attr *attr)
{
	if (attr->address &&
	    (attr->type != PERF_TYPE_SOFTWARE || attr->config <= PERF_COUNT_SW_TASK_CLOCK))
		return true;
	if (attr->type == PERF_TYPE_SOFTWARE)
		return attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
		       attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
		       attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
	/* Arm's core PMUs ignore precise_ip, and its SPE calls no handler. */
	if (IS_ENABLED(CONFIG_ARM_PMU))
		return false;
	/* Of the core PMUs, only POWER's has data addresses without precise_ip. */
	return attr->precise_ip || attr->type >= PERF_TYPE_MAX ||
	       (attr->type == PERF_TYPE_RAW && IS_ENABLED(CONFIG_PPC));
}

/* For an event that its PMU has accepted. */
int damon_perf_check_address(struct damon_perf_event *event)
{
	if (damon_perf_gives_address(&event->attr))
		return 0;
	return damon_event_fail(event, -EOPNOTSUPP,
				"the event gives no such address; use a memory event with precise_ip, minor faults, or a clock with address set to code");
}
