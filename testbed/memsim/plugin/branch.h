/* SPDX-License-Identifier: GPL-2.0 */
#include "vcpu.h"

void instrument_branches(struct qemu_tb *tb);
