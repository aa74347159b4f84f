// SPDX-License-Identifier: GPL-2.0
/* The checks of perf_event_open() that kernel counters skip, and DAMON's own. */

#include <linux/security.h>

#include "options.h"
#include "perf.h"

static int damon_perf_check_caller(struct damon_perf_event *event, bool physical)
{
	bool sees_kernel = physical || !event->attr.exclude_kernel;
	int err;

	/* Some distributions give level 3 this meaning. */
	if (sysctl_perf_event_paranoid > 2 && !capable(CAP_SYS_ADMIN))
		err = -EACCES;
	else
		err = security_perf_event_open(PERF_SECURITY_OPEN) ?: perf_allow_cpu();
	if (!err && sees_kernel)
		err = perf_allow_kernel();
	if (err)
		return damon_event_fail(event, err,
					"permission denied by perf_event_paranoid or an LSM; write with CAP_PERFMON, or relax them");

	err = sees_kernel ? security_locked_down(LOCKDOWN_PERF) : 0;
	if (err)
		return damon_event_fail(event, err,
					"lockdown hides the kernel's accesses; monitor virtual addresses and set exclude_kernel");
	return 0;
}

/* Returns what is invalid in @attr, or NULL. */
static const char *damon_perf_invalid(const struct damon_perf_event_attr *attr)
{
	if (attr->precise_ip > 3)
		return "precise_ip is too high; use 0 to 3";
	if (attr->freq && !attr->sample_freq)
		return "the rate is zero; set sample_freq, or change freq";
	if (!attr->freq && !attr->sample_period)
		return "the rate is zero; set sample_period, or change freq";
	if (!attr->freq && attr->sample_period > S64_MAX)
		return "sample_period is too long; keep it below 2^63";
	return damon_perf_invalid_options(attr);
}

/* Checks all that needs no counter, with the caller's credentials. */
int damon_perf_check_event(struct damon_perf_event *event, bool physical, bool new_rate)
{
	const struct damon_perf_event_attr *attr = &event->attr;
	int limit = READ_ONCE(sysctl_perf_event_sample_rate);
	int err = damon_perf_check_caller(event, physical);
	const char *invalid = damon_perf_invalid(attr);

	if (err)
		return err;
	if (attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT)
		return damon_event_fail(event, -EOPNOTSUPP,
					"a tracepoint, breakpoint or watchpoint cannot sample memory; use the type of a sampling PMU");
	if (invalid)
		return damon_event_fail(event, -EINVAL, "%s", invalid);
	/* Perf lowers the limit by itself, which must not condemn a running rate. */
	if (new_rate && attr->freq && attr->sample_freq > limit)
		return damon_event_fail(event, -EINVAL,
					"sample_freq is over kernel.perf_event_max_sample_rate; lower it to %d",
					limit);
	return 0;
}
