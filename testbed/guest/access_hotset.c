// SPDX-License-Identifier: GPL-2.0
/*
 * A seeded workload with a known hot set, for checking what DAMON reports.
 *
 * The mapping is cut into one slot per spot.  A spot's place in its slot is a
 * hash of its number, so the access loop needs no table and no stack: a sampler
 * sees next to nothing but accesses to the mapping.
 *
 * The scattered shapes draw a chunk's rank, and find its place by a hash that
 * is a permutation.  bench/truth.py works out the same places.
 */

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/mempolicy.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

#define LINE		64
#define HUGE_ALIGN	(2UL << 20)
#define BATCH_MASK	0xfffUL
#define PART_STEP	3	/* bits of grain */

static const char usage[] =
"Usage: access_hotset [--OPTION VALUE]...      Sizes take K, M or G.\n"
"  --size SIZE       of the mapping (64M)\n"
"  --pages KIND      small, thp, hugetlb, or zero: the read-only huge zero\n"
"                    page, which takes no memory (small)\n"
"  --address ADDR    map at this address\n"
"  --node N          first touch on this NUMA node; pages may migrate later\n"
"  --scatter SIZE    first touch in chunks of SIZE, in random order\n"
"  --populate 0|1    0 leaves the first touch to the access loop (1)\n"
"  --seconds N       exit after this long\n"
"  --commands 0|1    read commands from stdin, and exit at its end (0)\n"
"These can also be changed by commands:\n"
"  --shape KIND      spots, or one of two that scatter heat over chunks: power,\n"
"                    where the best x of the chunks get x^(1/8) of the loads,\n"
"                    and quarter, where a quarter of them is hot (spots)\n"
"  --grain SIZE      of those chunks, a power of two as size must be (4K)\n"
"  --parts N         cut the mapping into 1, 2 or 4 that are equally busy, each\n"
"                    with eight times the grain of the one before (1)\n"
"  --spots N         number of hot spots (1)\n"
"  --spot-size SIZE  of each (4M)\n"
"  --align SIZE      of the spots, a power of two (one page)\n"
"  --hot PERCENT     of accesses go to the spots, the rest anywhere (90)\n"
"  --graded 0|1      spots have weights 1, 3, 5, ... in address order (0)\n"
"  --access KIND     loads, stores, or mixed: stores to every second spot,\n"
"                    loads elsewhere (loads)\n"
"  --pad N           rounds of 32 no-ops after each access (0)\n"
"  --paused 0|1      make no accesses (0)\n"
"  --move N          move every spot, N times; SIGUSR1 moves them once\n"
"  --seed N          for the spots' places and the accesses (1)\n"
"The command scan=N goes through the mapping once, with N loads from each page.\n"
"The command leave=unmap unmaps and pauses, and leave=exec starts afresh.\n"
"A command is a line of OPTION=VALUE words.  The output, at the start and\n"
"after each command or move, is:\n"
"  pid PID / map START END / hot START END WEIGHT (for each spot) / ready\n";

enum pages { SMALL, THP, HUGETLB, ZERO };
enum shape { SPOTS, POWER, QUARTER };
enum leave { STAY, UNMAP, EXEC };
enum access { LOADS, STORES, MIXED };

static const char * const page_kinds[] = { "small", "thp", "hugetlb", "zero", NULL };
static const char * const shapes[] = { "spots", "power", "quarter", NULL };
static const char * const leave_kinds[] = { "no", "unmap", "exec", NULL };
static const char * const access_kinds[] = { "loads", "stores", "mixed", NULL };

static unsigned long size = 64 << 20, pages, address, node = -1UL, scatter;
static unsigned long populate = 1, seconds, commands;
static unsigned long nr_spots = 1, spot_size = 4 << 20, align, hot = 90;
static unsigned long graded, access_kind, pad, paused, nr_moves, seed = 1;
static unsigned long shape, grain = 4 << 10, nr_parts = 1, leave, scan;

static const struct setting {
	const char *name;
	unsigned long *value;
	bool live;
	const char * const *words;
} settings[] = {
	{ "size", &size },
	{ "pages", &pages, false, page_kinds },
	{ "address", &address },
	{ "node", &node },
	{ "scatter", &scatter },
	{ "populate", &populate },
	{ "seconds", &seconds },
	{ "commands", &commands },
	{ "shape", &shape, true, shapes },
	{ "grain", &grain, true },
	{ "parts", &nr_parts, true },
	{ "spots", &nr_spots, true },
	{ "spot-size", &spot_size, true },
	{ "align", &align, true },
	{ "hot", &hot, true },
	{ "graded", &graded, true },
	{ "access", &access_kind, true, access_kinds },
	{ "pad", &pad, true },
	{ "paused", &paused, true },
	{ "move", &nr_moves, true },
	{ "seed", &seed, true },
	{ "scan", &scan, true },
	{ "leave", &leave, true, leave_kinds },
};

/* Two 32-bit values share a register, as x86-64 has too few for one each. */
#define PAIR(lo, hi)	((uint32_t)(lo) | (uint64_t)(hi) << 32)
#define LO(pair)	((uint32_t)(pair))
#define HI(pair)	((uint32_t)((pair) >> 32))

/* What the access loop keeps in registers.  Lengths are in lines. */
struct layout {
	char *map;
	uint64_t key;
	uint64_t mix;		/* hot accesses in 65536, length of the mapping */
	uint64_t slots;		/* their number, the length of each */
	uint64_t places;	/* a spot's first place in its slot, room beyond */
	uint64_t spot;		/* its length, its alignment as a mask */
};

static sig_atomic_t move_requested, input_pending;

#define load_once(x)	__atomic_load_n(&(x), __ATOMIC_RELAXED)

static __always_inline uint64_t next_random(uint64_t x)
{
	x ^= x << 13;
	x ^= x >> 7;
	return x ^ x << 17;
}

/* Turn a small number into a state for next_random(), which must not be 0. */
static uint64_t first_random(uint64_t x)
{
	int i;

	for (i = 0; i < 4; i++)
		x = next_random((x + 1) * 0x9e3779b97f4a7c15ULL);
	return x | 1;
}

static __always_inline uint32_t below(uint32_t random, uint32_t limit)
{
	return (uint64_t)random * limit >> 32;
}

static __always_inline uint32_t spot_start(const struct layout *l, uint32_t i)
{
	uint64_t hash = (i + 1) * l->key;

	hash = (hash ^ hash >> 29) * l->key;
	return i * HI(l->slots) + LO(l->places) +
	       (below(hash >> 32, HI(l->places)) & HI(l->spot));
}

static __always_inline void idle(uint32_t rounds)
{
	while (rounds--)
		asm volatile(".rept 32\n\tnop\n\t.endr");
}

static __always_inline uint64_t
access_batch(struct layout l, uint64_t random, const enum access kind,
	     const bool is_graded)
{
	const uint32_t nr_pads = pad;

	do {
		bool store = kind == STORES;
		uint32_t line, i;

#if __SIZEOF_LONG__ == 8
		/* Keep the compiler from unpacking the pairs onto the stack. */
		asm volatile("" : "+r" (l.mix), "+r" (l.slots), "+r" (l.places),
			     "+r" (l.spot));
#endif
		random = next_random(random);
		if ((uint16_t)(random >> 16) < LO(l.mix)) {
			i = random >> 32;
			random = next_random(random);
			/* The larger of two draws has a linear density. */
			if (is_graded && i < (uint32_t)random)
				i = random;
			i = below(i, LO(l.slots));
			store |= kind == MIXED && i % 2;
			line = spot_start(&l, i) + below(random >> 32, LO(l.spot));
		} else {
			line = below(random >> 32, HI(l.mix));
		}

		if (store)
			__atomic_store_n(&l.map[(size_t)line * LINE], 1,
					 __ATOMIC_RELAXED);
		else
			asm volatile("" : : "r" (load_once(l.map[(size_t)line * LINE])));

		idle(nr_pads);
	} while (random & BATCH_MASK);
	return random;
}

/* A permutation of the numbers of @bits bits. */
static __always_inline uint32_t shuffle(uint32_t x, uint32_t key, uint32_t bits)
{
	int i;

	for (i = 0; i < 3; i++) {
		x = (x + key) * 0x9e3779b1U << (32 - bits) >> (32 - bits);
		x ^= x >> (bits + 1) / 2;
	}
	return x;
}

static __attribute__((noinline)) uint64_t access_scattered(char *map, uint64_t random)
{
	/* Packed, to stay in registers.  The first two are lengths in lines, as bits. */
	uint64_t form = __builtin_ctzl(size / nr_parts / LINE) |
			__builtin_ctzl(grain / LINE) << 8 | (nr_parts - 1) << 16 |
			shape << 24 | PAIR(0, (hot << 16) / 100);
	uint64_t rest = PAIR(seed + nr_moves, pad);

	do {
		uint32_t part, grain_bits, bits, x;

#if __SIZEOF_LONG__ == 8
		asm volatile("" : "+r" (form), "+r" (rest));
#endif
		random = next_random(random);
		x = random >> 32;
		if ((uint8_t)(form >> 24) == POWER) {
			x = below(x, x);
			x = below(x, x);
			x = below(x, x);
		} else if ((uint16_t)(random >> 16) < HI(form)) {
			x /= 4;
		}
		random = next_random(random);
		part = (uint8_t)(random >> 16 & form >> 16);
		grain_bits = (uint8_t)(form >> 8) + PART_STEP * part;
		bits = (uint8_t)form - grain_bits;
		x = part << bits | shuffle(x >> (32 - bits), LO(rest), bits);
		x = x << grain_bits | HI(random) >> (32 - grain_bits);
		asm volatile("" : : "r" (load_once(map[(size_t)x * LINE])));
		idle(HI(rest));
	} while (random & BATCH_MASK);
	return random;
}

/* One copy of the loop for each mode leaves the registers to the layout. */
static uint64_t access_some(const struct layout *l, uint64_t random)
{
	if (shape != SPOTS)
		return access_scattered(l->map, random);
	if (access_kind == LOADS)
		return graded ? access_batch(*l, random, LOADS, true) :
				access_batch(*l, random, LOADS, false);
	if (access_kind == STORES)
		return graded ? access_batch(*l, random, STORES, true) :
				access_batch(*l, random, STORES, false);
	return graded ? access_batch(*l, random, MIXED, true) :
			access_batch(*l, random, MIXED, false);
}

static struct layout make_layout(char *map)
{
	unsigned long slot, lane, first, room;

	if (align < LINE || align & (align - 1))
		errx(1, "align must be a power of two, at least %d", LINE);
	if (!nr_spots || !spot_size || spot_size % LINE)
		errx(1, "need at least one spot, of a multiple of %d bytes", LINE);
	if (hot > 100)
		errx(1, "hot is a percentage");
	if (nr_parts != 1 && nr_parts != 2 && nr_parts != 4)
		errx(1, "parts must be 1, 2 or 4");
	if (shape != SPOTS && (size & (size - 1) || grain & (grain - 1) || grain <= LINE ||
			       grain > size / nr_parts / 4 >> PART_STEP * (nr_parts - 1)))
		errx(1, "size and grain must be powers of two, with four chunks to a part");
	if (access_kind != LOADS && (shape != SPOTS || pages == ZERO))
		errx(1, "scattered shapes and zero pages take loads only");
	slot = size / nr_spots & -align;
	if (spot_size > slot)
		errx(1, "the spots do not fit in the mapping");

	/* Moves alternate between a slot's halves, so old and new never meet. */
	lane = slot / 2 & -align;
	if (spot_size > lane) {
		if (nr_moves)
			errx(1, "the spots have no room to move");
		lane = slot;
	}
	first = lane < slot && (seed + nr_moves) % 2 ? lane : 0;
	room = ((lane - spot_size) & -align) + align;
	return (struct layout) {
		.map = map,
		.key = first_random(first_random(seed) + nr_moves),
		.mix = PAIR((hot << 16) / 100, size / LINE),
		.slots = PAIR(nr_spots, slot / LINE),
		.places = PAIR(first / LINE, room / LINE),
		.spot = PAIR(spot_size / LINE, -(align / LINE)),
	};
}

static void announce(const struct layout *l)
{
	unsigned long map = (unsigned long)l->map;
	uint32_t i;

	printf("pid %d\nmap %#lx %#lx\n", getpid(), map, map + size);
	for (i = 0; shape == SPOTS && i < nr_spots; i++) {
		unsigned long start = map + (unsigned long)spot_start(l, i) * LINE;

		printf("hot %#lx %#lx %u\n", start, start + spot_size,
		       graded ? 2 * i + 1 : 1);
	}
	puts("ready");
	fflush(stdout);
}

static char *map_memory(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	unsigned long at = address;
	char *map;

	if (!at && pages != HUGETLB) {
		/* Find an address where huge pages and aligned spots fit. */
		unsigned long step = align > HUGE_ALIGN ? align : HUGE_ALIGN;

		map = mmap(NULL, size + 2 * step, PROT_NONE, flags, -1, 0);
		if (map == MAP_FAILED)
			err(1, "mmap");
		munmap(map, size + 2 * step);
		at = ((unsigned long)map + step) & -step;
	}
	if (at)
		flags |= MAP_FIXED_NOREPLACE;
	if (pages == HUGETLB)
		flags |= MAP_HUGETLB;
	map = mmap((void *)at, size, PROT_READ | (pages == ZERO ? 0 : PROT_WRITE), flags, -1, 0);
	if (map == MAP_FAILED)
		err(1, "mmap");

	if ((pages == THP || pages == ZERO) && madvise(map, size, MADV_HUGEPAGE))
		err(1, "transparent huge pages");
	/* This fails only on a kernel that has no huge pages to avoid. */
	if (pages == SMALL)
		madvise(map, size, MADV_NOHUGEPAGE);
	return map;
}

static void touch(char *start, unsigned long len)
{
	if (madvise(start, len, pages == ZERO ? MADV_POPULATE_READ : MADV_POPULATE_WRITE))
		err(1, "cannot populate the mapping");
}

/* Neighbours in the mapping end up far apart in physical memory. */
static void touch_scattered(char *map)
{
	uint32_t nr = size / scatter, i, *left = calloc(nr, sizeof(*left));
	uint64_t random = first_random(seed);

	if (!left)
		err(1, "calloc");
	for (i = 0; i < nr; i++)
		left[i] = i;
	while (nr) {
		random = next_random(random);
		i = below(random >> 32, nr);
		touch(map + left[i] * scatter, scatter);
		left[i] = left[--nr];
	}
	free(left);
}

static void first_touch(char *map)
{
	unsigned long mask;
	bool bind = node != -1UL;

	if (bind) {
		if (node >= 8 * sizeof(mask))
			errx(1, "node %lu is out of range", node);
		mask = 1UL << node;
		if (syscall(SYS_set_mempolicy, MPOL_BIND, &mask, 8 * sizeof(mask) + 1))
			err(1, "node %lu", node);
	}
	if (scatter)
		touch_scattered(map);
	else
		touch(map, size);
	if (bind && syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0))
		err(1, "set_mempolicy");
}

static unsigned long parse_value(const struct setting *s, const char *text)
{
	static const char units[] = "KMG";
	unsigned long value;
	int shift = 0;
	char *end;

	if (s->words) {
		for (value = 0; s->words[value]; value++)
			if (!strcmp(text, s->words[value]))
				return value;
		errx(1, "%s cannot be '%s': see --help", s->name, text);
	}
	errno = 0;
	value = strtoul(text, &end, 0);
	if (end != text && *end && strchr(units, *end))
		shift = 10 * (strchr(units, *end++) - units + 1);
	if (errno || end == text || *end || *text == '-' || value > -1UL >> shift)
		errx(1, "%s needs a number, not '%s'", s->name, text);
	return value << shift;
}

static void parse_options(int argc, char *argv[])
{
	struct option options[ARRAY_SIZE(settings) + 2] = {
		[ARRAY_SIZE(settings)] = { "help", no_argument, NULL, 'h' },
	};
	int i, c;

	for (i = 0; i < ARRAY_SIZE(settings); i++)
		options[i] = (struct option){ settings[i].name, required_argument };
	align = getpagesize();
	while ((c = getopt_long(argc, argv, "h", options, &i)) == 0)
		*settings[i].value = parse_value(&settings[i], optarg);
	if (c != -1 || optind < argc) {
		fputs(usage, c == 'h' ? stdout : stderr);
		exit(c != 'h');
	}

	if (!size || size % getpagesize() || size / LINE > UINT32_MAX)
		errx(1, "size must be whole pages, and below 256G");
	if (scatter && (scatter % getpagesize() || size % scatter))
		errx(1, "scatter must be whole pages, and divide size");
	if (leave)
		errx(1, "leave is for commands only");
	if (!populate && (scatter || node != -1UL))
		errx(1, "scatter and node need populate");
}

static void parse_command(char *line)
{
	char *word;

	for (word = strtok(line, " "); word; word = strtok(NULL, " ")) {
		const struct setting *s = settings;
		const char *name = strsep(&word, "=");

		while (!word || !s->live || strcmp(name, s->name))
			if (++s == settings + ARRAY_SIZE(settings))
				errx(1, "bad command '%s': see --help", name);
		if (s->value == &nr_moves)
			nr_moves += parse_value(s, word);
		else
			*s->value = parse_value(s, word);
	}
}

/* Returns whether a whole command had arrived. */
static bool read_command(void)
{
	static char line[256];
	static size_t len;
	ssize_t got;

	while ((got = read(STDIN_FILENO, &line[len], 1)) == 1) {
		if (line[len] == '\n') {
			line[len] = '\0';
			len = 0;
			parse_command(line);
			return true;
		}
		if (++len == sizeof(line))
			errx(1, "command too long");
	}
	if (!got)
		exit(0);
	if (errno != EAGAIN)
		err(1, "stdin");
	return false;
}

static void on_signal(int sig)
{
	if (sig == SIGALRM)
		_exit(0);
	__atomic_store_n(sig == SIGIO ? &input_pending : &move_requested, 1,
			 __ATOMIC_RELAXED);
}

static void set_up_signals(void)
{
	signal(SIGALRM, on_signal);
	signal(SIGUSR1, on_signal);
	if (!commands)
		return;
	/* SIGIO keeps system calls out of the loop. */
	signal(SIGIO, on_signal);
	if (fcntl(STDIN_FILENO, F_SETOWN, getpid()) ||
	    fcntl(STDIN_FILENO, F_SETFL, O_ASYNC | O_NONBLOCK))
		err(1, "stdin");
	input_pending = 1;
}

static void wait_for_signal(void)
{
	sigset_t all, old;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	if (!load_once(move_requested) && !load_once(input_pending))
		sigsuspend(&old);
	sigprocmask(SIG_SETMASK, &old, NULL);
}

static bool take(sig_atomic_t *flag)
{
	return load_once(*flag) && __atomic_exchange_n(flag, 0, __ATOMIC_RELAXED);
}

/* Neighbours that differ in a flag stay separate mappings. */
static void split_mapping(char *map)
{
	unsigned long i, part = size / nr_parts;

	for (i = 0; i < nr_parts; i++)
		if (madvise(map + i * part, part, i % 2 ? MADV_DONTDUMP : MADV_DODUMP))
			err(1, "cannot split the mapping");
}

static void scan_once(char *map)
{
	const unsigned long step = getpagesize() / scan ?: 1;
	const uint32_t nr_pads = pad;

	for (char *at = map, *end = map + size; at < end; at += step) {
		asm volatile("" : : "r" (load_once(*at)));
		idle(nr_pads);
	}
	scan = 0;
}

static void update(struct layout *l, char *argv[])
{
	*l = make_layout(l->map);
	if (leave == EXEC) {
		execv("/proc/self/exe", argv);
		err(1, "exec");
	}
	if (leave == UNMAP) {
		munmap(l->map, size);
		paused = 1;
	} else {
		split_mapping(l->map);
		if (scan)
			scan_once(l->map);
	}
	announce(l);
}

int main(int argc, char *argv[])
{
	struct layout layout;
	uint64_t random;

	parse_options(argc, argv);
	layout = make_layout(NULL);
	layout.map = map_memory();
	if (populate)
		first_touch(layout.map);
	split_mapping(layout.map);
	set_up_signals();
	alarm(seconds);
	announce(&layout);

	for (random = first_random(~seed); ;) {
		if (take(&move_requested)) {
			nr_moves++;
			update(&layout, argv);
		}
		if (take(&input_pending))
			while (read_command())
				update(&layout, argv);
		if (paused)
			wait_for_signal();
		else
			random = access_some(&layout, random);
	}
}
