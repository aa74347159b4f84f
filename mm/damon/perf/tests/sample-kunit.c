// SPDX-License-Identifier: GPL-2.0
/* Tests of the overflow handlers, with a fake counter. */

#include <linux/io.h>
#include <linux/swap.h>
#include <linux/vmalloc.h>

#include "counters.h"

#define VIRT		0x12345678UL
#define PHYS		0x987654321ULL
#define ADDR		PERF_SAMPLE_ADDR
#define PHYS_ADDR	PERF_SAMPLE_PHYS_ADDR

static void damon_perf_test_vaddr_report(struct kunit *test)
{
	struct damon_access_report *report = reported(test, false, VIRT, ADDR);

	KUNIT_EXPECT_EQ(test, report->addr, VIRT);
	KUNIT_EXPECT_PTR_EQ(test, report->mm, current->mm);
	KUNIT_EXPECT_EQ(test, report->tid, current->pid);
	KUNIT_EXPECT_EQ(test, report->tgid, current->tgid);
}

static void damon_perf_test_no_address(struct kunit *test)
{
	struct fake *f = test->priv;

	f->data.phys_addr = PHYS;
	for (int physical = 0; physical < 2; physical++) {
		/* IBS flags none for an operation that accesses no memory. */
		KUNIT_EXPECT_EQ(test, overflow(test, physical, f->user, 0), DAMON_REPORT_UNUSABLE);
		/* PEBS and POWER flag one all the same. */
		KUNIT_EXPECT_EQ(test, overflow(test, physical, 0, ADDR), DAMON_REPORT_UNUSABLE);
		KUNIT_EXPECT_EQ(test, overflow(test, physical, ~0ULL, ADDR), DAMON_REPORT_UNUSABLE);
	}
	KUNIT_EXPECT_EQ(test, overflow(test, false, f->user, PHYS_ADDR), DAMON_REPORT_UNUSABLE);
}

/* Arm ignores the top byte of a user address, and its PMUs report it. */
static void damon_perf_test_tagged_address(struct kunit *test)
{
	u64 tag = IS_ENABLED(CONFIG_ARM64) ? 0x5aULL << 56 : 0;

	KUNIT_EXPECT_EQ(test, reported(test, false, VIRT | tag, ADDR)->addr, VIRT);
	/* The top byte of a kernel address is no tag. */
	KUNIT_EXPECT_EQ(test, damon_perf_virt((unsigned long)test), (unsigned long)test);
}

static void damon_perf_test_period(struct kunit *test)
{
	static const u64 periods[][2] = { { 10, 10 }, { 0, 1 }, { BIT_ULL(32), U32_MAX } };
	struct fake *f = test->priv;

	f->counter.hw.sample_period = 20;
	for (int i = 0; i < ARRAY_SIZE(periods); i++) {
		f->data.period = periods[i][0];
		KUNIT_EXPECT_EQ(test, reported(test, false, VIRT, ADDR)->period, periods[i][1]);
	}
	/* A software event's samples keep the period that it was created with. */
	f->counter.event_caps = PERF_EV_CAP_SOFTWARE;
	KUNIT_EXPECT_EQ(test, reported(test, false, VIRT, ADDR)->period, 20);
}

static void damon_perf_test_vaddr_unmatched(struct kunit *test)
{
	struct fake *f = test->priv;

	KUNIT_EXPECT_EQ(test, overflow(test, false, (unsigned long)f, ADDR),
			DAMON_REPORT_UNMATCHED);
	/* Another process must not crowd the target out of the ring. */
	rcu_dereference_raw(f->spaces)->space[0].mm = &init_mm;
	KUNIT_EXPECT_EQ(test, overflow(test, false, VIRT, ADDR), DAMON_REPORT_UNMATCHED);
	RCU_INIT_POINTER(f->spaces, NULL);
	KUNIT_EXPECT_EQ(test, overflow(test, false, VIRT, ADDR), DAMON_REPORT_UNMATCHED);
}

static void damon_perf_test_paddr_takes_the_pmus_word(struct kunit *test)
{
	struct fake *f = test->priv;

	f->data.phys_addr = PHYS;
	KUNIT_EXPECT_EQ(test, reported(test, true, f->user, ADDR | PHYS_ADDR)->addr, PHYS);
	KUNIT_EXPECT_NULL(test, f->report.mm);
	KUNIT_EXPECT_EQ(test, reported(test, false, VIRT, ADDR | PHYS_ADDR)->addr, VIRT);

	/* From hardware zero is page 0; from perf_prepare_sample(), a failure. */
	f->data.phys_addr = 0;
	KUNIT_EXPECT_EQ(test, reported(test, true, f->user, ADDR | PHYS_ADDR)->addr, 0);
	/* With no linear address, IBS's is a stray. */
	KUNIT_EXPECT_EQ(test, overflow(test, true, 0, PHYS_ADDR), DAMON_REPORT_UNUSABLE);
	f->counter.event_caps = PERF_EV_CAP_SOFTWARE;
	KUNIT_EXPECT_EQ(test, overflow(test, true, 0, PHYS_ADDR), DAMON_REPORT_UNUSABLE);
}

static void damon_perf_test_paddr_translates(struct kunit *test)
{
	struct fake *f = test->priv;
	struct page *page;
	int refs;

	KUNIT_ASSERT_EQ(test, get_user_pages_fast(f->user, 1, 0, &page), 1);
	lru_add_drain_all();
	refs = page_count(page);
	KUNIT_EXPECT_EQ(test, reported(test, true, f->user + 100, ADDR)->addr,
			page_to_phys(page) + 100);
	KUNIT_EXPECT_EQ(test, page_count(page), refs);
	put_page(page);

	KUNIT_EXPECT_EQ(test, reported(test, true, (unsigned long)&f->report, ADDR)->addr,
			virt_to_phys(&f->report));
}

static void damon_perf_test_paddr_translates_huge(struct kunit *test)
{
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
	KUNIT_EXPECT_EQ(test, reported(test, true, addr + 100, ADDR)->addr,
			page_to_phys(page) + 100);
	put_page(page);
	if (!huge)
		kunit_skip(test, "got no transparent huge page");
}

static void damon_perf_test_paddr_drops(struct kunit *test)
{
	struct fake *f = test->priv;
	void *area = vmalloc(PAGE_SIZE);

	KUNIT_ASSERT_NOT_NULL(test, area);
	KUNIT_EXPECT_EQ(test, overflow(test, true, (unsigned long)area, ADDR),
			DAMON_REPORT_UNMATCHED);
	vfree(area);
	KUNIT_EXPECT_EQ(test, overflow(test, true, f->user + PAGE_SIZE, ADDR),
			DAMON_REPORT_UNUSABLE);
}

static struct kunit_case damon_perf_sample_test_cases[] = {
	KUNIT_CASE(damon_perf_test_vaddr_report),
	KUNIT_CASE(damon_perf_test_no_address),
	KUNIT_CASE(damon_perf_test_tagged_address),
	KUNIT_CASE(damon_perf_test_period),
	KUNIT_CASE(damon_perf_test_vaddr_unmatched),
	KUNIT_CASE(damon_perf_test_paddr_takes_the_pmus_word),
	KUNIT_CASE(damon_perf_test_paddr_translates),
	KUNIT_CASE(damon_perf_test_paddr_translates_huge),
	KUNIT_CASE(damon_perf_test_paddr_drops),
	{}
};

static struct kunit_suite damon_perf_sample_test_suite = {
	.name = "damon-perf-sample",
	.init = fake_init,
	.test_cases = damon_perf_sample_test_cases,
};

kunit_test_suite(damon_perf_sample_test_suite);
