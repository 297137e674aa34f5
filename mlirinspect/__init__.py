"""Lower PyTorch models through torch-mlir pass by pass, and find out why they fail.

`__init__.pyi` lists the whole public API, and docs/api.md describes it. Each name is imported on
first use, because every worker imports this package too and must start quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
