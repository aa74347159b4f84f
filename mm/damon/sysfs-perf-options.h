/* SPDX-License-Identifier: GPL-2.0 */
/* The files of a perf event's options. */

#ifndef _DAMON_SYSFS_PERF_OPTIONS_H
#define _DAMON_SYSFS_PERF_OPTIONS_H

#include "sysfs-perf.h"

int damon_sysfs_perf_add_options(struct damon_sysfs_perf_event *event);

#endif /* _DAMON_SYSFS_PERF_OPTIONS_H */
