// SPDX-License-Identifier: GPL-2.0
/* Saves this process's mappings and code, for replay.c. */

#include <stdio.h>

#include "util.h"

void snapshot_memory(const char *path)
{
	FILE *maps = fopen("/proc/self/maps", "r"), *out = fopen(path, "w");
	struct range range;
	char mode[5];

	if (!maps || !out)
		err(2, "saving %s", path);
	while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &range.start, &range.end, mode) == 3) {
		if (mode[0] != 'r')
			continue;
		range.is_code = mode[2] == 'x';
		fwrite(&range, sizeof(range), 1, out);
		if (range.is_code)
			fwrite((void *)range.start, 1, range.end - range.start, out);
	}
	if (ferror(out) || fclose(out))
		err(2, "%s", path);
	fclose(maps);
}
