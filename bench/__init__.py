# SPDX-License-Identifier: GPL-2.0
"""The demo and the benchmarks."""
