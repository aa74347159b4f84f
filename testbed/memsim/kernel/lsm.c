// SPDX-License-Identifier: GPL-2.0
/*
 * An LSM that refuses perf on demand, in place of SELinux and a policy.  The
 * kernel has no slot to spare, so "lsm=memsim" gives it lockdown's.
 */

#include <linux/debugfs.h>
#include <linux/lsm_hooks.h>

/* A bit for each PERF_SECURITY_* */
static u32 memsim_denied;

static int memsim_perf_event_open(int type)
{
	return READ_ONCE(memsim_denied) & BIT(type) ? -EACCES : 0;
}

static struct security_hook_list memsim_hooks[] __ro_after_init = {
	LSM_HOOK_INIT(perf_event_open, memsim_perf_event_open),
};

static const struct lsm_id memsim_lsm_id = { .name = "memsim" };

static int __init memsim_lsm_init(void)
{
	security_add_hooks(memsim_hooks, ARRAY_SIZE(memsim_hooks), &memsim_lsm_id);
	return 0;
}

static int __init memsim_lsm_init_debugfs(void)
{
	debugfs_create_u32("memsim_denied", 0600, NULL, &memsim_denied);
	return 0;
}

DEFINE_LSM(memsim) = {
	.id = &memsim_lsm_id,
	.init = memsim_lsm_init,
	.initcall_late = memsim_lsm_init_debugfs,
};
