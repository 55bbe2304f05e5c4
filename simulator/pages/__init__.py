"""What the report and the viewer share: one style, one frame, and the way that text gets into a page."""
