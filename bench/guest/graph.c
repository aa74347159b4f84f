// SPDX-License-Identifier: GPL-2.0
/*
 * A graph server.  For each number on stdin it searches breadth-first from a vertex, as for
 * "friends of friends", and answers DONE.
 *
 * A vertex is an edge's end with a chance that follows a power law, and ids are shuffled.
 */

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define VERTEX_BITS	20
#define NR_VERTICES	(1U << VERTEX_BITS)
#define MEAN_DEGREE	24
#define NR_VISITS	4000

static struct vertex {
	uint32_t first_edge, degree, search, parent;
} vertices[NR_VERTICES];

static uint32_t *edges;

static uint32_t next_random(void)
{
	static uint64_t state;

	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	return state >> 32;
}

static uint32_t shuffle(uint32_t rank)
{
	return rank * 0x9e3779b1U % NR_VERTICES;
}

/* The first x of the ranks get the cube root of x of the edges. */
static uint32_t popular_vertex(void)
{
	uint64_t x = next_random();

	return shuffle((x * x >> 32) * x >> (64 - VERTEX_BITS));
}

static void build(void)
{
	uint32_t nr_edges = 0;

	for (struct vertex *v = vertices; v < vertices + NR_VERTICES; v++) {
		*v = (struct vertex){ nr_edges, 1 + next_random() % (2 * MEAN_DEGREE - 1) };
		nr_edges += v->degree;
	}
	edges = calloc(nr_edges, sizeof(*edges));
	if (!edges)
		err(1, "calloc");
	for (uint32_t i = 0; i < nr_edges; i++)
		edges[i] = popular_vertex();
}

static void search(uint32_t root, uint32_t number)
{
	static uint32_t queue[NR_VISITS + 2 * MEAN_DEGREE];
	uint32_t tail = 0;

	queue[tail++] = root;
	vertices[root].search = number;
	for (uint32_t head = 0; head < tail && tail < NR_VISITS; head++) {
		const struct vertex *from = &vertices[queue[head]];

		for (uint32_t i = from->first_edge; i < from->first_edge + from->degree; i++) {
			struct vertex *to = &vertices[edges[i]];

			if (to->search == number)
				continue;
			to->search = number;
			to->parent = queue[head];
			queue[tail++] = edges[i];
		}
	}
}

int main(void)
{
	unsigned int root;

	build();
	for (uint32_t number = 1; scanf("%u", &root) == 1; number++) {
		search(shuffle(NR_VERTICES - 1 - root), number);
		fputs("DONE\r\n", stdout);
		fflush(stdout);
	}
	return 0;
}
