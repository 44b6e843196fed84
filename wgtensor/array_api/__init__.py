"""The Python array API standard, version 2025.12, on ordinary tensors.

Libraries such as SciPy and scikit-learn get this module from `x.__array_namespace__()`.

>>> xp = wt.ones(1).__array_namespace__()
>>> xp.cumulative_sum(xp.asarray([1, 2, 3]), include_initial=True)
tensor([0, 1, 3, 6])
"""

import inspect as _inspect
from math import e, inf, nan, pi

from wgtensor.array_api import elementwise, fft, linalg
from wgtensor.array_api.creation import *
from wgtensor.array_api.dtypes import *
from wgtensor.array_api.dtypes import Info as __array_namespace_info__
from wgtensor.array_api.linalg import matmul, tensordot, vecdot
from wgtensor.array_api.manipulation import *
from wgtensor.array_api.ordering import *
from wgtensor.array_api.statistics import *
from wgtensor.dtypes import DTYPES as _DTYPES
from wgtensor.errors import named_as as _named_as

__array_api_version__ = "2025.12"
VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", __array_api_version__)

newaxis = None
globals().update(_DTYPES, **elementwise.FUNCTIONS)

for _names in (globals(), vars(fft), vars(linalg)):
    for _name, _member in list(_names.items()):
        if _inspect.isfunction(_member) and _name in _names.get("__all__", [_name.lstrip("_")]):
            _names[_name] = _named_as(_name)(_member)
