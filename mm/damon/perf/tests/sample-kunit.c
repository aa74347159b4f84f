// SPDX-License-Identifier: GPL-2.0
/*
 * DAMON Perf Samples: Unit Tests of Decoding and of the Handlers
 */

#include <kunit/test.h>
#include <linux/io.h>
#include <linux/mman.h>
#include <linux/swap.h>
#include <linux/vmalloc.h>

#include "../perf-rules.h"
#include "../perf-source.h"

#define VIRT		0x12345678UL
#define PHYS		0x987654321ULL
/* What handle() returns, beside an enum damon_report_drop. */
#define REPORTED	NR_DAMON_REPORT_DROPS

struct fixture {
	struct perf_event counter;
	struct perf_sample_data data;
	struct damon_perf_listener listener;
	struct damon_report_ring ring;
	struct damon_access_report report;
	/* Two pages of the current task, of which only the first is mapped. */
	unsigned long user;
};

KUNIT_DEFINE_ACTION_WRAPPER(free_ring, damon_report_ring_free, struct damon_report_ring *);

static int damon_perf_sample_test_init(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);
	struct damon_spaces *spaces;

	spaces = kunit_kzalloc(test, struct_size(spaces, space, 1), GFP_KERNEL);
	if (!f || !spaces || damon_report_ring_alloc(&f->ring, NUMA_NO_NODE) ||
	    kunit_add_action_or_reset(test, free_ring, &f->ring))
		return -ENOMEM;
	f->user = kunit_vm_mmap(test, NULL, 0, 2 * PAGE_SIZE, PROT_READ | PROT_WRITE,
				MAP_ANONYMOUS | MAP_PRIVATE, 0);
	if (!f->user || IS_ERR_VALUE(f->user) || put_user(1, (char __user *)f->user))
		return -ENOMEM;

	spaces->nr = 1;
	spaces->space[0].mm = current->mm;
	RCU_INIT_POINTER(f->listener.spaces, spaces);
	/* Valid values in every field, so that only the flags tell. */
	f->data.addr = VIRT;
	f->data.phys_addr = PHYS;
	f->data.data_src.mem_op = PERF_MEM_OP_LOAD;
	test->priv = f;
	return 0;
}

static struct damon_perf_sample decode(struct fixture *f, u64 flags)
{
	struct damon_perf_sample sample = { .counter = &f->counter };

	f->data.sample_flags = flags;
	damon_perf_decode_data(&sample, &f->data);
	return sample;
}

/* IBS interrupts for operations that access no memory, too. */
static void damon_perf_test_unflagged_fields(struct kunit *test)
{
	for (int bits = 0; bits < 8; bits++) {
		bool virt = bits & 1, phys = bits & 2, source = bits & 4;
		struct damon_perf_sample sample = decode(test->priv,
				virt * PERF_SAMPLE_ADDR | phys * PERF_SAMPLE_PHYS_ADDR |
				source * PERF_SAMPLE_DATA_SRC);

		KUNIT_EXPECT_EQ(test, sample.virt, virt ? VIRT : 0);
		KUNIT_EXPECT_EQ(test, sample.has_phys, phys);
		KUNIT_EXPECT_EQ(test, sample.phys, phys ? PHYS : 0);
		KUNIT_EXPECT_EQ(test, sample.kind,
				source ? DAMON_ACCESS_LOAD : DAMON_ACCESS_UNKNOWN);
	}
}

static void damon_perf_test_flagged_but_no_address(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->data.addr = 0;	/* PEBS */
	KUNIT_EXPECT_EQ(test, decode(f, PERF_SAMPLE_ADDR).virt, 0);
	f->data.addr = ~0ULL;	/* POWER */
	KUNIT_EXPECT_EQ(test, decode(f, PERF_SAMPLE_ADDR).virt, 0);
}

/* Arm ignores the top byte of a user address, and its PMUs report it. */
static void damon_perf_test_tagged_address(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->data.addr = VIRT | (IS_ENABLED(CONFIG_ARM64) ? 0x5aULL << 56 : 0);
	KUNIT_EXPECT_EQ(test, decode(f, PERF_SAMPLE_ADDR).virt, VIRT);
	/* The top byte of a kernel address is no tag. */
	f->data.addr = (unsigned long)f;
	KUNIT_EXPECT_EQ(test, decode(f, PERF_SAMPLE_ADDR).virt, (unsigned long)f);
}

/* From hardware it is page 0; from perf_prepare_sample(), a failure. */
static void damon_perf_test_physical_zero(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->data.phys_addr = 0;
	KUNIT_EXPECT_TRUE(test, decode(f, PERF_SAMPLE_PHYS_ADDR).has_phys);
	f->counter.event_caps = PERF_EV_CAP_SOFTWARE;
	KUNIT_EXPECT_FALSE(test, decode(f, PERF_SAMPLE_PHYS_ADDR).has_phys);
}

static enum damon_access_kind kind_of(struct fixture *f, unsigned int mem_op)
{
	f->data.data_src.mem_op = mem_op;
	return decode(f, PERF_SAMPLE_DATA_SRC).kind;
}

static void damon_perf_test_kinds(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, kind_of(f, PERF_MEM_OP_STORE), DAMON_ACCESS_STORE);
	KUNIT_EXPECT_EQ(test, kind_of(f, PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE),
			DAMON_ACCESS_STORE);
	KUNIT_EXPECT_EQ(test, kind_of(f, PERF_MEM_OP_NA), DAMON_ACCESS_UNKNOWN);
	KUNIT_EXPECT_EQ(test, kind_of(f, PERF_MEM_OP_PFETCH), DAMON_ACCESS_UNKNOWN);
}

static void damon_perf_test_period(struct kunit *test)
{
	struct fixture *f = test->priv;

	f->counter.hw.sample_period = 20;
	f->data.period = 10;
	KUNIT_EXPECT_EQ(test, damon_perf_decode_period(&f->counter, &f->data), 10);
	f->data.period = 0;
	KUNIT_EXPECT_EQ(test, damon_perf_decode_period(&f->counter, &f->data), 1);
	f->data.period = BIT_ULL(32);
	KUNIT_EXPECT_EQ(test, damon_perf_decode_period(&f->counter, &f->data), U32_MAX);

	/* A software event's samples keep the period that it was created with. */
	f->counter.event_caps = PERF_EV_CAP_SOFTWARE;
	KUNIT_EXPECT_EQ(test, damon_perf_decode_period(&f->counter, &f->data), 20);
}

/* PEBS puts the exact instruction in the sample, and others in the registers. */
static void damon_perf_test_code_address(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct pt_regs *regs = kunit_kzalloc(test, sizeof(*regs), GFP_KERNEL);
	struct damon_perf_sample sample = { .counter = &f->counter, .regs = regs };

	KUNIT_ASSERT_NOT_NULL(test, regs);
	instruction_pointer_set(regs, SZ_4M);
	f->data.ip = SZ_8M;

	f->data.sample_flags = PERF_SAMPLE_ADDR;
	damon_perf_decode_code(&sample, &f->data);
	KUNIT_EXPECT_EQ(test, sample.virt, SZ_4M);
	f->data.sample_flags = PERF_SAMPLE_IP;
	damon_perf_decode_code(&sample, &f->data);
	KUNIT_EXPECT_EQ(test, sample.virt, SZ_8M);
}

/* Runs a handler, which must count the sample exactly once. */
static int handle(struct kunit *test, bool physical, const struct damon_perf_sample *sample)
{
	struct fixture *f = test->priv;
	struct damon_report_snapshot before, after;

	damon_report_ring_snapshot(&f->ring, &before);
	scoped_guard(irqsave) {
		guard(rcu)();
		damon_perf_handler(physical)(&f->listener, &f->ring, sample);
	}
	damon_report_ring_snapshot(&f->ring, &after);

	KUNIT_ASSERT_EQ(test, after.nr_samples, before.nr_samples + 1);
	for (int why = 0; why < NR_DAMON_REPORT_DROPS; why++) {
		if (after.nr_dropped[why] != before.nr_dropped[why])
			return why;
	}
	KUNIT_ASSERT_EQ(test, after.head, before.head + 1);
	f->report = *damon_report_ring_slot(&f->ring, before.head);
	return REPORTED;
}

#define SAMPLE(...)		(&(struct damon_perf_sample){ __VA_ARGS__ })
#define VADDR(test, ...)	handle(test, false, SAMPLE(__VA_ARGS__))
#define PADDR(test, ...)	handle(test, true, SAMPLE(__VA_ARGS__))

static void damon_perf_test_vaddr_report(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_ASSERT_EQ(test, VADDR(test, .virt = VIRT, .period = 7, .kind = DAMON_ACCESS_STORE),
			REPORTED);
	KUNIT_EXPECT_EQ(test, f->report.addr, VIRT);
	KUNIT_EXPECT_PTR_EQ(test, f->report.mm, current->mm);
	KUNIT_EXPECT_EQ(test, f->report.tid, current->pid);
	KUNIT_EXPECT_EQ(test, f->report.tgid, current->tgid);
	KUNIT_EXPECT_EQ(test, f->report.period, 7);
	KUNIT_EXPECT_EQ(test, f->report.kind, DAMON_ACCESS_STORE);
	KUNIT_EXPECT_EQ(test, f->report.size_shift, 0);
}

static void damon_perf_test_vaddr_drops(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, VADDR(test, .has_phys = true), DAMON_REPORT_UNUSABLE);
	KUNIT_EXPECT_EQ(test, VADDR(test, .virt = (unsigned long)f), DAMON_REPORT_UNMATCHED);

	/* Another process must not crowd the target out of the ring. */
	rcu_dereference_raw(f->listener.spaces)->space[0].mm = &init_mm;
	KUNIT_EXPECT_EQ(test, VADDR(test, .virt = VIRT), DAMON_REPORT_UNMATCHED);
	RCU_INIT_POINTER(f->listener.spaces, NULL);
	KUNIT_EXPECT_EQ(test, VADDR(test, .virt = VIRT), DAMON_REPORT_UNMATCHED);
}

static void damon_perf_test_paddr_takes_the_pmus_word(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_ASSERT_EQ(test, PADDR(test, .virt = f->user, .phys = PHYS, .has_phys = true),
			REPORTED);
	KUNIT_EXPECT_EQ(test, f->report.addr, PHYS);
	KUNIT_EXPECT_NULL(test, f->report.mm);
	KUNIT_ASSERT_EQ(test, PADDR(test, .has_phys = true), REPORTED);
	KUNIT_EXPECT_EQ(test, f->report.addr, 0);
}

static void damon_perf_test_paddr_translates(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct page *page;
	int refs;

	KUNIT_ASSERT_EQ(test, get_user_pages_fast(f->user, 1, 0, &page), 1);
	lru_add_drain_all();
	refs = page_count(page);
	KUNIT_EXPECT_EQ(test, PADDR(test, .virt = f->user + 100), REPORTED);
	KUNIT_EXPECT_EQ(test, f->report.addr, page_to_phys(page) + 100);
	KUNIT_EXPECT_EQ(test, page_count(page), refs);
	put_page(page);

	KUNIT_EXPECT_EQ(test, PADDR(test, .virt = (unsigned long)&f->report), REPORTED);
	KUNIT_EXPECT_EQ(test, f->report.addr, virt_to_phys(&f->report));
}

static void damon_perf_test_paddr_translates_huge(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned long addr;
	struct page *page;
	bool huge;

	addr = kunit_vm_mmap(test, NULL, 0, 2 * PMD_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, 0);
	KUNIT_ASSERT_FALSE(test, !addr || IS_ERR_VALUE(addr));
	addr = ALIGN(addr, PMD_SIZE);
	do_madvise(current->mm, addr, PMD_SIZE, MADV_HUGEPAGE);
	addr += 5 * PAGE_SIZE;

	KUNIT_ASSERT_EQ(test, get_user_pages_fast(addr, 1, FOLL_WRITE, &page), 1);
	huge = folio_test_pmd_mappable(page_folio(page));
	KUNIT_EXPECT_EQ(test, PADDR(test, .virt = addr + 100), REPORTED);
	KUNIT_EXPECT_EQ(test, f->report.addr, page_to_phys(page) + 100);
	put_page(page);
	if (!huge)
		kunit_skip(test, "got no transparent huge page");
}

static void damon_perf_test_paddr_drops(struct kunit *test)
{
	struct fixture *f = test->priv;
	void *area = vmalloc(PAGE_SIZE);

	KUNIT_ASSERT_NOT_NULL(test, area);
	KUNIT_EXPECT_EQ(test, PADDR(test, .virt = (unsigned long)area), DAMON_REPORT_UNMATCHED);
	vfree(area);

	KUNIT_EXPECT_EQ(test, PADDR(test, .phys = PHYS), DAMON_REPORT_UNUSABLE);
	KUNIT_EXPECT_EQ(test, PADDR(test, .virt = f->user + PAGE_SIZE), DAMON_REPORT_UNUSABLE);
}

static void damon_perf_test_access_filter(struct kunit *test)
{
	struct fixture *f = test->priv;

	for (int wanted = 0; wanted < NR_DAMON_ACCESS_KINDS; wanted++) {
		for (int kind = 0; kind < NR_DAMON_ACCESS_KINDS; kind++) {
			int outcome = !wanted || wanted == kind ? REPORTED : DAMON_REPORT_UNMATCHED;

			f->listener.attr.access = wanted;
			KUNIT_EXPECT_EQ(test, VADDR(test, .virt = f->user, .kind = kind), outcome);
			KUNIT_EXPECT_EQ(test, PADDR(test, .virt = f->user, .kind = kind), outcome);
		}
	}
}

static struct kunit_case damon_perf_sample_test_cases[] = {
	KUNIT_CASE(damon_perf_test_unflagged_fields),
	KUNIT_CASE(damon_perf_test_flagged_but_no_address),
	KUNIT_CASE(damon_perf_test_tagged_address),
	KUNIT_CASE(damon_perf_test_physical_zero),
	KUNIT_CASE(damon_perf_test_kinds),
	KUNIT_CASE(damon_perf_test_period),
	KUNIT_CASE(damon_perf_test_code_address),
	KUNIT_CASE(damon_perf_test_vaddr_report),
	KUNIT_CASE(damon_perf_test_vaddr_drops),
	KUNIT_CASE(damon_perf_test_paddr_takes_the_pmus_word),
	KUNIT_CASE(damon_perf_test_paddr_translates),
	KUNIT_CASE(damon_perf_test_paddr_translates_huge),
	KUNIT_CASE(damon_perf_test_paddr_drops),
	KUNIT_CASE(damon_perf_test_access_filter),
	{}
};

static struct kunit_suite damon_perf_sample_test_suite = {
	.name = "damon-perf-sample",
	.init = damon_perf_sample_test_init,
	.test_cases = damon_perf_sample_test_cases,
};

kunit_test_suite(damon_perf_sample_test_suite);
