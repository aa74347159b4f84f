# SPDX-License-Identifier: GPL-2.0

import glob
import importlib
import os
import sys
import unittest
from unittest import mock

SRC = os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', '..', 'src')


class TestImports(unittest.TestCase):
    def test_any_module_can_be_the_first(self):
        '''Scripts import them by name, and they import each other in circles.'''
        names = [name[:-3] for name in glob.glob('*.py', root_dir=SRC)]
        self.assertIn('_damon', names)
        for name in names:
            with self.subTest(name), mock.patch.dict(sys.modules):
                for other in names:
                    sys.modules.pop(other, None)
                importlib.import_module(name)
