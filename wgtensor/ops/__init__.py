"""PyTorch's surface. Each family's file has its functions, and a mixin that makes them methods."""

import sys

from wgtensor.ops.arithmetic import *
from wgtensor.ops.conversion import *
from wgtensor.ops.creation import *
from wgtensor.ops.gathers import *
from wgtensor.ops.generator import *
from wgtensor.ops.indices import *
from wgtensor.ops.logic import *
from wgtensor.ops.masks import *
from wgtensor.ops.products import *
from wgtensor.ops.random import *
from wgtensor.ops.rearrange import *
from wgtensor.ops.reductions import *
from wgtensor.ops.scatters import *
from wgtensor.ops.segments import *
from wgtensor.ops.sorting import *
from wgtensor.ops.subscript import *
from wgtensor.ops.unary import *
from wgtensor.ops.views import *

_FAMILIES = [module for name, module in sys.modules.items() if name.startswith(f"{__name__}.")]
EXPORTED = sorted(name for module in _FAMILIES for name in getattr(module, "__all__", ()))
