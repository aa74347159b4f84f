// SPDX-License-Identifier: GPL-2.0
/* Tests memsim through perf_event_open(), as root in a guest with two CPUs. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEBUGFS		"/sys/kernel/debug/memsim/"
#define PAGE		4096UL
#define LINE		64
#define AREA		(64 * PAGE)
#define RING		(2048 * PAGE)
#define ACCESSES	1000000
#define PERIOD		1000
#define IBS_CNT_CTL	(1 << 19)
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

enum { BOTH, LOADS, STORES, MISSES };

/* Each case runs in a process of its own. */
#define CHECK(condition) do {						\
	if (!(condition)) {						\
		printf("# line %d: %s (errno %d)\n", __LINE__, #condition, errno); \
		exit(1);						\
	}								\
} while (0)

#define CHECK_NEAR(value, want, percent) do {				\
	double v = (value), w = (want), margin = w * (percent) / 100;	\
									\
	if (v < w - margin || v > w + margin) {				\
		printf("# line %d: %s is %.0f, not %.0f\n", __LINE__, #value, v, w); \
		exit(1);						\
	}								\
} while (0)

struct event {
	int fd;
	bool counts, branches;
	struct perf_event_mmap_page *ring;
};

struct sample {
	uint64_t ip, addr, period, count, phys, nr_branches;
	uint32_t pid;
	union perf_mem_data_src source;
	const struct perf_branch_entry *branches;
};

static char *read_area, *write_area;

static void put(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0);
	close(fd);
}

static uint64_t figure(const char *name)
{
	FILE *file = fopen(DEBUGFS "stats", "r");
	unsigned long value;
	char key[32];

	do
		CHECK(file && fscanf(file, "%31s %lu", key, &value) == 2);
	while (strcmp(key, name));
	fclose(file);
	return value;
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
}

static uint64_t physical(uint64_t addr)
{
	static int pagemap;
	uint64_t entry;

	pagemap = pagemap ?: open("/proc/self/pagemap", O_RDONLY);
	CHECK(pread(pagemap, &entry, 8, addr / PAGE * 8) == 8 && entry >> 63);
	return (entry & ((1ULL << 55) - 1)) * PAGE + addr % PAGE;
}

static char *new_area(void)
{
	char *area = mmap(NULL, AREA, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(area != MAP_FAILED);
	return area;
}

static bool within(uint64_t addr, const char *area)
{
	return addr - (uintptr_t)area < AREA;
}

/* One load and one store a round, and nothing else, whatever the compiler does. */
extern const char work_load[], work_store[], work_branch[];

static __attribute__((noipa)) void work(uint64_t accesses)
{
	uint64_t rounds = accesses / 2, offset = 0;

	asm volatile("work_load:	movb (%2,%1), %%al\n"
		     "work_store:	movb %%al, (%3,%1)\n"
		     "			add $4097, %1\n"
		     "			and %4, %1\n"
		     "			dec %0\n"
		     "work_branch:	jnz work_load\n"
		     : "+r"(rounds), "+r"(offset)
		     : "r"(read_area), "r"(write_area), "i"(AREA - 1)
		     : "rax", "cc", "memory");
}

static struct perf_event_attr attr_of(const char *pmu, uint64_t config)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config = config,
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR |
			       PERF_SAMPLE_PERIOD | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_PHYS_ADDR,
		.disabled = 1,
		.pinned = 1,
	};
	char path[128];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/bus/event_source/devices/%s/type", pmu);
	file = fopen(path, "r");
	CHECK(file && fscanf(file, "%u", &attr.type) == 1);
	fclose(file);
	return attr;
}

static int refusal(struct perf_event_attr attr, int pid, int cpu)
{
	int fd = syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0);

	return fd < 0 ? errno : close(fd);
}

/* On @cpu for all tasks, or with -1 for this task anywhere. */
static struct event open_event(struct perf_event_attr attr, int cpu)
{
	struct event event = {
		.fd = syscall(SYS_perf_event_open, &attr, cpu < 0 ? 0 : -1, cpu, -1, 0),
		.counts = attr.sample_type & PERF_SAMPLE_READ,
		.branches = attr.sample_type & PERF_SAMPLE_BRANCH_STACK,
	};

	CHECK(event.fd >= 0);
	event.ring = mmap(NULL, PAGE + RING, PROT_READ | PROT_WRITE, MAP_SHARED, event.fd, 0);
	CHECK(event.ring != MAP_FAILED);
	return event;
}

static void run(uint64_t accesses)
{
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	work(accesses);
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
}

/* The count, or -1 if the event is in error. */
static int64_t count_of(struct event event)
{
	uint64_t count;

	return read(event.fd, &count, sizeof(count)) == sizeof(count) ? (int64_t)count : -1;
}

static bool next_sample(struct event event, struct sample *sample)
{
	while (event.ring->data_tail < event.ring->data_head) {
		struct perf_event_header *header =
			(void *)((char *)event.ring + PAGE + event.ring->data_tail);
		const uint64_t *word = (void *)(header + 1);

		CHECK(event.ring->data_head < RING - PAGE);
		event.ring->data_tail += header->size;
		if (header->type != PERF_RECORD_SAMPLE)
			continue;
		sample->ip = *word++;
		sample->pid = *word++;
		sample->addr = *word++;
		sample->period = *word++;
		sample->count = event.counts ? *word++ : 0;
		sample->nr_branches = event.branches ? *word++ : 0;
		sample->branches = (const void *)word;
		word += 3 * sample->nr_branches;
		sample->source.val = *word++;
		sample->phys = *word++;
		return true;
	}
	return false;
}

static unsigned int nr_samples(struct event event)
{
	struct sample sample;
	unsigned int nr = 0;

	while (next_sample(event, &sample))
		nr++;
	return nr;
}

/*
 * The samples that the count stands for.  A slow host makes memsim throttle,
 * which stops the count as well.
 */
static void check_period(struct event event, unsigned int period)
{
	CHECK(count_of(event) > 20 * period);
	CHECK_NEAR(nr_samples(event), count_of(event) / period, 5);
}

/* The share of @event's samples that have the address @addr, in percent. */
static double share_of(struct event event, uint64_t addr)
{
	unsigned int all = 0, hits = 0;

	for (struct sample sample; next_sample(event, &sample); all++)
		hits += sample.addr == addr;
	CHECK(all > 500);
	return 100.0 * hits / all;
}

static void addresses_match_the_page_tables(void)
{
	struct event event = open_event(attr_of("memsim", BOTH), -1);
	unsigned int loads = 0, stores = 0;
	struct sample sample;

	run(4 * ACCESSES);
	while (next_sample(event, &sample)) {
		CHECK(sample.phys == physical(sample.addr));
		if (sample.ip == (uintptr_t)work_load) {
			CHECK(within(sample.addr, read_area));
			CHECK(sample.source.mem_op == PERF_MEM_OP_LOAD);
			loads++;
		} else if (sample.ip == (uintptr_t)work_store) {
			CHECK(within(sample.addr, write_area));
			CHECK(sample.source.mem_op == PERF_MEM_OP_STORE);
			stores++;
		}
	}
	/* Without jitter, an even period would see only one of the two. */
	CHECK(loads > 100 && stores > loads / 2 && loads > stores / 2);
}

static void counts_are_exact(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	struct event events[3];

	attr.sample_period = 0;
	for (attr.config = BOTH; attr.config <= STORES; attr.config++)
		events[attr.config] = open_event(attr, -1);
	run(ACCESSES);
	CHECK_NEAR(count_of(events[BOTH]), ACCESSES, 0.1);
	CHECK_NEAR(count_of(events[LOADS]), ACCESSES / 2, 0.1);
	CHECK_NEAR(count_of(events[STORES]), ACCESSES / 2, 0.1);
}

static void each_sample_is_one_nmi(void)
{
	struct event event = open_event(attr_of("memsim", BOTH), -1);
	uint64_t all = figure("delivered"), nmi = figure("delivered_nmi");
	uint64_t dropped = figure("dropped");

	run(ACCESSES);
	all = figure("delivered") - all;
	CHECK(all && nr_samples(event) == all);
	CHECK(figure("delivered_nmi") - nmi == all);
	CHECK(figure("dropped") == dropped);
}

static void counters_have_their_own_periods(void)
{
	struct perf_event_attr attr = attr_of("memsim", LOADS);
	struct event loads = open_event(attr, -1), stores;
	struct sample sample;

	attr.config = STORES;
	attr.sample_period = 3 * PERIOD;
	stores = open_event(attr, -1);
	run(4 * ACCESSES);
	check_period(loads, PERIOD);
	check_period(stores, 3 * PERIOD);
	run(ACCESSES);
	while (next_sample(loads, &sample))
		CHECK(sample.source.mem_op == PERF_MEM_OP_LOAD);
	while (next_sample(stores, &sample))
		CHECK(sample.source.mem_op == PERF_MEM_OP_STORE);
}

static void period_changes_in_place(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	uint64_t period = PERIOD;
	struct event event;

	attr.sample_period = 1ULL << 40;
	attr.disabled = 0;
	event = open_event(attr, -1);
	CHECK(!ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &period));
	run(ACCESSES);
	check_period(event, PERIOD);
}

/*
 * The rate depends on the host's load, and so does the sum of the periods: when
 * the period falls to an eighth, perf throws away what the running one has counted.
 * That spoils one sample, and each other stands for the count since the one before.
 */
static void frequency_mode_finds_a_period(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	unsigned int all = 0, right = 0;
	struct event event;
	uint64_t count = 0;

	attr.freq = 1;
	attr.sample_freq = 2000;
	attr.sample_type |= PERF_SAMPLE_READ;
	event = open_event(attr, -1);
	while (all < 500) {
		run(ACCESSES);
		for (struct sample sample; next_sample(event, &sample); count = sample.count) {
			uint64_t counted = sample.count - count;

			/* It starts at 1.  The jitter is an eighth. */
			if (sample.period <= 100)
				continue;
			all++;
			right += counted > 0.8 * sample.period && counted < 1.2 * sample.period;
		}
		CHECK(count_of(event) < 500LL * ACCESSES);
	}
	CHECK(right > 0.9 * all);
}

static void throttling_stops_and_resumes(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	uint64_t throttled = figure("throttled");

	attr.sample_period = 1;
	open_event(attr, -1);
	for (int i = 0; i < 10000 && figure("throttled") < throttled + 3; i++)
		run(ACCESSES / 100);
	CHECK(figure("throttled") >= throttled + 3);
}

static void samples_belong_to_their_task(void)
{
	struct event event = open_event(attr_of("memsim", LOADS), 1);
	char *ours = read_area, *theirs = new_area();
	unsigned int seen[2] = {};
	struct sample sample;
	pid_t child;

	pin(1);
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	child = fork();
	read_area = child ? ours : theirs;
	for (int i = 0; i < 2000; i++) {
		work(PERIOD);
		sched_yield();
	}
	if (!child)
		_exit(0);
	wait(NULL);
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	while (next_sample(event, &sample)) {
		if (sample.ip != (uintptr_t)work_load)
			continue;
		CHECK(within(sample.addr, sample.pid == (uint32_t)child ? theirs : ours));
		seen[sample.pid == (uint32_t)child]++;
	}
	CHECK(seen[0] > 100 && seen[1] > 100);
}

static void a_cpu_samples_itself_after_hotplug(void)
{
	struct event events[2];

	put("/sys/devices/system/cpu/cpu1/online", "0");
	put("/sys/devices/system/cpu/cpu1/online", "1");
	for (int cpu = 0; cpu < 2; cpu++)
		events[cpu] = open_event(attr_of("memsim", BOTH), cpu);
	pin(1);
	run(ACCESSES);
	check_period(events[1], PERIOD);
	for (struct sample sample; next_sample(events[0], &sample);)
		CHECK(sample.pid != (uint32_t)getpid());
}

static void branches_are_the_real_ones(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	unsigned int full = 0;
	struct sample sample;
	struct event event;

	attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
	event = open_event(attr, -1);
	run(ACCESSES);
	while (next_sample(event, &sample)) {
		unsigned int loops = 0;

		for (uint64_t i = 0; i < sample.nr_branches; i++)
			loops += sample.branches[i].from == (uintptr_t)work_branch &&
				 sample.branches[i].to == (uintptr_t)work_load;
		full += loops == 16;
	}
	CHECK(full > 0.9 * count_of(event) / PERIOD && full > 20);
}

/* As shared libraries and position-independent programs are. */
static void code_mapped_twice(void)
{
	/* 1: movb (%rdi), %al; dec %rsi; jnz 1b; ret */
	static const unsigned char code[] = { 0x8a, 0x07, 0x48, 0xff, 0xce, 0x75, 0xf9, 0xc3 };
	struct perf_event_attr attr = attr_of("memsim", LOADS);
	int fd = memfd_create("code", 0);
	struct event event;

	CHECK(write(fd, code, sizeof(code)) == sizeof(code));
	attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
	event = open_event(attr, -1);
	for (int i = 0; i < 2; i++) {
		void *text = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
		void (*loop)(char *addr, long rounds) = text;
		unsigned int all = 0, branches = 0;
		uint64_t at = (uintptr_t)loop;

		CHECK(loop != MAP_FAILED);
		prctl(PR_TASK_PERF_EVENTS_ENABLE);
		loop(read_area, ACCESSES);
		prctl(PR_TASK_PERF_EVENTS_DISABLE);
		for (struct sample sample; next_sample(event, &sample);) {
			if (sample.addr != (uintptr_t)read_area)
				continue;
			CHECK(sample.ip == at);
			branches += sample.nr_branches && sample.branches[0].from == at + 5 &&
				    sample.branches[0].to == at;
			all++;
		}
		CHECK(all > 20 && branches > 0.9 * all);
	}
}

static void a_switch_clears_the_branches(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	unsigned int cleared = 0;
	struct sample sample;
	struct event event;

	attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
	attr.sample_period = 10;
	event = open_event(attr, 1);
	pin(1);
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	for (int i = 0; i < 100; i++) {
		work(100);
		usleep(5000);
	}
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	while (next_sample(event, &sample))
		cleared += sample.nr_branches < 16;
	CHECK(cleared > 50);
}

/* The sum of the counts of @area's pages. */
static uint64_t exact_sum(const char *path, const char *area, bool phys)
{
	FILE *file = fopen(path, "r");
	uint64_t pages[AREA / PAGE], pair[2], sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		pages[i] = phys ? physical((uintptr_t)area + i * PAGE) : (uintptr_t)area + i * PAGE;
	CHECK(file);
	while (fread(pair, sizeof(pair), 1, file))
		for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
			sum += pair[0] == pages[i] ? pair[1] : 0;
	fclose(file);
	return sum;
}

static void exact_counts_are_exact(void)
{
	char pid[16];

	snprintf(pid, sizeof(pid), "%d", getpid());
	put(DEBUGFS "exact_pid", pid);
	put(DEBUGFS "exact_reset", "1");
	put(DEBUGFS "exact", "1");
	work(ACCESSES);
	if (!fork()) {
		work(ACCESSES);
		_exit(0);
	}
	wait(NULL);
	put(DEBUGFS "exact", "0");
	work(ACCESSES);
	CHECK(exact_sum(DEBUGFS "exact_virt", read_area, false) == ACCESSES / 2);
	CHECK(exact_sum(DEBUGFS "exact_phys", read_area, true) == ACCESSES);
	put(DEBUGFS "exact_reset", "1");
	CHECK(!exact_sum(DEBUGFS "exact_virt", read_area, false));
	CHECK(!exact_sum(DEBUGFS "exact_phys", read_area, true));
}

/* Loads each line of @area in turn, and touches nothing else. */
static void sweep(const char *area, int rounds)
{
	while (rounds--)
		for (size_t i = 0; i < AREA; i += LINE)
			asm volatile("movb (%0), %%al" : : "r"(area + i) : "rax");
}

/* The modelled misses of ten sweeps, and of what it takes to count them. */
static int64_t misses_with(const char *llc_size)
{
	struct perf_event_attr attr = attr_of("memsim", MISSES);
	struct event event;

	put(DEBUGFS "llc", llc_size);
	attr.sample_period = 0;
	event = open_event(attr, -1);
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	sweep(read_area, 10);
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	return count_of(event);
}

static void misses_follow_the_cache_size(void)
{
	CHECK_NEAR(misses_with("8M"), AREA / LINE, 2);
	CHECK_NEAR(misses_with("32k"), 10 * AREA / LINE, 2);
	CHECK(misses_with("0") == 0);
	CHECK(WEXITSTATUS(system("memsim-ctl llc 1000 2>/dev/null")) == 4);
	CHECK(WEXITSTATUS(system("memsim-ctl llc 2G 2>/dev/null")) == 4);
	CHECK(WEXITSTATUS(system("memsim-ctl llc 8MB 2>/dev/null")) == 4);
}

/* Stores to one line stay in the cache by their use, while the loads stream past. */
static void stream_beside_a_hot_line(int rounds)
{
	char *stream = read_area, *hot = write_area;

	while (rounds--)
		for (size_t i = 0; i < AREA; i += LINE)
			asm volatile("movb (%0), %%al; movb %%al, (%1)"
				     : : "r"(stream + i), "r"(hot) : "rax");
}

static void only_misses_are_sampled(void)
{
	struct event misses = open_event(attr_of("memsim", MISSES), -1);
	struct event all = open_event(attr_of("memsim", BOTH), -1);
	unsigned int streamed = 0, hot = 0;

	put(DEBUGFS "llc", "32K");
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	stream_beside_a_hot_line(500);
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	for (struct sample sample; next_sample(misses, &sample);) {
		streamed += within(sample.addr, read_area);
		hot += within(sample.addr, write_area);
	}
	CHECK(streamed > 20 && !hot);
	CHECK_NEAR(streamed, count_of(misses) / PERIOD, 5);
	CHECK_NEAR(share_of(all, (uintptr_t)write_area), 50, 25);
}

static void misses_are_counted_exactly(void)
{
	put(DEBUGFS "llc", "32K");
	put(DEBUGFS "exact_misses", "1");
	put(DEBUGFS "exact_reset", "1");
	put(DEBUGFS "exact", "1");
	stream_beside_a_hot_line(10);
	put(DEBUGFS "exact", "0");
	CHECK(exact_sum(DEBUGFS "exact_phys", read_area, true) == 10 * AREA / LINE);
	CHECK(exact_sum(DEBUGFS "exact_phys", write_area, true) < 10);
}

static void the_log_holds_what_perf_got(void)
{
	struct event event = open_event(attr_of("memsim", BOTH), -1);
	struct { uint64_t addr, phys; uint32_t period, pid; } record;
	struct sample sample;
	unsigned int nr = 0;
	FILE *log;

	put(DEBUGFS "log_size", "20");
	run(ACCESSES);
	log = fopen(DEBUGFS "log", "r");
	CHECK(log);
	for (; fread(&record, sizeof(record), 1, log); nr++) {
		CHECK(next_sample(event, &sample));
		CHECK(record.addr == sample.addr && record.phys == sample.phys);
		CHECK(record.period == sample.period && record.pid == sample.pid);
	}
	CHECK(nr == 20 && figure("logged") == nr + nr_samples(event));
}

static void handlers_are_timed(void)
{
	struct event event = open_event(attr_of("memsim", BOTH), -1);
	uint64_t timed = figure("timed"), ns = figure("timed_ns");

	put(DEBUGFS "timing", "1");
	run(ACCESSES);
	put(DEBUGFS "timing", "0");
	timed = figure("timed") - timed;
	CHECK(timed && timed == nr_samples(event) && figure("timed_ns") > ns);
}

static void silent_mute_and_quiet(void)
{
	struct event event = open_event(attr_of("memsim", BOTH), -1);
	struct event misses = open_event(attr_of("memsim", MISSES), -1);

	put(DEBUGFS "silent", "all");
	run(ACCESSES);
	CHECK(count_of(event) == 0 && !nr_samples(event));
	put(DEBUGFS "silent", "\n");
	put(DEBUGFS "mute", "all");
	run(ACCESSES);
	CHECK(count_of(event) >= ACCESSES && !nr_samples(event));
	put(DEBUGFS "mute", "\n");
	run(ACCESSES);
	CHECK(nr_samples(event) && count_of(misses) == 0 && !nr_samples(misses));
	put(DEBUGFS "misses", "1");
	run(ACCESSES);
	check_period(misses, PERIOD);
}

static void error_refusal_and_unplug(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	struct event events[2] = { open_event(attr, 0), open_event(attr, 1) };

	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	put(DEBUGFS "error", "1");
	CHECK(count_of(events[0]) >= 0 && count_of(events[1]) == -1);
	put(DEBUGFS "refuse", "1");
	CHECK(!refusal(attr, -1, 0) && refusal(attr, -1, 1) == ENOMEM);
	put(DEBUGFS "unplugged", "1");
	CHECK(ioctl(events[0].fd, PERF_EVENT_IOC_ENABLE, 0) && errno == ENODEV);
	CHECK(refusal(attr, -1, 0) == ENOENT);
	CHECK(!figure("events"));
	put(DEBUGFS "unplugged", "0");
	CHECK(!refusal(attr, -1, 0));
}

static void nmis_land_in_a_function(void)
{
	uint64_t nested = figure("nested");

	open_event(attr_of("memsim", BOTH), -1);
	put(DEBUGFS "nest", "handle_mm_fault");
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	for (int i = 0; i < 10; i++) {
		madvise(write_area, AREA, MADV_DONTNEED);
		work(AREA / PAGE * 2);
	}
	CHECK(figure("nested") > nested + 10);
}

static void ibs(void)
{
	struct perf_event_attr attr, bad;
	struct event first, second;
	uint64_t period = 1000, page0 = figure("page0");

	put(DEBUGFS "personality", "ibs");
	put(DEBUGFS "page0", "1");
	attr = attr_of("ibs_op", 0);
	bad = attr;
	bad.exclude_kernel = 1;
	CHECK(refusal(bad, -1, 0) == EINVAL);
	bad.config2 = 1;
	CHECK(!refusal(bad, -1, 0));
	bad.exclude_guest = 1;
	CHECK(refusal(bad, -1, 0) == EINVAL);
	bad = attr;
	bad.sample_period = 143;
	CHECK(refusal(bad, -1, 0) == EINVAL);

	pin(0);
	first = open_event(attr, 0);
	second = open_event(attr, 0);
	CHECK(ioctl(first.fd, PERF_EVENT_IOC_PERIOD, &period) && errno == EINVAL);
	run(10 * ACCESSES);
	CHECK(count_of(second) == -1);
	/* Of the six instructions of a round, four make no access. */
	CHECK_NEAR(share_of(first, 0), 100.0 * 4 / 6, 15);
	CHECK(figure("page0") > page0);
}

static void ibs_tags_instructions(void)
{
	unsigned int seen[2] = {};
	struct sample sample;
	struct event event;

	put(DEBUGFS "personality", "ibs");
	event = open_event(attr_of("ibs_op", IBS_CNT_CTL), -1);
	run(ACCESSES);
	while (next_sample(event, &sample)) {
		bool load = within(sample.addr, read_area);

		if (!load && !within(sample.addr, write_area))
			continue;
		CHECK(sample.phys == physical(sample.addr));
		CHECK(sample.ip == (uintptr_t)(load ? work_load : work_store));
		seen[load]++;
	}
	CHECK(seen[0] > 20 && seen[1] > 20);

	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	/* Throttling stops the count, so a slow host needs more rounds. */
	for (int64_t end = count_of(event) + 2 * ACCESSES; count_of(event) < end;) {
		uint64_t rounds = ACCESSES;

		asm volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
	}
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	CHECK(share_of(event, 0) > 99);
}

static void ibs_counts_only_when_it_stops(void)
{
	put(DEBUGFS "personality", "ibs");
	for (int ops = 0; ops < 2; ops++) {
		struct perf_event_attr attr = attr_of("ibs_op", ops ? IBS_CNT_CTL : 0);
		struct event event;

		attr.sample_period = 1ULL << 40;
		event = open_event(attr, -1);
		run(ACCESSES);
		CHECK_NEAR(count_of(event), (ops ? 3.0 : 1.5) * ACCESSES, 1);
		munmap(event.ring, PAGE + RING);
		close(event.fd);

		/* A task's event would stop at each context switch. */
		pin(0);
		event = open_event(attr, 0);
		prctl(PR_TASK_PERF_EVENTS_ENABLE);
		work(ACCESSES);
		CHECK(count_of(event) == 0);
		munmap(event.ring, PAGE + RING);
		close(event.fd);
	}
}

static void ibs_interrupts_for_what_it_excludes(void)
{
	uint64_t filtered = figure("filtered");
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	struct event event;

	put(DEBUGFS "kernel", "all");
	attr.exclude_kernel = 1;
	event = open_event(attr, -1);
	run(ACCESSES);
	CHECK(count_of(event) == 0);

	put(DEBUGFS "personality", "ibs");
	attr = attr_of("ibs_op", IBS_CNT_CTL);
	attr.sample_period = 1024;
	attr.exclude_kernel = 1;
	attr.config2 = 1;
	event = open_event(attr, -1);
	run(ACCESSES);
	CHECK(count_of(event) > 20 * 1024 && !nr_samples(event));
	CHECK_NEAR(figure("filtered") - filtered, count_of(event) / 1024, 5);
}

static void suspend_and_guest(void)
{
	struct perf_event_attr attr = attr_of("memsim", BOTH);
	struct event host = open_event(attr, 0), both;
	int64_t count;

	pin(0);
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	put(DEBUGFS "suspend", "1");
	count = count_of(host);
	work(ACCESSES);
	CHECK(count_of(host) == count);
	prctl(PR_TASK_PERF_EVENTS_DISABLE);

	put(DEBUGFS "guest", "0");
	both = host;
	attr.exclude_guest = 1;
	host = open_event(attr, 0);
	run(ACCESSES);
	CHECK(count_of(host) == 0 && count_of(both) > count);
}

static void pebs(void)
{
	struct perf_event_attr attr;
	uint64_t bypassed = figure("bypassed"), delivered;
	struct event event;

	put(DEBUGFS "personality", "pebs");
	attr = attr_of("cpu", 0x81d0);
	attr.precise_ip = 1;
	attr.wakeup_events = 1;
	event = open_event(attr, -1);
	run(20 * ACCESSES);
	CHECK_NEAR(share_of(event, 0), 100.0 / 16, 50);
	CHECK(figure("bypassed") == bypassed);
	munmap(event.ring, PAGE + RING);
	close(event.fd);

	attr.wakeup_events = 0;
	open_event(attr, -1);
	delivered = figure("delivered");
	run(4 * ACCESSES);
	CHECK_NEAR(figure("bypassed") - bypassed, 15 * (figure("delivered") - delivered), 20);
}

static void hybrid(void)
{
	struct event atom;

	put(DEBUGFS "personality", "hybrid");
	CHECK(refusal(attr_of("cpu_core", 0x81d0), -1, 1) == ENOENT);
	CHECK(refusal(attr_of("cpu_atom", 0x5d0), -1, 0) == ENOENT);
	CHECK(refusal(attr_of("cpu_core", 0x1cd), -1, 0) == ENODATA);
	atom = open_event(attr_of("cpu_atom", 0x5d0), -1);
	pin(0);
	run(ACCESSES);
	CHECK(count_of(atom) == 0);
	pin(1);
	run(4 * ACCESSES);
	check_period(atom, PERIOD);
	/* Load latency follows only some of the loads. */
	CHECK(count_of(atom) < 4 * ACCESSES / 2 / 7);
}

static void power(void)
{
	uint64_t nmi = figure("delivered_nmi"), irq = figure("delivered_irq");
	struct event event;

	put(DEBUGFS "personality", "power");
	event = open_event(attr_of("cpu", 0x35340401e0), -1);
	run(20 * ACCESSES);
	CHECK_NEAR(share_of(event, ~0ULL), 100.0 / 16, 50);
	CHECK(figure("delivered_nmi") == nmi && figure("delivered_irq") > irq);
}

static void counting_and_aux(void)
{
	uint64_t delivered = figure("delivered");
	struct perf_event_attr attr;
	struct event event;

	put(DEBUGFS "personality", "counting");
	attr = attr_of("dsa0", 0);
	CHECK(refusal(attr, -1, 0) == EINVAL);
	attr.sample_period = 0;
	CHECK(!refusal(attr, -1, 0));

	put(DEBUGFS "personality", "aux");
	event = open_event(attr_of("arm_spe_0", 0), -1);
	run(ACCESSES);
	CHECK(count_of(event) >= ACCESSES && figure("delivered") == delivered);
}

#define CASE(function) { #function, function }

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(addresses_match_the_page_tables),
	CASE(counts_are_exact),
	CASE(each_sample_is_one_nmi),
	CASE(counters_have_their_own_periods),
	CASE(period_changes_in_place),
	CASE(frequency_mode_finds_a_period),
	CASE(throttling_stops_and_resumes),
	CASE(samples_belong_to_their_task),
	CASE(a_cpu_samples_itself_after_hotplug),
	CASE(branches_are_the_real_ones),
	CASE(code_mapped_twice),
	CASE(a_switch_clears_the_branches),
	CASE(exact_counts_are_exact),
	CASE(misses_follow_the_cache_size),
	CASE(only_misses_are_sampled),
	CASE(misses_are_counted_exactly),
	CASE(the_log_holds_what_perf_got),
	CASE(handlers_are_timed),
	CASE(silent_mute_and_quiet),
	CASE(error_refusal_and_unplug),
	CASE(nmis_land_in_a_function),
	CASE(suspend_and_guest),
	CASE(ibs),
	CASE(ibs_tags_instructions),
	CASE(ibs_counts_only_when_it_stops),
	CASE(ibs_interrupts_for_what_it_excludes),
	CASE(pebs),
	CASE(hybrid),
	CASE(power),
	CASE(counting_and_aux),
};

/* Runs the cases whose names start with the argument, or all of them. */
int main(int argc, char **argv)
{
	const char *start = argc > 1 ? argv[1] : "";
	int failed = 0, nr = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		nr += !strncmp(cases[i].name, start, strlen(start));
	printf("KTAP version 1\n1..%d\n", nr);
	nr = 0;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int status;

		if (strncmp(cases[i].name, start, strlen(start)))
			continue;
		if (!fork()) {
			read_area = new_area();
			write_area = new_area();
			cases[i].run();
			exit(0);
		}
		wait(&status);
		status = system("memsim-ctl reset") ?: status;
		printf("%sok %d %s\n", status ? "not " : "", ++nr, cases[i].name);
		failed |= status;
	}
	return failed || !nr;
}
