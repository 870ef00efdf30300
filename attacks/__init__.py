"""Adversarial attacks on ImageNet classifiers, judged on the 8-bit images that people see.

Only `attacks.engine` imports torch.
"""

__version__ = "0.2.0"
