// SPDX-License-Identifier: GPL-2.0
/* Tests of the rings of access reports. */

#include <kunit/test.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/prandom.h>

#include "../report-ring.h"

#define SIZE		DAMON_REPORT_RING_SIZE
/* How long a test waits for a race to happen. */
#define PATIENCE	(20 * HZ)

KUNIT_DEFINE_ACTION_WRAPPER(free_ring, damon_report_ring_free, struct damon_report_ring *);

static struct damon_report_ring *new_ring(struct kunit *test, unsigned long first_pos)
{
	struct damon_report_ring *ring = kunit_kzalloc(test, sizeof(*ring), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, ring);
	KUNIT_ASSERT_EQ(test, damon_report_ring_alloc(ring, NUMA_NO_NODE), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_ring, ring), 0);
	ring->head = first_pos;
	ring->tail = first_pos;
	return ring;
}

/* Every byte follows from @id, so that a torn report shows.  A returned struct loses padding. */
static void fill_report(struct damon_access_report *report, u64 id)
{
	memset(report, id * 7, sizeof(*report));
	report->addr = id;
}

static void produce(struct damon_report_ring *ring, u64 id)
{
	struct damon_access_report report;

	fill_report(&report, id);
	guard(preempt)();
	damon_report_access(ring, &report);
}

static void drop(struct damon_report_ring *ring, enum damon_report_drop why)
{
	guard(preempt)();
	damon_report_drop(ring, why);
}

static u64 consume(struct kunit *test, struct damon_report_ring *ring)
{
	struct damon_access_report got, want;

	KUNIT_ASSERT_NE(test, damon_report_ring_head(ring), ring->tail);
	memcpy(&got, damon_report_ring_slot(ring, ring->tail), sizeof(got));
	damon_report_ring_consume(ring, ring->tail + 1);

	fill_report(&want, got.addr);
	KUNIT_ASSERT_MEMEQ_MSG(test, &got, &want, sizeof(got), "report %llu is torn", got.addr);
	return got.addr;
}

/* Also checks that it adds up, for a ring that began at @first_pos. */
static struct damon_report_snapshot snapshot(struct kunit *test, struct damon_report_ring *ring,
					     unsigned long first_pos)
{
	struct damon_report_snapshot snap;
	u64 sum;

	damon_report_ring_snapshot(ring, &snap);
	sum = snap.head - first_pos;
	for (int i = 0; i < NR_DAMON_REPORT_DROPS; i++)
		sum += snap.nr_dropped[i];
	KUNIT_ASSERT_EQ(test, snap.nr_samples, sum);
	return snap;
}

static u64 nr_lost(struct kunit *test, struct damon_report_ring *ring)
{
	return snapshot(test, ring, 0).nr_dropped[DAMON_REPORT_LOST];
}

static void damon_report_test_full_ring_drops_the_new(struct kunit *test)
{
	struct damon_report_ring *ring = new_ring(test, 0);

	for (int i = 0; i < SIZE; i++)
		produce(ring, i);
	KUNIT_EXPECT_EQ(test, nr_lost(test, ring), 0);
	produce(ring, SIZE);
	KUNIT_EXPECT_EQ(test, nr_lost(test, ring), 1);

	/* One free slot takes one report. */
	KUNIT_EXPECT_EQ(test, consume(test, ring), 0);
	produce(ring, SIZE + 1);
	produce(ring, SIZE + 2);
	KUNIT_EXPECT_EQ(test, nr_lost(test, ring), 2);

	for (int i = 1; i < SIZE; i++)
		KUNIT_ASSERT_EQ(test, consume(test, ring), i);
	KUNIT_EXPECT_EQ(test, consume(test, ring), SIZE + 1);
	KUNIT_EXPECT_EQ(test, damon_report_ring_head(ring), ring->tail);
}

/* On 32-bit machines the positions overflow within a day. */
static void damon_report_test_positions_wrap(struct kunit *test)
{
	const unsigned long first = ULONG_MAX - SIZE / 2;
	struct damon_report_ring *ring = new_ring(test, first);

	for (int i = 0; i <= SIZE; i++)
		produce(ring, i);
	KUNIT_EXPECT_EQ(test, snapshot(test, ring, first).nr_dropped[DAMON_REPORT_LOST], 1);
	for (int i = 0; i < SIZE; i++)
		KUNIT_ASSERT_EQ(test, consume(test, ring), i);
}

static void damon_report_test_no_slots_yet(struct kunit *test)
{
	struct damon_report_ring *ring = kunit_kzalloc(test, sizeof(*ring), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, ring);
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, free_ring, ring), 0);
	produce(ring, 1);
	KUNIT_EXPECT_EQ(test, nr_lost(test, ring), 1);

	KUNIT_ASSERT_EQ(test, damon_report_ring_alloc(ring, NUMA_NO_NODE), 0);
	produce(ring, 2);
	/* Asking again keeps what is queued. */
	KUNIT_ASSERT_EQ(test, damon_report_ring_alloc(ring, NUMA_NO_NODE), 0);
	KUNIT_EXPECT_EQ(test, consume(test, ring), 2);
}

static void damon_report_test_nested_producer_yields(struct kunit *test)
{
	struct damon_report_ring *ring = new_ring(test, 0);

	/* As an NMI finds the ring when it lands inside a producer. */
	local_inc(&ring->nest);
	produce(ring, 1);
	drop(ring, DAMON_REPORT_UNUSABLE);
	KUNIT_ASSERT_EQ(test, local_sub_return(1, &ring->nest), 0);

	KUNIT_EXPECT_EQ(test, damon_report_ring_head(ring), 0);
	KUNIT_EXPECT_EQ(test, nr_lost(test, ring), 1);
	KUNIT_EXPECT_EQ(test, snapshot(test, ring, 0).nr_dropped[DAMON_REPORT_UNUSABLE], 1);
	produce(ring, 2);
	KUNIT_EXPECT_EQ(test, consume(test, ring), 2);
}

/* Random bursts, against an array that never wraps. */
static void damon_report_test_matches_model(struct kunit *test)
{
	const int nr_bursts = 64, max_burst = SIZE * 3 / 2;
	u32 *queue = kunit_kcalloc(test, nr_bursts * max_burst, sizeof(*queue), GFP_KERNEL);
	struct rnd_state rnd;

	KUNIT_ASSERT_NOT_NULL(test, queue);
	for (int seed = 1; seed <= 4; seed++) {
		const unsigned long first = -(unsigned long)seed * SIZE * 3 / 2;
		struct damon_report_ring *ring = new_ring(test, first);
		u64 dropped[NR_DAMON_REPORT_DROPS] = {};
		struct damon_report_snapshot snap;
		u32 in = 0, out = 0, id = 0;

		prandom_seed_state(&rnd, seed);
		for (int burst = 0; burst < nr_bursts; burst++) {
			for (int n = prandom_u32_state(&rnd) % max_burst; n; n--, id++) {
				u32 why = prandom_u32_state(&rnd) % 16;

				if (why < NR_DAMON_REPORT_DROPS) {
					drop(ring, why);
					dropped[why]++;
					continue;
				}
				produce(ring, id);
				if (in - out < SIZE)
					queue[in++] = id;
				else
					dropped[DAMON_REPORT_LOST]++;
			}
			snap = snapshot(test, ring, first);
			KUNIT_ASSERT_EQ(test, snap.nr_samples, id);
			KUNIT_ASSERT_MEMEQ(test, snap.nr_dropped, dropped, sizeof(dropped));

			for (int n = prandom_u32_state(&rnd) % max_burst; n && out < in; n--)
				KUNIT_ASSERT_EQ(test, consume(test, ring), queue[out++]);
			cond_resched();
		}
	}
}

/* Odd ids come from the interrupt, even ones from the task. */
struct race {
	struct damon_report_ring *ring;
	struct hrtimer timer;
	unsigned long nr_interrupts;
	unsigned long nr_nested;
	u64 next_id[2];
};

#define INTERRUPT_NS	(200 * NSEC_PER_USEC)

static enum hrtimer_restart race_interrupt(struct hrtimer *timer)
{
	struct race *race = container_of(timer, struct race, timer);

	WRITE_ONCE(race->nr_nested, race->nr_nested + local_read(&race->ring->nest));
	produce(race->ring, race->nr_interrupts++ * 2 + 1);
	hrtimer_forward_now(timer, INTERRUPT_NS);
	return HRTIMER_RESTART;
}

/* Starts the timer itself, so that both produce on the same CPU. */
static int race_task(void *data)
{
	struct race *race = data;

	hrtimer_start(&race->timer, INTERRUPT_NS, HRTIMER_MODE_REL_PINNED_HARD);
	for (u64 id = 0; !kthread_should_stop(); id += 2) {
		produce(race->ring, id);
		cond_resched();
	}
	hrtimer_cancel(&race->timer);
	return 0;
}

KUNIT_DEFINE_ACTION_WRAPPER(stop_task, kthread_stop, struct task_struct *);

/* A task and an interrupt produce on one CPU, while we consume on any. */
static void damon_report_test_real_races(struct kunit *test)
{
	struct race *race = kunit_kzalloc(test, sizeof(*race), GFP_KERNEL);
	unsigned long deadline = jiffies + PATIENCE;
	struct damon_report_snapshot snap;
	struct task_struct *task;

	KUNIT_ASSERT_NOT_NULL(test, race);
	race->ring = new_ring(test, 0);
	hrtimer_setup(&race->timer, race_interrupt, CLOCK_MONOTONIC,
		      HRTIMER_MODE_REL_PINNED_HARD);
	task = kthread_run_on_cpu(race_task, race, cpumask_first(cpu_online_mask),
				  "damon-report/%u");
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, task);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, stop_task, task), 0);

	do {
		snap = snapshot(test, race->ring, 0);
		while (race->ring->tail != snap.head) {
			u64 id = consume(test, race->ring);

			KUNIT_ASSERT_GE(test, id, race->next_id[id % 2]);
			race->next_id[id % 2] = id + 2;
		}
		cond_resched();
	} while ((READ_ONCE(race->nr_nested) < 20 || snap.head < 4 * SIZE) &&
		 time_before(jiffies, deadline));

	kunit_release_action(test, stop_task, task);
	KUNIT_EXPECT_GE(test, nr_lost(test, race->ring), race->nr_nested);
	if (!race->nr_nested)
		kunit_skip(test, "no interrupt landed inside a producer");
}

static struct kunit_case damon_report_test_cases[] = {
	KUNIT_CASE(damon_report_test_full_ring_drops_the_new),
	KUNIT_CASE(damon_report_test_positions_wrap),
	KUNIT_CASE(damon_report_test_no_slots_yet),
	KUNIT_CASE(damon_report_test_nested_producer_yields),
	KUNIT_CASE_SLOW(damon_report_test_matches_model),
	KUNIT_CASE_SLOW(damon_report_test_real_races),
	{}
};

static struct kunit_suite damon_report_test_suite = {
	.name = "damon-report",
	.test_cases = damon_report_test_cases,
};

kunit_test_suite(damon_report_test_suite);
