"""The device profiles that come with the package."""

from __future__ import annotations

from pathlib import Path


def device_profile(name: str) -> str:
    """A bundled profile for `create_device_properties`, with which plans are built where there is no GPU.

    "h100" was read from a real card. "sm80", "sm100" and "sm120" are edited from it, so they show only whether a
    plan builds.
    """
    folder = Path(__file__).parents[1] / "devices"
    profiles = {path.stem.removesuffix("-derived"): path for path in folder.glob("*.json")}
    if name not in profiles:
        raise ValueError(f"there is no bundled device profile {name!r}; there are {', '.join(sorted(profiles))}")
    return profiles[name].read_text(encoding="utf-8")
