/* SPDX-License-Identifier: GPL-2.0 */
/* Counters for tests: software ones that they fire, and a fake one for any sample at all. */

#ifndef _DAMON_PERF_TESTS_COUNTERS_H
#define _DAMON_PERF_TESTS_COUNTERS_H

#include <linux/mman.h>

#include "../../tests/context.h"
#include "../perf.h"

#define EVENT		PERF_COUNT_SW_PAGE_FAULTS_MAJ
#define ATTR(...)	(&(struct damon_perf_event_attr){ __VA_ARGS__ })

static inline struct damon_perf_event *add_event(struct kunit *test, struct damon_ctx *ctx,
						 u64 config, u64 period)
{
	struct damon_perf_event *event = new_event(test, config, period);

	event->attr.type = PERF_TYPE_SOFTWARE;
	damon_add_perf_event(ctx, event);
	return event;
}

static inline void fire_at(u32 config, void *addr, int nr)
{
	struct pt_regs regs = {};

	perf_fetch_caller_regs(&regs);
	while (nr--)
		__perf_sw_event(config, 1, &regs, (unsigned long)addr);
}

static inline bool gives_address(struct kunit *test, const struct damon_perf_event_attr *attr)
{
	struct damon_perf_event *event = zalloc(test, sizeof(*event));

	event->attr = *attr;
	return !damon_perf_check_address(event);
}

/* A counter with one feed, which wants the current task's accesses. */
struct fake {
	struct perf_event counter;
	struct perf_sample_data data;
	struct pt_regs regs;
	struct damon_ctx *ctx;
	struct damon_feed *feed;
	struct list_head feeds;
	struct damon_spaces __rcu *spaces;
	struct damon_access_report report;	/* The last. */
	unsigned long user;			/* Two pages, of which the first is mapped. */
};

static inline int fake_init(struct kunit *test)
{
	struct damon_spaces *spaces = zalloc(test, struct_size(spaces, space, 1));
	struct fake *f = zalloc(test, sizeof(*f));

	f->user = kunit_vm_mmap(test, NULL, 0, 2 * PAGE_SIZE, PROT_READ | PROT_WRITE,
				MAP_ANONYMOUS | MAP_PRIVATE, 0);
	if (!f->user || IS_ERR_VALUE(f->user) || put_user(1, (char __user *)f->user))
		return -ENOMEM;
	spaces->nr = 1;
	spaces->space[0].mm = current->mm;
	RCU_INIT_POINTER(f->spaces, spaces);

	f->ctx = new_ctx(test, DAMON_OPS_VADDR);
	add_event(test, f->ctx, EVENT, 1);
	KUNIT_ASSERT_EQ(test, damon_plan_build(f->ctx, NULL), 0);
	f->feed = event_of(f->ctx)->feed;
	f->feed->spaces = &f->spaces;
	INIT_LIST_HEAD(&f->feeds);
	list_add(&damon_perf_feed_of(event_of(f->ctx))->node, &f->feeds);
	f->counter.overflow_handler_context = &f->feeds;
	test->priv = f;
	return 0;
}

/* What overflow() returns, beside an enum damon_report_drop. */
#define REPORTED	NR_DAMON_REPORT_DROPS

/* Takes a sample with @addr and the fields in @flags, which must be counted exactly once. */
static inline int overflow(struct kunit *test, bool physical, u64 addr, u64 flags)
{
	struct damon_report_snapshot before, after;
	struct damon_report_ring *ring;
	struct fake *f = test->priv;

	f->feed->physical = physical;
	f->data.addr = addr;
	f->data.sample_flags = flags;
	scoped_guard(irqsave) {
		ring = this_cpu_ptr(f->feed->rings);
		damon_report_ring_snapshot(ring, &before);
		damon_perf_overflow(&f->counter, &f->data, &f->regs);
		damon_report_ring_snapshot(ring, &after);
	}
	KUNIT_ASSERT_EQ(test, after.nr_samples, before.nr_samples + 1);
	for (int why = 0; why < NR_DAMON_REPORT_DROPS; why++) {
		if (after.nr_dropped[why] != before.nr_dropped[why])
			return why;
	}
	KUNIT_ASSERT_EQ(test, after.head, before.head + 1);
	f->report = *damon_report_ring_slot(ring, before.head);
	return REPORTED;
}

static inline struct damon_access_report *reported(struct kunit *test, bool physical, u64 addr,
						   u64 flags)
{
	KUNIT_ASSERT_EQ(test, overflow(test, physical, addr, flags), REPORTED);
	return &((struct fake *)test->priv)->report;
}

#endif /* _DAMON_PERF_TESTS_COUNTERS_H */
