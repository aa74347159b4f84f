# SPDX-License-Identifier: GPL-2.0
"""What runs inside the guest.  It only collects: the host scores."""
