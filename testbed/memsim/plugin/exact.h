/* SPDX-License-Identifier: GPL-2.0 */
#include "vcpu.h"

void count_exactly(const struct vcpu *vcpu);
