"""The figures of the shifts. Each module has `build(view) -> Section | None`."""
