"""Image registries: which platforms is an image built for?"""

from tolerate.clients.registry.inspection import inspect_images

__all__ = ["inspect_images"]
