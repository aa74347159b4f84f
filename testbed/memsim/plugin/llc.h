/* SPDX-License-Identifier: GPL-2.0 */
#include "vcpu.h"

void llc_resize(uint64_t size);
bool llc_misses(uint64_t phys);
