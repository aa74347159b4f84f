/* SPDX-License-Identifier: GPL-2.0 */
#include "vcpu.h"

void instrument_accesses(struct qemu_tb *tb);
void instrument_nest(struct qemu_tb *tb);
