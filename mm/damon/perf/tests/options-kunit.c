// SPDX-License-Identifier: GPL-2.0
/* Tests of the options of an event: access, address, page_size and cpus. */

#include <linux/io.h>

#include "counters.h"

#define CODE		DAMON_PERF_ADDRESS_CODE
#define WITH_SOURCE	(PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC)
#define GIVES(...)	gives_address(test, ATTR(.address = CODE, __VA_ARGS__))

/* Is @attr refused, in words that name @mend? */
static bool refused(struct kunit *test, const struct damon_perf_event_attr *attr, const char *mend)
{
	struct damon_perf_event *event = zalloc(test, sizeof(*event));
	int err;

	event->attr = *attr;
	event->attr.sample_period = 1;
	err = damon_perf_check_event(event, false, true);
	KUNIT_EXPECT_TRUE(test, !err || (err == -EINVAL && strstr(event->error, mend)));
	return err;
}

static void damon_perf_test_invalid_options(struct kunit *test)
{
	const enum damon_access_kind load = DAMON_ACCESS_LOAD;

	KUNIT_EXPECT_FALSE(test, refused(test, ATTR(.type = PERF_TYPE_RAW, .access = load), ""));
	/* These filters would let nothing through. */
	KUNIT_EXPECT_TRUE(test, refused(test, ATTR(.type = PERF_TYPE_SOFTWARE, .access = load),
					"access"));
	KUNIT_EXPECT_TRUE(test, refused(test, ATTR(.address = CODE, .access = load), "access"));
	KUNIT_EXPECT_TRUE(test, refused(test, ATTR(.access = NR_DAMON_ACCESS_KINDS), "access"));
	KUNIT_EXPECT_TRUE(test, refused(test, ATTR(.address = NR_DAMON_PERF_ADDRESSES), "address"));
}

static void damon_perf_test_sample_fields(struct kunit *test)
{
	struct perf_event_attr out;

	damon_perf_build_attr(ATTR(.access = DAMON_ACCESS_STORE), false, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, WITH_SOURCE);
	damon_perf_build_attr(ATTR(.page_size = true), false, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE);
	damon_perf_build_attr(ATTR(.address = CODE), true, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, PERF_SAMPLE_IP);

	damon_perf_build_attr(ATTR(.address = DAMON_PERF_ADDRESS_BRANCH), false, &out);
	KUNIT_EXPECT_EQ(test, out.sample_type, PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK);
	KUNIT_EXPECT_TRUE(test, out.branch_sample_type & PERF_SAMPLE_BRANCH_ANY);
	/* perf_sample_save_brstack() cuts the stack to this. */
	KUNIT_EXPECT_GE(test, out.sample_max_stack, 32);
}

static enum damon_access_kind kind_of(struct kunit *test, unsigned int mem_op, u64 flags)
{
	struct fake *f = test->priv;

	f->data.data_src.mem_op = mem_op;
	return reported(test, false, f->user, flags)->kind;
}

static void damon_perf_test_kinds(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, kind_of(test, PERF_MEM_OP_LOAD, WITH_SOURCE), DAMON_ACCESS_LOAD);
	KUNIT_EXPECT_EQ(test, kind_of(test, PERF_MEM_OP_STORE, WITH_SOURCE), DAMON_ACCESS_STORE);
	KUNIT_EXPECT_EQ(test, kind_of(test, PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE, WITH_SOURCE),
			DAMON_ACCESS_STORE);
	KUNIT_EXPECT_EQ(test, kind_of(test, PERF_MEM_OP_NA, WITH_SOURCE), DAMON_ACCESS_UNKNOWN);
	KUNIT_EXPECT_EQ(test, kind_of(test, PERF_MEM_OP_PFETCH, WITH_SOURCE), DAMON_ACCESS_UNKNOWN);
	KUNIT_EXPECT_EQ(test, kind_of(test, PERF_MEM_OP_LOAD, PERF_SAMPLE_ADDR),
			DAMON_ACCESS_UNKNOWN);
}

static void damon_perf_test_access_filter(struct kunit *test)
{
	static const u64 ops[] = { PERF_MEM_OP_NA, PERF_MEM_OP_LOAD, PERF_MEM_OP_STORE };
	struct fake *f = test->priv;

	for (int wanted = 0; wanted < NR_DAMON_ACCESS_KINDS; wanted++) {
		for (int kind = 0; kind < ARRAY_SIZE(ops); kind++) {
			int outcome = !wanted || wanted == kind ? REPORTED : DAMON_REPORT_UNMATCHED;

			f->feed->attr.access = wanted;
			f->data.data_src.mem_op = ops[kind];
			KUNIT_EXPECT_EQ(test, overflow(test, false, f->user, WITH_SOURCE), outcome);
			KUNIT_EXPECT_EQ(test, overflow(test, true, f->user, WITH_SOURCE), outcome);
		}
	}
}

static void damon_perf_test_code_address(struct kunit *test)
{
	struct fake *f = test->priv;

	KUNIT_EXPECT_TRUE(test, GIVES(.type = PERF_TYPE_HARDWARE));
	KUNIT_EXPECT_TRUE(test, GIVES(.type = PERF_TYPE_SOFTWARE,
				      .config = PERF_COUNT_SW_CPU_CLOCK));
	KUNIT_EXPECT_FALSE(test, GIVES(.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY));

	/* PEBS puts the exact instruction in the sample, and others in the registers. */
	f->feed->attr.address = CODE;
	instruction_pointer_set(&f->regs, SZ_4M);
	f->data.ip = SZ_8M;
	KUNIT_EXPECT_EQ(test, reported(test, false, SZ_1M, PERF_SAMPLE_ADDR)->addr, SZ_4M);
	KUNIT_EXPECT_EQ(test, reported(test, false, SZ_1M, PERF_SAMPLE_IP)->addr, SZ_8M);
}

static void queue(struct fake *f, u64 addr, u8 size_shift, int nr)
{
	struct damon_access_report report = {
		.addr = addr, .mm = current->mm, .size_shift = size_shift,
	};

	guard(preempt)();
	while (nr--)
		damon_report_access(this_cpu_ptr(f->feed->rings), &report);
}

static void damon_perf_test_page_sizes(struct kunit *test)
{
	struct fake *f = test->priv;
	struct damon_spaces *spaces = rcu_dereference_raw(f->spaces);
	struct damon_report_stats s;

	spaces->space[0].target = new_target(test, f->ctx, 0, SZ_1M);
	KUNIT_EXPECT_EQ(test, reported(test, false, SZ_4K, PERF_SAMPLE_ADDR)->size_shift, 0);
	queue(f, SZ_1M, PAGE_SHIFT, 1);
	queue(f, 0, PAGE_SHIFT, 1);
	queue(f, 0, PMD_SHIFT, 2);
	queue(f, 0, PUD_SHIFT, 1);
	queue(f, 0, PAGE_SHIFT + 1, 3);
	damon_feed_drain(f->feed, f->ctx, spaces, &s);

	KUNIT_EXPECT_EQ(test, s.nr_base_page, 1);
	/* A page table level may be folded into another. */
	KUNIT_EXPECT_EQ(test, s.nr_pmd_page, PUD_SHIFT == PMD_SHIFT ? 3 : 2);
	KUNIT_EXPECT_EQ(test, s.nr_pud_page, PUD_SHIFT == PMD_SHIFT ? 0 : 1);
	KUNIT_EXPECT_EQ(test, s.nr_other_page, 3);
}

static long fire_once(void *page)
{
	fire_at(EVENT, page, 1);
	return 0;
}

static void damon_perf_test_cpus_are_per_context(struct kunit *test)
{
	struct damon_ctx *one = new_ctx(test, DAMON_OPS_PADDR);
	struct damon_ctx *all = new_ctx(test, DAMON_OPS_PADDR);
	void *page = zalloc(test, PAGE_SIZE);
	int cpu = cpumask_first(cpu_online_mask);

	new_target(test, one, virt_to_phys(page), virt_to_phys(page) + PAGE_SIZE);
	add_event(test, one, EVENT, 1);
	KUNIT_ASSERT_EQ(test, damon_commit_ctx(all, one), 0);
	cpumask_set_cpu(cpu, &event_of(one)->attr.cpus);
	start(test, all);
	start(test, one);
	for_each_online_cpu(cpu)
		work_on_cpu(cpu, fire_once, page);

	KUNIT_EXPECT_EQ(test, credited(test, all), num_online_cpus());
	KUNIT_EXPECT_EQ(test, credited(test, one), 1);
	KUNIT_EXPECT_EQ(test, stats(test, one)->nr_cpus, 1);
}

static struct kunit_case damon_perf_options_test_cases[] = {
	KUNIT_CASE(damon_perf_test_invalid_options),
	KUNIT_CASE(damon_perf_test_sample_fields),
	KUNIT_CASE(damon_perf_test_kinds),
	KUNIT_CASE(damon_perf_test_access_filter),
	KUNIT_CASE(damon_perf_test_code_address),
	KUNIT_CASE(damon_perf_test_page_sizes),
	KUNIT_CASE_SLOW(damon_perf_test_cpus_are_per_context),
	{}
};

static struct kunit_suite damon_perf_options_test_suite = {
	.name = "damon-perf-options",
	.init = fake_init,
	.test_cases = damon_perf_options_test_cases,
};

kunit_test_suite(damon_perf_options_test_suite);
