"""Checks for code that uses wgtensor. The pytest plugin is in `wgtensor.testing.plugin`."""

from wgtensor.testing.closeness import assert_close
from wgtensor.testing.gradients import gradcheck

__all__ = ["assert_close", "gradcheck"]
