"""`tribranch pack`: a project that needs no source repository, and names no path of this machine."""

from tribranch.authoring.packing.packer import Packed, pack

__all__ = ["Packed", "pack"]
